package main

import (
	"strings"
	"testing"
)

func budgetOn(limits string) string {
	return object("usher.dev/v1alpha1", "Budget", "name: team", "spec: {limits: {"+limits+"}}")
}

func TestCheckBudgets(t *testing.T) {
	deviceClass := object("resource.k8s.io/v1", "DeviceClass", "name: gpu.example.com", "spec: {extendedResourceName: nvidia.com/gpu}")
	request := object("v1", "PodTemplate", "name: t",
		"template: {spec: {containers: [{name: c, image: a, resources: {limits: {deviceclass.resource.kubernetes.io/gpu.example.com: 8}}}]}}") +
		object("autoscaling.x-k8s.io/v1", "ProvisioningRequest", "name: r", "spec: {provisioningClassName: reserve.usher.dev, podSets: [{podTemplateRef: {name: t}, count: 1}]}")
	runCheckCases(t, []checkCase{
		{
			name:  "workloads in several files",
			files: files{"team.yaml": budgetOn("pods: 4"), "apps/a.yaml": deployment("a", 3), "apps/b/b.yaml": deployment("b", 2)}, args: "-p team.yaml apps",
			status: 1, want: []string{"default/a: ok", "default/b: Deny spec@4"}, says: []string{"5 of 4 pods", "Deployment a holds 3", "0 → 3 of 4, 2 more refused"},
		},
		{
			name: "devices by the name of their class", files: files{"-": deviceClass + budgetOn("nvidia.com/gpu: 1") + request}, args: "-",
			status: 1, want: []string{"gpu.example.com: ok", "team: ok", "default/t: ok", "default/r: Deny spec.podSets[0].podTemplateRef.name@8, Deny spec.podSets@8"},
			says: []string{"8 of 1 nvidia.com/gpu", "comes from"},
		},
		{
			name: "the name that a ResourceQuota has", files: files{"-": budgetOn("count/pods: 1")}, args: "-",
			status: 1, want: []string{"team: Deny spec.limits['count/pods']@2"}, says: []string{`write "pods"`},
		},
		{
			name: "a limit that matches nothing", files: files{"-": budgetOn("nvidia.com/h100: 1")}, args: "-",
			want: []string{"team: ok"}, says: []string{"no node or class has it"},
		},
	})
}

func TestTestJudgesByBudgets(t *testing.T) {
	pod := func(name string) string {
		return "{apiVersion: v1, kind: Pod, metadata: {name: " + name + "}, spec: {containers: [{name: a, image: a}]}}"
	}
	tests := []string{
		"name: fits, object: " + pod("a") + ", expect: {verdict: Allow}",
		"name: each test starts anew, object: " + pod("b") + ", expect: {verdict: Allow}",
		"name: full, context: [" + pod("a") + "], object: " + pod("b") + ", expect: {verdict: Deny, rules: [team], messages: [2 of 1 pods]}",
	}
	usher(t, files{"team.yaml": budgetOn("pods: 1"), "team.test.yaml": "tests:\n- {" + strings.Join(tests, "}\n- {") + "}\n"}, "test .").expect(t, 0, "3 passed")
}
