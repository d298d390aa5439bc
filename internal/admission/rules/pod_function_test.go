package rules_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// onPods is a policy on the creation of pods.
func onPods(rest string) string {
	return `{matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}, ` + rest + "}"
}

func podRule(expression string) []string {
	return list(onPods(fmt.Sprintf("validations: [{name: r, expression: %q, message: m}]", expression)))
}

func TestWhatAPodDependsOn(t *testing.T) {
	const (
		app       = "containers: [{name: a, image: a}]"
		low       = "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: low}, value: 10}"
		tokenless = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}, automountServiceAccountToken: false}"
		refused   = "Deny spec.template: m (policy a, rule r)"
		noAccount = `warning policy a, rule r was not checked: it depends on a ServiceAccount: serviceaccounts "robot" not found`
	)
	prioritized, robot := deployment("", "priorityClassName: low, "+app), deployment("", "serviceAccountName: robot, "+app)
	noVolumes := podRule("!has(object.spec.volumes)")
	run(t, map[string]admission{
		"a priority is looked up": {policies: podRule("object.spec.priority == 10"), stored: list(low), object: prioritized},
		"and judged":              {policies: podRule("object.spec.priority < 10"), stored: list(low), object: prioritized, want: list(refused)},
		"a missing class is a warning": {policies: podRule("object.spec.priority < 10"), object: prioritized,
			want: list(`warning policy a, rule r was not checked: it depends on a PriorityClass: priorityclasses.scheduling.k8s.io "low" not found`)},
		"an unknown one is undecided": {policies: podRule("object.spec.priority < 10"), object: prioritized, failing: unknown("PriorityClass"),
			want: list("undecided policy a, rule r: it depends on a PriorityClass: it is not in the input")},
		"a rule that does not read it is judged": {policies: podRule("object.spec.?hostPID.orValue(false)"), object: prioritized,
			failing: unknown("PriorityClass"), want: list(refused)},

		"has() does not guess at pull secrets":   {policies: podRule("has(object.spec.imagePullSecrets)"), object: robot, want: list(noAccount)},
		"a missing default account is a new one": {policies: podRule("has(object.spec.imagePullSecrets)"), object: deployment("", app), want: list(refused)},
		"an account can turn the token off":      {policies: noVolumes, stored: list(tokenless), object: robot},
		"so a missing one leaves the token open": {policies: noVolumes, object: robot, want: list(noAccount)},
		"in both directions":                     {policies: podRule("has(object.spec.volumes)"), object: robot, want: list(noAccount)},
		"but not the other volumes": {policies: podRule("object.spec.volumes.all(v, !has(v.hostPath))"), want: list(refused),
			object: deployment("", "serviceAccountName: robot, volumes: [{name: h, hostPath: {path: /}}], "+app)},

		"a missing RuntimeClass hides no demand": {
			policies: list(`validations: [{name: r, expression: "demand.resources['cpu'].asInteger() < 4", message: m}]` + "\npodTemplates: Ignore"),
			object:   deployment("", "runtimeClassName: kata, containers: [{name: a, image: a, resources: {limits: {cpu: 4}}}]"),
			want:     list(refusedByAll, `warning the demand has no pod overhead: runtimeclasses.node.k8s.io "kata" not found`),
		},
		"a long name is cut as the server cuts it": {
			policies: podRule("size(object.metadata.name) == 63"),
			object:   strings.Replace(deployment("", app), "name: d", "name: "+strings.Repeat("d", 60), 1),
		},
		"a CronJob's Job is named by a time": {
			policies: podRule("object.metadata.labels['job-name'].matches('^c-[0-9]+$')"),
			object:   "{apiVersion: batch/v1, kind: CronJob, metadata: {name: c}, spec: {jobTemplate: {spec: {template: {spec: {" + app + "}}}}}}",
		},
		"a default class brings its priority": {
			policies: append(podRule("object.spec.priority == 10"), onPods("defaults: [{path: spec.priorityClassName, value: low}]")),
			stored:   list(low), object: deployment("", app),
		},
		"a plugin's refusal is a warning": {
			policies: podRule("true"), stored: list(low), object: deployment("", "priorityClassName: low, priority: 3, "+app),
			want: list(`warning the API server will refuse its pods: pods "d-xxxxx-xxxxx" is forbidden: the integer value of priority (3) must not be ` +
				"provided in pod spec; priority admission controller computed 10 from the given PriorityClass name"),
		},
		"no later review would catch a member's pod": {
			policies: podRule("object.spec.priority < 10"), stored: append(list(low), east...), object: withRecord(t, admission{}, workOf(prioritized), ""),
			want: list(`Deny spec.manifests[0].spec.template: could not be evaluated: it depends on a PriorityClass: "low" is not among the manifests, ` +
				"and the hub cannot see the member's; add it, or name none (policy a, rule r)"),
		},
	})
}

