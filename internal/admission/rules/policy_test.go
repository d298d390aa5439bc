package rules_test

import (
	"fmt"
	"testing"

	"github.com/usher-k8s/usher/test/fixture"
)

func policyOf(group, resources, fields string) string {
	return usher("Policy", "p", "", fmt.Sprintf(
		"matchConstraints: {resourceRules: [{apiGroups: [%q], apiVersions: [v1], operations: [CREATE], resources: [%s]}]}, %s", group, resources, fields))
}

func validating(expression string) string {
	return fmt.Sprintf("validations: [{expression: %q}]", expression)
}

func TestPolicyRules(t *testing.T) {
	const repairable = ", so that the cluster can always run and be repaired"
	run(t, map[string]admission{
		"valid, and beyond every policy": {policies: list(refuseAll), object: policyOf("", "pods", validating("has(object.spec.hostname)"))},
		"an error that both passes find is shown once": {
			object: policyOf("", "pods", validating("1")), want: list("Deny spec.validations[0].expression: must give bool, but gives int"),
		},
		"a misspelt field": {
			object: policyOf("", "pods", `defaults: [{path: spec.hostnam, value: h}]`),
			want:   list(`Deny spec.defaults[0].path: undefined field "spec.hostnam"; did you mean "hostname"?`),
		},
		"an unknown resource": {
			object: policyOf("", "pod", validating("true")),
			want:   list(`warning no resource "pod" is known in apiGroups [""], apiVersions ["v1"]; check the plural name, or add its CRD`),
		},
		"schemas that cannot be read": {
			failing: away(fixture.Schemas), object: policyOf("", "pods", validating("object.nope")), want: list("warning field names were not checked: the API server is away"),
		},
		"what no policy applies to": {
			object: policyOf("", "nodes/proxy, namespaces/finalize, pods/exec", validating("true")),
			want:   list("warning no Policy applies to nodes/proxy"+repairable, "warning no Policy applies to namespaces/finalize"+repairable),
		},
		"a demand that scaling changes needs no warning": {
			object: policyOf("apps", "deployments, daemonsets", validating("demand.podSets.size() > 0")),
		},
		"params with no reference": {
			object: policyOf("", "pods", "paramKind: {apiVersion: v1, kind: ConfigMap}, "+validating("params != null")),
			want:   list("warning params is always null, because spec.paramRef is not set; in a native policy, the binding has it"),
		},
		"a broken policy is refused again when its spec changes": {
			old: policyOf("", "pods", validating("1")), object: policyOf("", "pods, services", validating("1")),
			want: list("Deny spec.validations[0].expression: must give bool, but gives int"),
		},
		"a policy that does not fit its kind": {
			object: policyOf("", "pods", "failurePolicy: [a]"), want: list("undecided built-in rules for Policy: the object does not fit its kind: unrecognized type: string"),
		},
	})
}

func TestAPolicysAuthorMustBeAbleToReadItsParameters(t *testing.T) {
	const notKnown = "warning paramKind Widget is not known; the policy cannot be evaluated until its CRD is installed"
	with := func(kind, ref string) string {
		return policyOf("", "pods", "paramKind: {"+kind+"}, paramRef: {"+ref+"}, "+validating("true"))
	}
	named, selected := with("apiVersion: v1, kind: ConfigMap", "name: c, namespace: ops"), with("apiVersion: apps/v1, kind: Deployment", "selector: {}")
	custom := with("apiVersion: example.com/v1, kind: Widget", "name: c")
	run(t, map[string]admission{
		"by name":             {access: fixture.Granting("get /configmaps ops/c"), object: named},
		"by name, denied":     {access: fixture.Granting(), object: named, want: list(forbidden("spec.paramRef", "get configmaps/c in namespace ops"))},
		"by selector":         {access: fixture.Granting("list apps/deployments /"), object: selected},
		"by selector, denied": {access: fixture.Granting("get apps/deployments /"), object: selected, want: list(forbidden("spec.paramRef", "list deployments"))},
		"of an unknown kind":  {access: fixture.Granting("get example.com/* /c"), object: custom, want: list(notKnown)},
		"of an unknown kind, denied": {
			access: fixture.Granting("get example.com/widgets /c"), object: custom, want: list(forbidden("spec.paramRef", "get */c"), notKnown),
		},
	})
}

func TestAPolicysAuthorMustBeAbleToListWhatItLooksUp(t *testing.T) {
	with := func(lookup string) string {
		return policyOf("", "pods", "lookups: [{name: l, "+lookup+"}], "+validating("true"))
	}
	everywhere, inOne := with("apiVersion: v1, kind: Secret"), with("apiVersion: v1, kind: Secret, namespace: ops")
	run(t, map[string]admission{
		"everywhere":         {access: fixture.Granting("list /secrets /"), object: everywhere},
		"everywhere, denied": {access: fixture.Granting("list /secrets ops/", "get /secrets /"), object: everywhere, want: list(forbidden("spec.lookups[0]", "list secrets"))},
		"in one namespace":   {access: fixture.Granting("list /secrets ops/"), object: inOne},
		"of an unknown kind, denied": {
			access: fixture.Granting("list example.com/widgets /"), object: with("apiVersion: example.com/v1, kind: Widget"),
			want: list(forbidden("spec.lookups[0]", "list *"), "warning look-up l: kind Widget is not known; it cannot be read until its CRD is installed"),
		},
		"a namespace for a kind that has none": {
			object: with("apiVersion: v1, kind: Node, namespace: ops"), want: list("Deny spec.lookups[0].namespace: Node is cluster-scoped; remove it"),
		},
		"a message that may be withheld": {
			object: policyOf("", "pods", `lookups: [{name: l, apiVersion: v1, kind: Pod}], validations: [{name: r, expression: "true", messageExpression: "lookups.l.list()[0].metadata.name"}]`),
			want:   list("warning rule r needs a message too: a messageExpression that looks up other namespaces is not shown"),
		},
	})
}
