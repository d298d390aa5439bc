package rules_test

import (
	"testing"

	"github.com/usher-k8s/usher/test/fixture"
)

func workloadKind(name, spec string) string { return usher("WorkloadKind", name, "", spec) }

func TestWorkloadKindRules(t *testing.T) {
	const (
		template  = "podSets: [{template: spec.template}]"
		notServed = `warning no resource "trainers" is known in the group example.com; check the plural name, or add its CRD`
	)
	trainers := func(spec string) string { return workloadKind("trainers.example.com", spec) }
	counted := func(path, count string) string {
		return trainers("podSets: [{template: '" + path + "', count: \"" + count + "\"}]")
	}
	run(t, map[string]admission{
		"valid, for a CRD that is yet to come": {
			object: trainers(`podSets: [{template: "spec.roles[*].template", count: "item.?replicas.orValue(1)"}], finished: "object.?status.?phase.orValue('') in ['Done']"`),
			want:   list(notServed),
		},
		"a name without a group": {
			object: workloadKind("trainers", template), want: list("Deny metadata.name: must be the name of the kind's CRD, <resource>.<group>, as in trainers.example.com"),
		},
		"a built-in name": {object: workloadKind("rayjobs.ray.io", template), want: list("Deny metadata.name: rayjobs.ray.io is built in, and needs no WorkloadKind")},
		"one of Kubernetes' own": {
			object: workloadKind("leases.coordination.k8s.io", template),
			want:   list("Deny metadata.name: the demand of leases.coordination.k8s.io is known already; name a custom resource that makes pods"),
		},
		"a bad path": {
			object: counted("spec.roles[].template", "item.n"),
			want:   list(`Deny spec.podSets[0].template: "spec.roles[].template" is not a path: at character 11, expected [0], [*] or ['key']`),
		},
		"a path twice": {
			object: trainers("podSets: [{template: spec.a}, {template: .spec.a}]"),
			want:   list("Deny spec.podSets[1].template: an earlier pod set has this path, so its pods would count twice; remove one"),
		},
		"an unknown variable": {object: counted("spec.a", "self.n"), want: list("Deny spec.podSets[0].count: line 1, column 1: undeclared reference to 'self'")},
		"a count that may be absent": {
			object: counted("spec.a", "object.spec.?n"), want: list("Deny spec.podSets[0].count: must give int, but gives optional_type(dyn)"),
		},
		"an item without a list": {
			object: counted("spec.a", "item.n"),
			want:   list("Deny spec.podSets[0].count: item is the element at a template's last [*], and there is none here; use object"),
		},
		"a loop's own item":      {object: counted("spec.a", "object.spec.l.filter(item, item.on).size()"), want: list(notServed)},
		"finished is not a bool": {object: trainers(template + ", finished: '1'"), want: list("Deny spec.finished: must give bool, but gives int")},
	})
}

func TestACustomKindsDemand(t *testing.T) {
	const failed = "Deny could not be evaluated: "
	show := list(`{podTemplates: Ignore, validations: [{name: r, expression: "demand.podSets.size() == 0",
		messageExpression: "demand.podSets.map(s, s.podTemplateName + ' ' + string(s.resources['nvidia.com/gpu'].asInteger())).join(', ')"}]}`)
	described := list(workloadKind("trainers.example.com", `podSets: [{template: "spec.roles[*].template", count: item.replicas}]`))
	trainer := func(roles string) string { return object("example.com/v1", "Trainer", "t", "", "roles: ["+roles+"]") }
	sized := trainer("{name: a, replicas: 3, template: {spec: {" + gpus(2) + "}}}")
	run(t, map[string]admission{
		"is unknown without a WorkloadKind": {
			policies: show, object: sized,
			want: list(failed + "the demand of a Trainer is not known; describe its pods in a WorkloadKind named trainers.example.com, " +
				"or leave the kind out of the policy (policy a, rule r)"),
		},
		"and undecided if one may exist": {
			policies: show, failing: unknown("WorkloadKind"), object: sized,
			want: list("undecided policy a, rule r: the demand of a Trainer needs the WorkloadKind trainers.example.com: it is not in the input"),
		},
		"is not needed by other policies":  {policies: list(refuseAll), object: sized, want: list(refusedByAll)},
		"comes from one that no cache has": {policies: show, stored: described, object: sized, want: list("Deny a 6 (policy a, rule r)")},
		"is not zero without a count": {
			policies: show, stored: described, object: trainer("{template: {spec: {}}}"),
			want: list(failed + "the pods of spec.roles[0].template cannot be counted: no such key: replicas; " +
				"correct the object, or WorkloadKind trainers.example.com (policy a, rule r)"),
		},
		"nor without a template": {
			policies: show, stored: described, object: trainer("{replicas: 1, pod: {}}"),
			want: list(failed + "no path of WorkloadKind trainers.example.com leads to a pod template in this object; correct the object, or those paths (policy a, rule r)"),
		},
		"and policies on pods say that they judged none": {
			policies: podRule("false"), workloads: described, object: trainer("{replicas: 1, pod: {}}"),
			want: list("warning no pod was judged: no path of WorkloadKind trainers.example.com leads to a pod template in this object"),
		},
		"nor with a pod spec in its place": {
			policies: show, stored: described, object: trainer("{replicas: 1, template: {" + gpus(2) + "}}"),
			want: list(failed + "spec.roles[0].template has no spec, so it is no pod template; correct the object, or WorkloadKind trainers.example.com (policy a, rule r)"),
		},
	})
}

