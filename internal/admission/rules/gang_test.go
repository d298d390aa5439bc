package rules_test

import (
	"strings"
	"testing"

	"github.com/usher-k8s/usher/test/fixture"
)

const (
	isGang    = "labels: {usher.dev/gang: 'true'}"
	gangGates = "schedulingGates: [{name: usher.dev/gang}, {name: usher.dev/reservation}], "
	gangLabel = "metadata.labels['usher.dev/gang']"
)

func jobOf(metadata, spec, podSpec string) string {
	return object("batch/v1", "Job", "j", metadata, spec+"template: {spec: {"+podSpec+"}}")
}

func statefulSet(metadata, replicas, podSpec string) string {
	return object("apps/v1", "StatefulSet", "s", metadata, "replicas: "+replicas+", template: {spec: {"+podSpec+"}}")
}

func cronJob(metadata, jobMetadata, podSpec string) string {
	return object("batch/v1", "CronJob", "c", metadata, "jobTemplate: {metadata: {"+jobMetadata+"}, spec: {parallelism: 3, template: {spec: {"+podSpec+"}}}}")
}

func TestAGangsTemplatesAreGated(t *testing.T) {
	const (
		ofTrainJob = "ownerReferences: [{apiVersion: trainer.kubeflow.org/v1alpha1, kind: TrainJob, name: t, uid: t, controller: true}]"
		queued     = "labels: {usher.dev/gang: 'true', kueue.x-k8s.io/queue-name: q}"
	)
	trainJob := func(metadata string) []string {
		return list(object("trainer.kubeflow.org/v1alpha1", "TrainJob", "t", "uid: t, namespace: team, "+metadata, ""))
	}
	rayJob := func(podSpec string) string {
		return object("ray.io/v1", "RayJob", "r", isGang, "rayClusterSpec: {headGroupSpec: {template: {spec: {"+podSpec+"}}}}")
	}
	custom := func(podSpec string) string {
		return object("example.com/v1", "Trainer", "t", isGang, "roles: {a: {template: {spec: {"+podSpec+"}}}}")
	}
	trainers := list(usher("WorkloadKind", "trainers.example.com", "", "podSets: [{template: 'spec.roles[*].template'}]"))
	plain, gated := jobOf(isGang, "", good), jobOf(isGang, "", gangGates+good)
	run(t, map[string]admission{
		"a Job": {object: plain, mutated: gated},
		"after its own gates": {
			object:  jobOf(isGang, "", "schedulingGates: [{name: a}], "+good),
			mutated: jobOf(isGang, "", "schedulingGates: [{name: a}, {name: usher.dev/gang}, {name: usher.dev/reservation}], "+good),
		},
		"one that a CronJob owns": {object: jobOf(isGang+", "+ownedBy, "", good), mutated: jobOf(isGang+", "+ownedBy, "", gangGates+good)},
		"each template": {
			object:  jobSet(isGang, replicatedJob("a", good), replicatedJob("b", good)),
			mutated: jobSet(isGang, replicatedJob("a", gangGates+good), replicatedJob("b", gangGates+good)),
		},
		"but none that only the operator has": {object: rayJob(good), mutated: rayJob(gangGates + good)},
		"a custom kind":                       {workloads: trainers, object: custom(good), mutated: custom(gangGates + good)},
		"the JobSet of a TrainJob": {
			stored: trainJob(isGang), object: jobSet(ofTrainJob, replicatedJob("a", good)), mutated: jobSet(ofTrainJob, replicatedJob("a", gangGates+good)),
		},
		"not that of any other":               {stored: trainJob("labels: {a: b}"), object: jobSet(ofTrainJob, replicatedJob("a", good))},
		"nor a CronJob":                       {object: cronJob("", isGang, good)},
		"nor a workload that says false":      {object: jobOf("labels: {usher.dev/gang: 'false'}", "", good)},
		"an owned one keeps its gang's gates": {object: jobOf(ownedBy, "", gangGates+good)},
		"Kueue's is left to it, even if Kueue labels it last": {
			object: jobOf(queued, "", gangGates+good), mutated: jobOf(queued, "", good),
			want: list("warning the label usher.dev/gang does nothing beside kueue.x-k8s.io/queue-name: the Job is left to Kueue"),
		},

		"a second apply":                     {old: gated, object: plain, mutated: gated},
		"a Job keeps them without its label": {old: gated, object: jobOf("", "", good), mutated: jobOf("", "", gangGates+good)},
		"a StatefulSet does not":             {old: statefulSet(isGang, "2", gangGates+good), object: statefulSet("", "2", gangGates+good), mutated: statefulSet("", "2", good)},
		"one with no pods can become a gang": {old: statefulSet("", "0", good), object: statefulSet(isGang, "2", good), mutated: statefulSet(isGang, "2", gangGates+good)},
		"one that runs cannot": {
			old: statefulSet("", "2", good), object: statefulSet(isGang, "2", good), mutated: statefulSet(isGang, "2", gangGates+good),
			want: list("Deny " + gangLabel + ": cannot be added to a StatefulSet that runs, whose pods have started one by one; first suspend it or scale it to zero"),
		},
		"nor can a Job": {
			old: jobOf("", "", good), object: plain,
			want: list("Deny " + gangLabel + ": cannot be added to a Job that exists, whose pods can no longer be held back; delete it, and create it with the label"),
		},
		"gates that were pruned": {
			unmutated: true, object: plain,
			want: list("Deny spec.template.spec.schedulingGates: has lost the gates that hold a gang's pods back; the kind's CRD must have this field, and no other webhook may remove it"),
		},
	})
}

