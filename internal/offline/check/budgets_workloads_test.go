package check

import (
	"fmt"
	"strings"
	"testing"
)

// asking is the fields of a pod spec that asks for some resources.
func asking(limits string) string {
	return fmt.Sprintf("containers: [{name: a, image: a, resources: {limits: {%s}}}]", limits)
}

func gpuSpec(gpus int) string { return asking(fmt.Sprintf("nvidia.com/gpu: %d", gpus)) }

func podYAML(metadata, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Pod, metadata: {%s}, spec: {%s}}\n", metadata, spec)
}

func replicatedYAML(kind, metadata string, replicas int, spec string) string {
	return fmt.Sprintf(`---
{apiVersion: apps/v1, kind: %s, metadata: {%s},
 spec: {replicas: %d, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {%s}}}}
`, kind, metadata, replicas, spec)
}

// deploymentYAML has a GPU for each replica, and jobYAML for each pod.
func deploymentYAML(name string, replicas int) string {
	return replicatedYAML("Deployment", "name: "+name, replicas, gpuSpec(1))
}

func jobYAML(metadata, spec string) string {
	return fmt.Sprintf(`---
{apiVersion: batch/v1, kind: Job, metadata: {%s}, spec: {%s, template: {metadata: {labels: {a: b}}, spec: {restartPolicy: Never, %s}}}}
`, metadata, spec, gpuSpec(1))
}

func hpaYAML(name string, least, most int) string {
	return fmt.Sprintf(`---
{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: %[1]s},
 spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: %[1]s}, minReplicas: %d, maxReplicas: %d}}
`, name, least, most)
}

func scaledObjectYAML(name, counts string) string {
	return fmt.Sprintf("---\n{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {name: %[1]s}, spec: {scaleTargetRef: {name: %[1]s}, %s}}\n", name, counts)
}

func controlledBy(apiVersion, kind, name string) string {
	return fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: u, controller: true}]", apiVersion, kind, name)
}

func withStatus(object, status string) string {
	return strings.TrimSuffix(object, "}\n") + ", status: {" + status + "}}\n"
}

func consuming(workload, request string) string {
	return strings.Replace(workload, "template: {metadata: {", "template: {metadata: {annotations: {autoscaling.x-k8s.io/consume-provisioning-request: "+request+"}, ", 1)
}

var eightGPUs = budgetYAML("a", "limits: {nvidia.com/gpu: 8}")

// adds is the whole story of an input that nothing objects to.
func adds(gpus int) []string { return []string{fmt.Sprintf("a: 0 to %d of 8, 0 refused", gpus)} }