func TestAPolicyIsWarnedOfUnknownDemand(t *testing.T) {
	const wildcard = "warning a wildcard matches custom kinds, on which demand fails without a WorkloadKind; list the resources instead"
	reads, noSchemas := validating("demand.podSets.size() < 9"), unknown(fixture.Schemas)
	run(t, map[string]admission{
		"a custom kind": {
			failing: noSchemas, object: policyOf("example.com", "trainers", reads),
			want: list(
				`warning no resource "trainers" is known in apiGroups ["example.com"], apiVersions ["v1"]; check the plural name, or add its CRD`,
				"warning demand fails on trainers.example.com until a WorkloadKind of that name describes its pods"),
		},
		"every kind of a custom group": {object: policyOf("example.com", "'*'", reads), want: list(wildcard)},
		"every kind":                   {object: policyOf("*", "'*'", reads), want: list(wildcard)},
		"names in any group": {
			object: policyOf("*", "pods, rayjobs, trainers", reads), want: list("warning demand fails on trainers until a WorkloadKind describes its pods"),
		},
		"not for Kubernetes' own groups": {object: policyOf("batch", "'*'", reads)},
		"nor without demand":             {object: policyOf("*", "'*'", validating("true"))},
	})
}

func TestACustomKindIsAWorkload(t *testing.T) {
	const finding = "spec.pod.spec.containers: m (policy a, rule r)"
	described := list(workloadKind("trainers.example.com", "podSets: [{template: spec.pod, count: object.spec.size}]"))
	trainer := func(metadata, size, podSpec string) string {
		return object("example.com/v1", "Trainer", "t", metadata, size+"pod: {spec: {"+podSpec+"}}")
	}
	run(t, map[string]admission{
		"for policies on pods":    {workloads: described, policies: list(trusted), object: trainer("", "size: 1, ", bad), want: list("Deny " + finding)},
		"even if it has no count": {workloads: described, policies: list(trusted), object: trainer("", "", bad), want: list("Deny " + finding)},
		"but not by itself":       {policies: list(trusted), object: trainer("", "size: 1, ", bad)},
		"for the warnings and the budgets": {
			workloads: described, budgets: oneBudget, object: trainer(annotations(consumes), "size: 3, ", gpus(3)),
			want:    list("warning the consume annotation is on the Trainer, where it does nothing; move it to spec.pod.metadata.annotations"),
			charges: list("forecast Trainer team/t; 3 of nvidia.com/gpu=3 pods=1 at spec.pod"),
		},
	})

	trainJob := object("trainer.kubeflow.org/v1alpha1", "TrainJob", "j", "", "runtimeRef: {name: r, kind: TrainingRuntime}")
	runtimeOf := func(podSpec string) string {
		return object("trainer.kubeflow.org/v1alpha1", "TrainingRuntime", "r", "", "template: {spec: {replicatedJobs: ["+replicatedJob("node", podSpec)+"]}}")
	}
	untrusted := list("Deny spec.manifests[0].spec.runtimeRef.spec.containers: m (policy a, rule r)")
	const noRuntime = `it depends on a pod template: reading TrainingRuntime "r", which describes its pods: `
	run(t, map[string]admission{
		"a TrainJob": {
			policies: list(trusted), stored: list(runtimeOf(bad)), object: trainJob, want: list("Deny spec.runtimeRef.spec.containers: m (policy a, rule r)"),
		},
		"without its runtime, its pods are judged later": {
			policies: list(trusted), failing: away("TrainingRuntime"), object: trainJob,
			want: list("warning policy a was not checked: " + noRuntime + "the API server is away"),
		},
		"and offline it is undecided": {
			policies: list(trusted), failing: unknown("TrainingRuntime"), object: trainJob, want: list("undecided policy a: " + noRuntime + "it is not in the input"),
		},
		"but its demand is needed at once": {
			policies: list(`{podTemplates: Ignore, validations: [{name: r, expression: "demand.podSets.size() < 9"}]}`), failing: away("TrainingRuntime"), object: trainJob,
			want: list(`Deny could not be evaluated: reading TrainingRuntime "r", which describes its pods: the API server is away (policy a, rule r)`),
		},
	})
	runOnEast(t, map[string]admission{
		"a member's pods are never judged later": {
			policies: list(trusted), object: workOf(trainJob),
			want: list("Deny spec.manifests[0].spec: could not be evaluated: " + noRuntime + "it is not among the manifests, and the hub cannot see the member's; add it (policy a)"),
		},
		"in a Work": {workloads: described, policies: list(trusted), object: workOf(trainer("", "", bad)), want: list("Deny spec.manifests[0]." + finding)},
		"where a TrainJob's runtime is a manifest too": {
			policies: list(trusted), stored: list(runtimeOf(good)), object: workOf(trainJob, runtimeOf(bad)), want: untrusted,
		},
		"which may change by itself": {policies: list(trusted), old: workOf(trainJob, runtimeOf(good)), object: workOf(trainJob, runtimeOf(bad)), want: untrusted},
	})
}