func TestAGangLabelThatWouldDoNothingIsRefused(t *testing.T) {
	inTemplate := strings.Replace(jobOf("", "", good), "template: {", "template: {metadata: {"+isGang+"}, ", 1)
	consuming := func(podSpec string) string {
		return strings.Replace(jobOf(isGang, "", podSpec), "template: {", "template: {metadata: {"+annotations(consumes)+"}, ", 1)
	}
	run(t, map[string]admission{
		"on the pods":          {object: inTemplate, want: list("Deny spec.template." + gangLabel + ": does nothing here; move it to metadata.labels")},
		"unless it was stored": {old: inTemplate, object: strings.Replace(inTemplate, "name: j", "name: j, labels: {a: b}", 1)},
		"on a CronJob itself":  {object: cronJob(isGang, "", good), want: list("Deny " + gangLabel + ": does nothing here; move it to spec.jobTemplate.metadata.labels")},
		"with another value": {
			object: jobOf("labels: {usher.dev/gang: 'True'}", "", good),
			want:   list("Deny " + gangLabel + `: is "True"; write "true" to start all of the pods or none, or "false"`),
		},
		"on a Deployment": {object: deployment(isGang, good), want: list("Deny " + gangLabel + ": a Deployment cannot be a gang; remove the label, or use one of these kinds: " +
			"Job, StatefulSet, JobSet, LeaderWorkerSet, PyTorchJob, MPIJob, TrainJob, RayJob, RayCluster")},
		"in an exempt namespace": {
			exempt: list("team"), object: jobSet(isGang, replicatedJob("a", good)),
			want: list("Deny " + gangLabel + ": Usher leaves alone the pods of namespace team; remove the label, or use another namespace"),
		},
		"with reservations off": {off: reservations, object: jobOf(isGang, "", good), want: list("Deny " + gangLabel +
			": this installation has reservations switched off, so the pods would start one by one; remove the label, or ask for reservations.enabled")},
		"beside a request of its own": {object: consuming(good), mutated: consuming(gangGates + good), want: list("Deny spec.template.metadata.annotations: " +
			`names ProvisioningRequest "r", but Usher makes a gang's request itself; remove the annotation, or the label usher.dev/gang`)},
	})
}

