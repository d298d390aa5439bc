package rules_test

import (
	"context"
	"testing"

	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/usher-k8s/usher/test/fixture"
)

func member(selector string) string {
	return usher("MemberCluster", "east", "", "kubeconfigSecretRef: {name: s}, namespaceSelector: {"+selector+"}")
}

func TestMemberClusterRules(t *testing.T) {
	failing := authorizer.AuthorizerFunc(func(context.Context, authorizer.Attributes) (authorizer.Decision, string, error) {
		return authorizer.DecisionNoOpinion, "", fixture.ErrAway
	})
	run(t, map[string]admission{
		"valid": {access: fixture.Granting("get /secrets usher-system/s"), object: member("")},
		"a bad selector, and a Secret that its author may not read": {
			access: fixture.Granting(), object: member("matchExpressions: [{key: k, operator: Near}]"),
			want: list(
				`Deny spec.namespaceSelector: "Near" is not a valid label selector operator; correct the selector, or write {} for every namespace`,
				forbidden("spec.kubeconfigSecretRef.name", "get secrets/s in namespace usher-system")),
		},
		"any change to the spec needs the right": {
			access: fixture.Granting(), old: member("matchLabels: {a: b}"), object: member(""),
			want: list(forbidden("spec.kubeconfigSecretRef.name", "get secrets/s in namespace usher-system")),
		},
		"a deletion does not":         {access: fixture.Granting(), old: member("")},
		"an access review that fails": {access: failing, object: member(""), want: list("undecided built-in rules for MemberCluster: the API server is away")},
		"a cluster that does not fit its kind": {
			object: member("matchLabels: {a: [b]}"), want: list("undecided built-in rules for MemberCluster: the object does not fit its kind: unrecognized type: string"),
		},
	})
}