func TestUshersDefaultsCountAsDemand(t *testing.T) {
	memory := list(onPods(`defaults: [{path: "spec.containers[*].resources.requests.memory", value: 1Gi}]`))
	const consumes = "annotations: {autoscaling.x-k8s.io/consume-provisioning-request: r}"
	run(t, map[string]admission{
		"in a request's record": {
			policies: memory, stored: list(template("", gpus(4))), object: request("", reserveClass),
			mutated: request(annotations(strings.Replace(recordOf8, `{"nvidia`, `{"memory":"2Gi","nvidia`, 1)), reserveClass),
		},
		"so a consumer fits its placeholder": {
			policies: memory, stored: list(template("", gpus(4)), request("", reserveClass)), object: pod(consumes, gpus(4)),
			mutated: pod(consumes, "schedulingGates: [{name: "+v1alpha1.GateReservation+"}]",
				"containers: [{name: a, image: a, resources: {limits: {nvidia.com/gpu: 4}, requests: {memory: 1Gi}}}]"),
		},
	})
}

func TestGPUClassesReachTemplates(t *testing.T) {
	class := list(usher("GPUClass", "h100", "", "resourceName: nvidia.com/gpu, maxCount: 8, nodeSelector: {gpu: h100}"))
	job := func(metadata, class, spec string) string {
		return object("batch/v1", "Job", "j", metadata, "template: {metadata: {labels: {"+class+"}}, spec: {"+spec+"}}")
	}
	const (
		h100    = "usher.dev/gpu-class: h100"
		tooMany = "asks for 16 nvidia.com/gpu; a pod of GPUClass h100 may ask for 8"
	)
	run(t, map[string]admission{
		"a good one": {stored: class, object: job("", h100, gpus(8))},
		"too many":   {stored: class, object: job("", h100, gpus(16)), want: list("Deny spec.template.spec.containers: " + tooMany)},
		"a misspelt class": {stored: class, object: job("", h100+"0", gpus(1)),
			want: list(`Deny spec.template.metadata.labels['usher.dev/gpu-class']: GPUClass "h1000" does not exist; did you mean "h100"?`)},
		"other nodes": {stored: class, object: job("", h100, "nodeSelector: {gpu: t4}, "+gpus(1)),
			want: list(`Deny spec.template.spec.nodeSelector.gpu: is "t4", but GPUClass h100 is on the nodes with "h100"; leave it out`)},
		"a class that a policy gives": {stored: class, object: job("", "", gpus(16)), want: list("Deny spec.template.spec.containers: " + tooMany),
			policies: list(onPods(`defaults: [{path: "metadata.labels['usher.dev/gpu-class']", value: h100}]`))},
		"the label on the workload": {stored: class, object: job("labels: {"+h100+"}", "", gpus(16)),
			want: list("warning the label usher.dev/gpu-class is on the Job, where it does nothing; move it to spec.template.metadata.labels")},
		"or another class than its pods'": {stored: class, object: job("labels: {usher.dev/gpu-class: a100}", h100, gpus(1)),
			want: list("warning the label usher.dev/gpu-class is on the Job, where it does nothing; move it to spec.template.metadata.labels")},
		"an old violation only warns": {stored: class, object: job("", h100, "hostname: b, "+gpus(16)), old: job("", h100, gpus(16)),
			want: list("Warn spec.template.spec.containers: already broken before this update: " + tooMany)},
		"a worse one is refused": {stored: class, object: job("", h100, gpus(16)), old: job("", h100, gpus(9)),
			want: list("Deny spec.template.spec.containers: " + tooMany)},
		"with classes off": {off: gpuClasses, object: job("", h100, gpus(16))},
	})
}