func TestAGangsRequestIsJudgedAtApply(t *testing.T) {
	onRequests := func(spec string) []string { return list(fixture.PolicyOn("provisioningrequests", "CREATE", spec)) }
	size := onRequests(`validations: [{name: r, expression: "demand.resources['nvidia.com/gpu'].asInteger() <= 8", message: m, fieldPath: spec.podSets}]`)
	const refused = ": its ProvisioningRequest, at spec.podSets: m (policy a, rule r)"
	four := gangGates + gpus(4)
	groups := func(size string) string {
		return object("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "l", isGang, "replicas: 5, leaderWorkerTemplate: {size: "+size+", workerTemplate: {spec: {"+four+"}}}")
	}
	run(t, map[string]admission{
		"one that is allowed":       {policies: size, object: jobOf(isGang, "parallelism: 2, ", four)},
		"one that is not":           {policies: size, object: jobOf(isGang, "parallelism: 3, ", four), want: list("Deny " + gangLabel + refused)},
		"while it is suspended too": {policies: size, object: jobOf(isGang, "suspend: true, parallelism: 3, ", four), want: list("Deny " + gangLabel + refused)},
		"a CronJob's":               {policies: size, object: cronJob("", isGang, gpus(4)), want: list("Deny spec.jobTemplate." + gangLabel + refused)},
		"each group by itself":      {policies: size, object: groups("2")},
		"a group that is too large": {policies: size, object: groups("3"), want: list("Deny " + gangLabel + refused)},
		"growth":                    {policies: size, old: statefulSet(isGang, "2", four), object: statefulSet(isGang, "3", four), want: list("Deny " + gangLabel + refused)},
		"an old violation": {
			policies: size, old: statefulSet(isGang, "4", four), object: statefulSet(isGang, "3", four),
			want: list("Warn " + gangLabel + ": already broken before this update" + refused),
		},
		"it has the workload's labels and the policies' defaults": {
			policies: onRequests(`defaults: [{path: spec.parameters.BookingSeconds, value: "60"}], validations: [{name: r, expression: "false",
 messageExpression: "object.metadata.labels.team + ' ' + object.spec.parameters.BookingSeconds + ' ' + object.spec.parameters.KeepPlaces"}]`),
			object: jobOf("labels: {usher.dev/gang: 'true', team: vision}", "parallelism: 2, completions: 6, ", four),
			want:   list("Deny " + gangLabel + ": its ProvisioningRequest: vision 60 Always (policy a, rule r)"),
		},
		"what no placeholder can hold": {
			object: jobOf(isGang, "", "nodeName: gpu, "+four),
			want: list("Deny " + gangLabel + `: its ProvisioningRequest, at spec.podSets[0].podTemplateRef.name: in PodTemplate "j-e3b0c44298-0", ` +
				`template.spec.nodeName "gpu" bypasses the scheduler; use a nodeSelector on kubernetes.io/hostname`),
		},
		"budgets forecast it, and charge nothing": {
			budgets: oneBudget, object: jobOf(isGang, "parallelism: 2, ", four),
			charges: list("forecast Job team/j; 2 of nvidia.com/gpu=4 pods=1 at spec.template; gang"),
		},
	})
}

func TestAGangAboveAWholeQuotaIsWarned(t *testing.T) {
	quota := func(spec string) []string {
		return list(object("v1", "ResourceQuota", "q", "", "hard: {requests.nvidia.com/gpu: 6}"+spec), template("", gpus(4)))
	}
	job := func(pods string) string { return jobOf(isGang, "parallelism: "+pods+", ", gangGates+gpus(4)) }
	warned := list("warning its pods cannot start: ResourceQuota q allows 6 of requests.nvidia.com/gpu, and the request needs 8; ask for less, or change the quota")
	run(t, map[string]admission{
		"one that fits":             {stored: quota(""), object: job("1")},
		"one that cannot":           {stored: quota(""), object: job("2"), want: warned},
		"outside the quota's scope": {stored: quota(", scopes: [Terminating]"), object: job("2")},
		"unreadable quotas":         {stored: quota(""), failing: away("ResourceQuota"), object: job("2")},
		"so is a request":           {stored: quota(""), object: request(annotations(recordOf8), reserveClass), want: warned},
		"but not of another class":  {stored: quota(""), object: request(annotations(recordOf8), otherClass)},
	})
}

func TestAGangsPodsWaitOutsideAQuota(t *testing.T) {
	const ofJob = "ownerReferences: [{apiVersion: batch/v1, kind: Job, name: j, uid: j, controller: true}]"
	job, member := jobOf("uid: j, "+isGang, "", gangGates+good), pod(ofJob, gangGates+good)
	quota := func(hard string) string { return object("v1", "ResourceQuota", "q", "", "hard: {"+hard+"}") }
	gpuQuota, itsRequest := quota("requests.nvidia.com/gpu: 8"), func(rest ...string) string {
		return request("labels: {usher.dev/gang-uid: j}", reserveClass, rest...)
	}
	refused := list("Deny spec.schedulingGates: Job j is a gang that has no places yet, and its pods would hold some of ResourceQuota q while they wait; they are created when its turn comes")
	run(t, map[string]admission{
		"with no quota":                  {stored: list(job), object: member},
		"with one on other things":       {stored: list(job, quota("secrets: 1, pods: 5000")), object: member},
		"with no request":                {stored: list(job, gpuQuota), object: member, want: refused},
		"with one on the number of pods": {stored: list(job, quota("pods: 10")), object: member, want: refused},
		"while the request waits":        {stored: list(job, gpuQuota, itsRequest()), object: member, want: refused},
		"once it has places":             {stored: list(job, gpuQuota, itsRequest(condition("Provisioned"))), object: member},
		"when the label is gone":         {stored: list(jobOf("uid: j", "", good), gpuQuota), object: member},
	})
}
