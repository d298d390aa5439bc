package main

import (
	"strings"
	"testing"
)

var (
	trainerKind = object("usher.dev/v1alpha1", "WorkloadKind", "name: trainers.example.com",
		`spec: {podSets: [{template: "spec.roles[*].template", count: "item.?replicas.orValue(1)"}]}`)
	trainer = object("example.com/v1", "Trainer", "name: t",
		"spec: {roles: [{replicas: 3, template: {spec: {containers: [{name: a, image: a, resources: {limits: {cpu: 2}}}]}}}]}")
	fewCPUs = policyFor("cpu", "trainers, rayclusters, trainjobs", rule("demand.resources.cpu.compareTo(quantity('4')) <= 0"))
)

func TestCheckWorkloads(t *testing.T) {
	badKind := object("usher.dev/v1alpha1", "WorkloadKind", "name: trainers.example.com", `spec: {podSets: [{template: spec.a, count: "'1'"}]}`)
	rayCluster := object("ray.io/v1", "RayCluster", "name: r", `spec: {enableInTreeAutoscaling: true,
  headGroupSpec: {template: {spec: {containers: [{name: a, image: a, resources: {requests: {cpu: 4}}}]}}}}`)
	trainJob := object("trainer.kubeflow.org/v1alpha1", "TrainJob", "name: j", "spec: {runtimeRef: {name: torch}, trainer: {numNodes: 5, resourcesPerNode: {limits: {cpu: 1}}}}")
	torch := object("trainer.kubeflow.org/v1alpha1", "ClusterTrainingRuntime", "name: torch", `spec: {mlPolicy: {numNodes: 1}, template: {spec: {replicatedJobs: [{name: node,
  template: {metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}}, spec: {template: {spec: {containers: [{name: node, image: a}]}}}}}]}}}`)
	const withPolicies = "-p policies.yaml -"
	runCheckCases(t, []checkCase{
		{
			name: "a WorkloadKind among the policies", files: files{"policies.yaml": fewCPUs + trainerKind, "-": trainer}, args: withPolicies,
			status: 1, want: []string{"default/t: Deny cpu/rule@2"}, says: []string{"failed expression"},
		},
		{
			name: "one in the input, after its object", files: files{"policies.yaml": policyFor("none", "pods", rule("false")), "-": trainer + trainerKind}, args: withPolicies,
			status: 1, want: []string{"default/t: Deny none/rule@2", "trainers.example.com: ok"}, says: []string{"spec.roles[0].template"},
		},
		{
			name: "none", files: files{"policies.yaml": fewCPUs, "-": trainer}, args: withPolicies,
			status: 2, want: []string{"default/t: undecided"}, says: []string{"needs the WorkloadKind trainers.example.com", "--policies"},
		},
		{
			name: "a bad one", files: files{"-": badKind}, args: "-",
			status: 1, want: []string{"trainers.example.com: Deny spec.podSets[0].count@2"}, says: []string{"must give int"},
		},
		{
			name: "a bad one among the policies", files: files{"policies.yaml": badKind, "-": configMap("name: c", "")}, args: withPolicies,
			status: 2, want: []string{"default/c: undecided"}, says: []string{"policies.yaml:2", "must give int"},
		},
		{
			name: "Ray's autoscaler", files: files{"policies.yaml": fewCPUs, "-": rayCluster}, args: withPolicies,
			status: 1, want: []string{"default/r: Deny cpu/rule@2"}, says: []string{"failed expression"},
		},
		{
			name: "a TrainJob", files: files{"policies.yaml": fewCPUs + torch, "-": trainJob}, args: withPolicies,
			status: 1, want: []string{"default/j: Deny cpu/rule@2"}, says: []string{"failed expression"},
		},
		{
			name: "one without its runtime", files: files{"policies.yaml": fewCPUs, "-": trainJob}, args: withPolicies,
			status: 2, want: []string{"default/j: undecided"}, says: []string{`ClusterTrainingRuntime "torch"`, "--policies"},
		},
	})
}

func TestCheckHoldsAWorkloadKindToItsCRD(t *testing.T) {
	crd := object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "name: trainers.example.com", `spec: {group: example.com, scope: Namespaced,
  names: {kind: Trainer, plural: trainers}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {
    roles: {type: array, items: {type: object, properties: {size: {type: integer}, pod: {type: object, x-kubernetes-preserve-unknown-fields: true}}}}}}}}]}`)
	for podSet, want := range map[string]string{
		`{template: "roles[*].pod", count: item.size}`:                "",
		`{template: "role[*].pod"}`:                                   `spec.podSets[0].template: the kind has no field role; did you mean "roles"?`,
		`{template: roles.pod}`:                                       "spec.podSets[0].template: roles is a list; write roles[*].pod",
		`{template: "roles[*]"}`:                                      "spec.podSets[0].template: the kind has no field roles[*].spec",
		`{template: "roles[*].size"}`:                                 "spec.podSets[0].template: roles[*].size has no fields or elements",
		`{template: "roles[*].pod", count: "item.?sizes.orValue(1)"}`: `spec.podSets[0].count: the kind has no field roles[*].sizes; did you mean "size"?`,
	} {
		kind := object("usher.dev/v1alpha1", "WorkloadKind", "name: trainers.example.com", "spec: {podSets: ["+podSet+"]}")
		result := usher(t, files{"-": kind + crd}, "check -o json -").json(t).Results[0]
		if got := strings.Join(result.Warnings, "\n"); !result.Allowed || got != want {
			t.Errorf("%s: allowed is %t, with the warnings %q; want %q", podSet, result.Allowed, got, want)
		}
	}
}

func TestTestKnowsWorkloadKinds(t *testing.T) {
	tests := "tests:\n- {name: large, object: " + strings.TrimPrefix(trainer, "---\n") + "  , expect: {verdict: Deny, messages: [failed expression]}}\n"
	usher(t, files{"cpu.yaml": fewCPUs + trainerKind, "cpu.test.yaml": tests}, "test .").expect(t, 0, "1 passed")
}
