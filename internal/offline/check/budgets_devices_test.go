package check

import (
	"fmt"
	"strings"
	"testing"
)

const (
	deviceClassYAML = "---\n{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpu}, spec: {extendedResourceName: nvidia.com/gpu}}\n"
	byDeviceClass   = "deviceclass.resource.kubernetes.io/gpu"
)

func claimYAML(amount string) string {
	return fmt.Sprintf("---\n{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: shared}, spec: {devices: {requests: [{name: a, exactly: {deviceClassName: gpu, %s}}]}}}\n", amount)
}

const claimTemplateYAML = "---\n{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: own}, spec: {spec: {devices: {requests: [{name: a, exactly: {deviceClassName: gpu, count: 2}}]}}}}\n"

func TestDevicesCountUnderAnyName(t *testing.T) {
	sharing, owning := "resourceClaims: [{name: a, resourceClaimName: shared}], "+asking(""), "resourceClaims: [{name: a, resourceClaimTemplateName: own}], "+asking("")
	owners := replicatedYAML("Deployment", "name: web", 3, owning)
	request := "---\n{apiVersion: v1, kind: PodTemplate, metadata: {name: dra}, template: {spec: {" + owning + "}}}\n" +
		strings.Replace(gpuRequestYAML("name: r", 2), "{name: gpu}", "{name: dra}", 1)
	known, undecided := eightGPUs+deviceClassYAML, func(reason string) []string { return append([]string{reason}, adds(0)...) }
	runBudgetCases(t, map[string]budgetCase{
		"the name of the DeviceClass": {known, podYAML("name: pod", asking(byDeviceClass+": 3")), adds(3)},
		"a limit on the DeviceClass":  {budgetYAML("a", "limits: {"+byDeviceClass+": 8}") + deviceClassYAML, deploymentYAML("web", 3), adds(3)},
		"a template, after its pods":  {known, owners + podYAML("name: pod", owning) + claimTemplateYAML, adds(8)},
		"a request with a template":   {known, request + claimTemplateYAML, adds(4)},
		"a shared claim": {known, claimYAML("count: 6") + podYAML("name: pod", sharing) +
			replicatedYAML("Deployment", "name: web", 3, sharing) + replicatedYAML("Deployment", "name: api", 3, sharing), adds(6)},
		"a claim that nobody names":       {eightGPUs, claimYAML("count: 20") + claimTemplateYAML, adds(0)},
		"a claim that a stored pod names": {known + podYAML("name: waiting", sharing), podYAML("name: pod", sharing) + claimYAML("count: 6"), adds(6)},
		"every device": {known, claimYAML("allocationMode: All") + podYAML("name: pod", sharing), []string{
			"pod: Deny by a: claims every device of a class with allocationMode All, and nvidia.com/gpu has a limit; give the claim a count",
			"a: 0 to 0 of 8, 32 refused",
		}},

		"no DeviceClass": {eightGPUs, owners + claimTemplateYAML,
			undecided("web: budgets: a: the input has no DeviceClass gpu; add it with --policies, or use --cluster")},
		"no claim": {known, podYAML("name: pod", sharing),
			undecided(`pod: budgets: a: the input has no ResourceClaim "shared"; add it, or use --cluster`)},
		"no template": {known, owners,
			undecided(`web: budgets: a: the input has no ResourceClaimTemplate "own"; add it, or use --cluster`)},
		"no template for a request": {known, request,
			undecided(`r: budgets: it depends on a ResourceClaimTemplate: the input has no ResourceClaimTemplate "own"; add it, or use --cluster`)},
		"no budget on devices needs none": {budgetYAML("a", "limits: {pods: 8}"), owners + request + podYAML("name: pod", sharing), adds(6)},
		"a limit by the name that is asked for needs no class": {budgetYAML("a", "limits: {"+byDeviceClass+": 8}"),
			owners + claimTemplateYAML + podYAML("name: pod", owning), append([]string{
				`-:10:2: Budget a: spec.limits['` + byDeviceClass + `']: DeviceClass "gpu" does not exist, so this caps nothing`,
			}, adds(8)...)},
	})
}

func TestGPUClassesAreCounted(t *testing.T) {
	class := func(name string) string {
		return fmt.Sprintf("---\n{apiVersion: usher.dev/v1alpha1, kind: GPUClass, metadata: {name: %[1]s}, spec: {resourceName: nvidia.com/gpu, nodeSelector: {model: %[1]s}}}\n", name)
	}
	limit := budgetYAML("a", "limits: {gpuclass.usher.dev/h100: 8}")
	known := limit + class("h100") + class("l4")
	labelled := func(class string) string {
		return strings.Replace(deploymentYAML(class, 5), "metadata: {labels: {", "metadata: {labels: {usher.dev/gpu-class: "+class+", ", 1)
	}
	runBudgetCases(t, map[string]budgetCase{
		"by label":              {known, labelled("h100") + labelled("l4"), adds(5)},
		"by node selector":      {known, podYAML("name: a", "nodeSelector: {model: l4}, "+gpuSpec(9)) + podYAML("name: b", "nodeSelector: {model: h100}, "+gpuSpec(2)), adds(2)},
		"classes in the input":  {"", labelled("h100") + known, adds(5)},
		"it could land on both": {known, deploymentYAML("web", 3), adds(3)},
		"no class": {"", limit + deploymentYAML("web", 3) + podYAML("name: plain", asking("cpu: 1")), append([]string{
			"web: budgets: a: the input has no GPUClass h100; add it with --policies, or use --cluster",
		}, adds(0)...)},
	})
}
