package rules_test

import (
	"context"
	"testing"

	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/usher-k8s/usher/test/fixture"
)

// mayUpdateStatus grants that right in one namespace, or in all if that is empty.
func mayUpdateStatus(namespace string) authorizer.UnconditionalAuthorizer {
	return authorizer.AuthorizerFunc(func(_ context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
		if a.GetVerb() == "update" && a.GetSubresource() == "status" && (namespace == "" || a.GetNamespace() == namespace) {
			return authorizer.DecisionAllow, "", nil
		}
		return authorizer.DecisionNoOpinion, "", nil
	})
}

var administrator, tenant = mayUpdateStatus(""), mayUpdateStatus("team")

func TestOnlyAnAdministratorRemovesAProxysFinalizer(t *testing.T) {
	with := func(finalizers, spec string) string {
		return usher("Proxy", "p", "finalizers: ["+finalizers+"]", "provider: pods"+spec)
	}
	const ours = "usher.dev/proxy-instance"
	old, refused := with(ours+", a.b/c", ""), list("Deny metadata.finalizers: only an administrator may remove "+ours+
		"; delete the Proxy, and Usher removes it once nothing is left to clean up")
	run(t, map[string]admission{
		"a tenant cannot":                 {access: tenant, old: old, object: with("a.b/c", ""), want: refused},
		"nor with all the others":         {access: tenant, old: old, object: proxy("provider: pods"), want: refused},
		"but can remove another":          {access: tenant, old: old, object: with(ours, "")},
		"an administrator, past a policy": {access: administrator, policies: list(refuseAll), old: old, object: with("", "")},
		"a tenant's replace keeps it": {
			access: tenant, stored: providers, old: old, object: proxy("provider: pods, port: 80"), mutated: with(ours, ", port: 80"),
			want: list("mutation: warning metadata.finalizers: " + ours + " is kept, since only an administrator may remove it"),
		},
		"and a later webhook cannot undo that": {access: tenant, stored: providers, old: old, object: with("", ", port: 80"), unmutated: true, want: refused},
		"rights that cannot be read": {
			failing: away(fixture.Rights), old: old, object: with("", ""), want: list("undecided the rights of alice: the API server is away"),
		},
		"offline it is left to the cluster": {old: old, object: with("", "")},
	})
}
