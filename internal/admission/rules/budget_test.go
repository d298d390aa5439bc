package rules_test

import "testing"

func TestBudgetRules(t *testing.T) {
	const negative = "-1 is negative; use 0 to allow none"
	budget := func(spec string) string { return usher("Budget", "b", "", spec) }
	run(t, map[string]admission{
		"valid": {object: budget("limits: {cpu: 1, hugepages-2Mi: 1Gi, nvidia.com/gpu: 0, usher.dev/proxies: 2}")},
		"invalid": {
			object: budget("namespaceSelector: {matchExpressions: [{key: k, operator: Near}]}, limits: {cpu: -1, requests.memory: 1, 'a b': 1, pod: 1}"),
			want: list(
				`Deny spec.namespaceSelector: "Near" is not a valid label selector operator`,
				`Deny spec.limits['a b']: "a b" is not a resource name; write one such as cpu or nvidia.com/gpu`,
				"Deny spec.limits.cpu: "+negative,
				`Deny spec.limits.pod: nothing demands "pod"; use cpu, memory, pods, usher.dev/proxies or a device such as nvidia.com/gpu; did you mean "pods"?`,
				`Deny spec.limits['requests.memory']: that is how a ResourceQuota names it; write "memory"`),
		},
		"an old violation warns": {
			old: budget("limits: {cpu: -1}"), object: budget("limits: {cpu: -1, pods: -1}"),
			want: list("Deny spec.limits.pods: "+negative, "warning spec.limits.cpu: already broken before this update: "+negative),
		},
		"its status is Usher's own": {
			policies: list(refuseAll), subresource: "status", old: budget("limits: {cpu: -1}"), object: usher("Budget", "b", "", "limits: {cpu: -1}", "status: {summary: s}"),
		},
		"a budget that does not fit its kind": {
			object: budget("validationActions: [[a]]"), want: list("undecided built-in rules for Budget: the object does not fit its kind: unrecognized type: string"),
		},
	})
}
