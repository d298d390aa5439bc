package rules_test

import (
	"testing"

	"github.com/usher-k8s/usher/test/fixture"
)

func TestBudgetRules(t *testing.T) {
	const negative = "-1 is negative; use 0 to allow none"
	budget := func(spec string) string { return usher("Budget", "b", "", spec) }
	offers := list(
		usher("GPUClass", "h100", "", "resourceName: nvidia.com/gpu"), object("resource.k8s.io/v1", "DeviceClass", "nic", "", "extendedResourceName: example.com/nic"),
		object("v1", "Node", "fpga-1", "", "", "status: {allocatable: {example.com/fpga: 1}}"),
	)
	run(t, map[string]admission{
		"valid": {object: budget("limits: {cpu: 1, hugepages-2Mi: 1Gi, nvidia.com/gpu: 0, usher.dev/proxies: 2}")},
		"invalid": {
			object: budget("namespaceSelector: {matchExpressions: [{key: k, operator: Near}]}, limits: {cpu: -1, requests.memory: 1, 'a b': 1, gpu: 1, pod: 1}"),
			want: list(
				`Deny spec.namespaceSelector: "Near" is not a valid label selector operator`,
				`Deny spec.limits['a b']: "a b" is not a resource name; write one such as cpu or nvidia.com/gpu`,
				"Deny spec.limits.cpu: "+negative,
				`Deny spec.limits.gpu: nothing demands "gpu"; write it with its vendor's domain, such as nvidia.com/gpu`,
				`Deny spec.limits.pod: nothing demands "pod"; use cpu, memory, pods, usher.dev/proxies or a device such as nvidia.com/gpu; did you mean "pods"?`,
				`Deny spec.limits['requests.memory']: that is how a ResourceQuota names it; write "memory"`),
		},
		"a ResourceQuota's names": {
			object: budget("limits: {count/pods: 1, count/jobs.batch: 1, gpu.example.com.deviceclass.resource.k8s.io/devices: 1, gpuclasses.usher.dev/h100: 1}"),
			want: list(
				`Deny spec.limits['count/jobs.batch']: a Budget counts only pods, proxies and what pods request; cap this with a ResourceQuota`,
				`Deny spec.limits['count/pods']: that is how a ResourceQuota names it; write "pods"`,
				`Deny spec.limits['gpu.example.com.deviceclass.resource.k8s.io/devices']: that is how a ResourceQuota names it; write "deviceclass.resource.kubernetes.io/gpu.example.com"`,
				`Deny spec.limits['gpuclasses.usher.dev/h100']: nothing demands "gpuclasses.usher.dev/h100"; use cpu, memory, pods, usher.dev/proxies or a device such as nvidia.com/gpu; did you mean "gpuclass.usher.dev/h100"?`),
		},
		"what the cluster has": {
			stored: offers, object: budget(`namespaceSelector: {matchLabels: {tier: gold}}, limits: {gpuclass.usher.dev/h100: 1, example.com/fpga: 1, example.com/nic: 1,
				deviceclass.resource.kubernetes.io/nic: 1, nvidia.com/mig-1g.10gb: 1}`),
		},
		"and what it lacks": {
			stored: offers, object: budget(`namespaceSelector: {matchLabels: {tier: tin}}, limits: {gpuclass.usher.dev/h10: 1, example.com/fgpa: 1, other.example/asic: 1,
				deviceclass.resource.kubernetes.io/gone: 1, nvidia.com/h100: 1, nvidia.com/mig-1g10gb: 1}`),
			want: list(
				`warning spec.limits['deviceclass.resource.kubernetes.io/gone']: DeviceClass "gone" does not exist, so this caps nothing`,
				`warning spec.limits['example.com/fgpa']: no node or class has it, so this caps nothing; did you mean "example.com/fpga"?`,
				`warning spec.limits['gpuclass.usher.dev/h10']: GPUClass "h10" does not exist, so this caps nothing; did you mean "h100"?`,
				`warning spec.limits['nvidia.com/h100']: no node or class has it; pods ask for nvidia.com/gpu, and a model is gpuclass.usher.dev/<class>`,
				`warning spec.limits['nvidia.com/mig-1g10gb']: no node or class has it; a MIG slice is named like nvidia.com/mig-1g.10gb`,
				`warning spec.limits['other.example/asic']: no node or class has it, so this caps nothing`,
				`warning spec.namespaceSelector: no namespace has the labels tier=tin, so nothing is capped until one does`),
		},
		"classes that cannot be read": {failing: away("GPUClass"), object: budget("limits: {gpuclass.usher.dev/h100: 1}")},
		"where nodes and namespaces are unknown": {
			failing: map[string]error{"Node": fixture.ErrUnknown, "Namespace": fixture.ErrUnknown},
			object:  budget("namespaceSelector: {matchLabels: {tier: tin}}, limits: {other.example/asic: 1, nvdia.com/gpu: 1}"),
			want:    list(`warning spec.limits['nvdia.com/gpu']: no node or class has it, so this caps nothing; did you mean "nvidia.com/gpu"?`),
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

// These two zones are 25 hours apart, and so never on one date.
func TestARunningBudgetKeepsItsPeriod(t *testing.T) {
	in := func(zone string, rest ...string) string {
		return usher("Budget", "b", "", "hours: {period: Day, timeZone: Pacific/"+zone+", limits: {cpu: 1}}", rest...)
	}
	for old, refused := range map[string]bool{in("Pago_Pago"): false, in("Pago_Pago", "status: {hours: {used: {cpu: 1}}}"): true} {
		verdict := newReviewer(t, options{}, fixture.NewView(t), nil).Validate(t.Context(), fixture.Request(t, in("Kiritimati"), old))
		if verdict.Allowed() == refused || refused && verdict.Violations[0].FieldPath != "spec.hours.timeZone" {
			t.Errorf("an update of %s gives %q", old, fixture.Lines(verdict))
		}
	}
}
