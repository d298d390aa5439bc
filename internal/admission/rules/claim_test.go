package rules_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/test/fixture"
)

const (
	twoDevices = "devices: {requests: [{name: r, exactly: {deviceClassName: gpu, count: 2}}]}"
	bothClaims = "resourceClaims: [{name: a, resourceClaimName: shared}, {name: b, resourceClaimTemplateName: each}]"
	ofGPUs     = "deviceclass.resource.kubernetes.io/gpu"
)

var (
	sharedClaim   = object("resource.k8s.io/v1", "ResourceClaim", "shared", "", twoDevices)
	claimTemplate = object("resource.k8s.io/v1", "ResourceClaimTemplate", "each", "", "spec: {"+twoDevices+"}")
	dra           = list(sharedClaim, claimTemplate, object("resource.k8s.io/v1", "DeviceClass", "gpu", "", "extendedResourceName: nvidia.com/gpu"))
)

func TestAClaimIsJudgedWhenItIsCreated(t *testing.T) {
	run(t, map[string]admission{
		"a claim":    {budgets: oneBudget, object: sharedClaim, charges: list("commit write resourceclaims team/shared; resources " + ofGPUs + "=2")},
		"a template": {budgets: oneBudget, object: claimTemplate, charges: list("commit write resourceclaimtemplates team/each; resources " + ofGPUs + "=2")},
		"for every device": {
			budgets: oneBudget, object: strings.Replace(sharedClaim, "count: 2", "allocationMode: All", 1),
			charges: list("commit write resourceclaims team/shared; resources " + ofGPUs + "=32; unbounded [" + ofGPUs + "]"),
		},
		"not when it is edited": {budgets: oneBudget, old: sharedClaim, object: strings.Replace(sharedClaim, "name: shared", "name: shared, labels: {a: b}", 1)},
	})
}

func TestDemandHasClaimedDevices(t *testing.T) {
	show := list(`{podTemplates: Ignore, validations: [{name: r, expression: "!('nvidia.com/gpu' in demand.resources)",
		messageExpression: "string(demand.resources['nvidia.com/gpu'].asInteger())"}]}`)
	is := func(count string) []string { return list("Deny " + count + " (policy a, rule r)") }
	run(t, map[string]admission{
		"a pod":                      {policies: show, stored: dra, object: pod("", gpus(1), bothClaims), want: is("5")},
		"a shared claim counts once": {policies: show, stored: dra, object: scaled(deployment("", cpus(1)+", "+bothClaims), "3"), want: is("8")},
		"the name of the class":      {policies: show, stored: dra, object: pod("", "containers: [{name: a, resources: {limits: {"+ofGPUs+": 4}}}]"), want: is("4")},
		"a missing template warns": {
			policies: show, stored: list(sharedClaim, dra[2]), object: pod("", cpus(1), bothClaims),
			want: append(is("2"), `warning the demand may lack some devices: resourceclaimtemplates.resource.k8s.io "each" not found`),
		},
		"whichever name it goes by": {
			stored: append(slices.Clip(dra), usher("GPUClass", "h100", "", "resourceName: "+ofGPUs+", maxCount: 3")),
			object: pod("labels: {usher.dev/gpu-class: h100}", gpus(4)), want: list("Deny spec.containers: asks for 4 " + ofGPUs + "; a pod of GPUClass h100 may ask for 3"),
		},
		"a class holds a pod to its maxCount": {
			stored: append(slices.Clip(dra), usher("GPUClass", "h100", "", "resourceName: nvidia.com/gpu, maxCount: 3")),
			object: pod("labels: {usher.dev/gpu-class: h100}", cpus(1), bothClaims), want: list("Deny spec.containers: asks for 4 nvidia.com/gpu; a pod of GPUClass h100 may ask for 3"),
		},
	})
}

func TestARequestRecordsItsClaimsAndPlacement(t *testing.T) {
	reviewer, ledger := admission{budgets: oneBudget, stored: append(slices.Clip(dra), template("", cpus(1), bothClaims, "nodeSelector: {model: a}"))}.start(t)
	write := fixture.Request(t, request("", otherClass), "")
	write.Object, _ = reviewer.Mutate(t.Context(), write)
	record := write.Object["metadata"].(map[string]any)["annotations"].(map[string]any)["usher.dev/demand"].(string)
	if _, got, _ := strings.Cut(record, `"placed"`); got != `:[{"resources":{"`+ofGPUs+`":"4"},"placement":{"nodeSelector":{"model":"a"}}}],"sharedClaims":[{"name":"shared","placement":{"nodeSelector":{"model":"a"}}}]}` {
		t.Errorf("the record is %s", record)
	}
	verdict := reviewer.Validate(t.Context(), write)
	charge, _, _ := strings.Cut(strings.Join(append(fixture.Lines(verdict), ledger.Calls...), "\n"), "; templates")
	if diff := cmp.Diff("commit write provisioningrequests team/r; resources cpu=2 "+ofGPUs+"=4 pods=2; claims resourceclaims/shared", charge); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