func TestWorkloadsAreSummed(t *testing.T) {
	web := deploymentYAML("web", 5)
	runBudgetCases(t, map[string]budgetCase{
		"all that fits": {eightGPUs, web + jobYAML("name: job", "parallelism: 2") + podYAML("name: pod", gpuSpec(1)), adds(8)},
		"a plain pod is refused": {eightGPUs, podYAML("name: first", gpuSpec(6)) + podYAML("name: second", gpuSpec(3)), []string{
			"second: Deny by a: would take a to 9 of 8 nvidia.com/gpu; 2 are free, with 6 used and 3 asked for; in this namespace Pod first holds 6",
			"a: 0 to 6 of 8, 3 refused",
		}},
		"a pod behind a gate": {eightGPUs, podYAML("name: queued", "schedulingGates: [{name: example.com/queue}], "+gpuSpec(9)), adds(0)},
		"long-running workloads that cannot all fit": {eightGPUs, web + replicatedYAML("StatefulSet", "name: db", 2, gpuSpec(2)) + deploymentYAML("small", 3), []string{
			"db: Deny by a: would take a to 9 of 8 nvidia.com/gpu; 3 are free, with 5 used and 4 asked for; in this namespace Deployment web holds 5; " +
				"the input keeps 9 running, so lower some replicas or requests",
			"a: 0 to 8 of 8, 4 refused",
		}},
		"a Job waits, wherever it is in the input": {eightGPUs, jobYAML("name: job", "parallelism: 4") + web, []string{
			"job: Warn by a: some pods will wait for room: it would take a to 9 of 8 nvidia.com/gpu; 3 are free, with 5 used and 4 asked for; in this namespace Deployment web holds 5",
			"a: 0 to 9 of 8, 0 refused",
		}},
		"a large Job runs in waves": {eightGPUs, jobYAML("name: job", "parallelism: 12"), []string{
			"job: Warn by a: needs 12 nvidia.com/gpu, more than the whole of budget a (8); its pods will run in waves", "a: 0 to 12 of 8, 0 refused",
		}},
		"no pod can start": {eightGPUs, strings.Replace(jobYAML("name: job", "suspend: true"), "gpu: 1", "gpu: 9", 1), []string{
			"job: Deny by a: each pod needs 9 nvidia.com/gpu, more than the whole of budget a (8), so none can start", "a: 0 to 0 of 8, 0 refused",
		}},
		"beside what runs now it only waits": {eightGPUs + podYAML("name: running", gpuSpec(4)), web, []string{
			"web: Warn by a: some pods will wait for room: it would take a to 9 of 8 nvidia.com/gpu; 4 are free, with 4 used and 5 asked for; in this namespace Pod running holds 4",
			"a: 4 to 9 of 8, 0 refused",
		}},
		"the same workload twice":       {eightGPUs, web + web + replicatedYAML("Deployment", "name: web, annotations: {helm.sh/hook: pre-install}", 6, gpuSpec(1)) + deploymentYAML("other", 2), adds(8)},
		"one name in two kinds":         {eightGPUs, web + jobYAML("name: web", "parallelism: 2"), adds(7)},
		"each generateName is new":      {eightGPUs, strings.Repeat(jobYAML("generateName: job-", "parallelism: 2"), 2), adds(4)},
		"no replicas":                   {eightGPUs, replicatedYAML("Deployment", "name: idle, namespace: unknown", 0, gpuSpec(9)) + web, adds(5)},
		"a suspended Job":               {eightGPUs, web + jobYAML("name: job", "suspend: true, parallelism: 8"), adds(5)},
		"an exempt namespace":           {strings.Replace(eightGPUs, "matchLabels: {team: a}", "", 1), replicatedYAML("Deployment", "name: a, namespace: kube-system", 9, gpuSpec(1)), adds(0)},
		"what no budget limits":         {eightGPUs, replicatedYAML("Deployment", "name: a, namespace: unknown", 9, asking("cpu: 1")), adds(0)},
		"a request covers its workload": {eightGPUs, consuming(web, "r") + gpuRequestYAML("name: r", 6) + deploymentYAML("other", 2), adds(8)},
		"workloads outgrow a request":   {eightGPUs, consuming(web, "r") + consuming(jobYAML("name: job", "parallelism: 2"), "r") + gpuRequestYAML("name: r", 6), adds(7)},
		"what is denied takes no room": {eightGPUs, strings.Replace(web, "spec: {", "spec: {replica: 1, ", 1) + deploymentYAML("other", 8), []string{
			`web: Deny by : unknown field; did you mean "replicas"?`, "a: 0 to 8 of 8, 5 refused",
		}},
	})
}

func TestAutoscaledWorkloads(t *testing.T) {
	atMost := func(name string, replicas, total int) string {
		return fmt.Sprintf("%s: Warn by a: at its autoscaler's maximum of %d replicas, it would take a to %d of 8 nvidia.com/gpu; only the pods that fit will start", name, replicas, total)
	}
	web, off := deploymentYAML("web", 1), deploymentYAML("web", 0)
	kedasOwn := strings.Replace(hpaYAML("web", 1, 4), "{name: web}", "{name: keda-hpa-web, "+controlledBy("keda.sh/v1alpha1", "ScaledObject", "web")+"}", 1)
	runBudgetCases(t, map[string]budgetCase{
		"the minimum counts":           {eightGPUs, deploymentYAML("web", 7) + hpaYAML("web", 3, 8), adds(3)},
		"an autoscaler of the context": {eightGPUs + hpaYAML("web", 3, 8), web, adds(3)},
		"the maximum warns, beside all minimums": {eightGPUs, web + hpaYAML("web", 2, 6) + deploymentYAML("later", 3),
			append([]string{atMost("web", 6, 9)}, adds(5)...)},
		"maximums add up": {eightGPUs, web + hpaYAML("web", 1, 5) + deploymentYAML("api", 1) + hpaYAML("api", 1, 5),
			append([]string{atMost("api", 5, 10)}, adds(2)...)},
		"the same one twice": {eightGPUs, strings.Repeat(web+hpaYAML("web", 2, 8), 2), adds(2)},
		"the minimum cannot fit": {eightGPUs, web + hpaYAML("web", 9, 9), []string{
			"web: Deny by a: would take a to 9 of 8 nvidia.com/gpu; 8 are free, with 0 used and 9 asked for; the input keeps 9 running, so lower some replicas or requests",
			"a: 0 to 0 of 8, 9 refused",
		}},
		"the cluster refuses the replicas as written": {eightGPUs, deploymentYAML("web", 9) + hpaYAML("web", 2, 4), []string{
			"web: Deny by a: needs 9 nvidia.com/gpu, more than the whole of budget a (8); lower its replicas or its requests", "a: 0 to 0 of 8, 2 refused",
		}},
		"no replicas turn it off":  {eightGPUs, off + hpaYAML("web", 9, 9), adds(0)},
		"KEDA starts from zero":    {eightGPUs, off + scaledObjectYAML("web", "minReplicaCount: 2, maxReplicaCount: 8"), adds(2)},
		"KEDA's defaults":          {eightGPUs, web + scaledObjectYAML("web", "triggers: []"), append([]string{atMost("web", 100, 100)}, adds(0)...)},
		"KEDA with its own helper": {eightGPUs, web + scaledObjectYAML("web", "maxReplicaCount: 4") + kedasOwn, adds(0)},
	})
}

func TestAnExportCountsOnce(t *testing.T) {
	podsOf := func(count int, apiVersion, kind, name string) (pods string) {
		for i := range count {
			pods += podYAML(fmt.Sprintf("name: %s-%d, labels: {pod-template-hash: abc}, %s", name, i, controlledBy(apiVersion, kind, name)), gpuSpec(1))
		}
		return pods
	}
	webPods := func(count int) string { return podsOf(count, "apps/v1", "ReplicaSet", "web-abc") }
	replicaSet := replicatedYAML("ReplicaSet", "name: web-abc, "+controlledBy("apps/v1", "Deployment", "web"), 5, gpuSpec(1))
	web := deploymentYAML("web", 5)
	daemonSet := strings.Replace(replicatedYAML("DaemonSet", "name: agent", 1, gpuSpec(1)), "replicas: 1, ", "", 1)
	const complete = "conditions: [{type: Complete, status: 'True'}]"
	cronJob := "---\n{apiVersion: batch/v1, kind: CronJob, metadata: {name: nightly}, spec: {schedule: '@daily', jobTemplate: {spec: {template: {spec: {restartPolicy: Never, " + gpuSpec(1) + "}}}}}}\n"
	runBudgetCases(t, map[string]budgetCase{
		"a Deployment, its ReplicaSet and its pods": {eightGPUs, webPods(5) + web + replicaSet, adds(5)},
		"some pods are yet to come":                 {eightGPUs, webPods(2) + web + replicaSet, adds(5)},
		"without the ReplicaSet":                    {eightGPUs, webPods(5) + web, adds(5)},
		"without the Deployment":                    {eightGPUs, webPods(3) + replicaSet, adds(3)},
		"more pods than the minimum":                {eightGPUs, webPods(5) + web + replicaSet + hpaYAML("web", 2, 8), adds(5)},
		"a DaemonSet on three nodes":                {eightGPUs, podsOf(3, "apps/v1", "DaemonSet", "agent") + daemonSet, adds(3)},
		"the pods are context":                      {eightGPUs + webPods(5) + replicaSet + web, deploymentYAML("web", 6), []string{"a: 5 to 6 of 8, 0 refused"}},
		"a CronJob's history": {eightGPUs, cronJob + withStatus(jobYAML("name: nightly-1, "+controlledBy("batch/v1", "CronJob", "nightly"), "parallelism: 1"), complete) +
			withStatus(podsOf(1, "batch/v1", "Job", "nightly-1"), "phase: Succeeded"), adds(1)},
		"a finished Job": {eightGPUs, withStatus(jobYAML("name: job", "parallelism: 8"), complete) + withStatus(podsOf(1, "batch/v1", "Job", "job"), "phase: Failed"), adds(0)},
		"a finished pod of nobody's would run again": {eightGPUs, withStatus(podYAML("name: pod", gpuSpec(2)), "phase: Succeeded"), adds(2)},
		"controllers in a cycle":                     {eightGPUs, replicatedYAML("Deployment", "name: web, "+controlledBy("apps/v1", "ReplicaSet", "web-abc"), 1, gpuSpec(1)) + replicaSet + webPods(2), adds(2)},
		"what runs keeps its room": {eightGPUs, deploymentYAML("new", 4) + webPods(5) + web, []string{
			"new: Deny by a: would take a to 9 of 8 nvidia.com/gpu; 3 are free, with 5 used and 4 asked for; the input keeps 9 running, so lower some replicas or requests",
			"a: 0 to 5 of 8, 4 refused",
		}},
		"a refused pod is refused once": {eightGPUs, webPods(9) + deploymentYAML("web", 9), []string{
			"web-abc-8: Deny by a: would take a to 9 of 8 nvidia.com/gpu; 0 are free, with 8 used and 1 asked for",
			"web: Deny by a: needs 9 nvidia.com/gpu, more than the whole of budget a (8); lower its replicas or its requests",
			"a: 0 to 8 of 8, 1 refused",
		}},
	})
}
