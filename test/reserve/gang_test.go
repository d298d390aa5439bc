package reserve

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// pool is a namespace with nodes of its own, each of which fits one worker.
type pool struct {
	controlplane.Tester
	cluster *harness.Cluster
	name    string
}

func newPool(t *testing.T, c *harness.Cluster, nodes int) pool {
	t.Parallel()
	p := pool{c.Tester(t), c, c.NewNamespace(t)}
	for i := range nodes {
		p.addNode(i)
	}
	return p
}

func (p pool) addNode(i int) {
	p.Must(p.cluster.AddNode(p.Context(), fmt.Sprint(p.name, "-", i), gpuNode, map[string]string{"pool": p.name}))
}

func (p pool) podSpec(more string) string {
	return fmt.Sprintf("{nodeSelector: {pool: %s}, terminationGracePeriodSeconds: 0, containers: [{name: a, image: a, resources: {limits: {nvidia.com/gpu: '8'}}}], %s}", p.name, more)
}

func (p pool) job(name string, pods int) string {
	return fmt.Sprintf(`apiVersion: batch/v1
kind: Job
metadata: {name: %s, labels: {usher.dev/gang: "true"}}
spec: {parallelism: %d, completions: %[2]d, template: {metadata: {labels: {app: %[1]s}}, spec: %[3]s}}`, name, pods, p.podSpec("restartPolicy: Never"))
}

func (p pool) kubectl(stdin string, args ...string) string {
	p.Helper()
	return p.cluster.Run(p.T, stdin, append([]string{"-n", p.name}, args...)...)
}

func (p pool) apply(document string) string {
	p.Helper()
	return p.kubectl(document, "apply", "-f", "-")
}

func (p pool) setBudget(gpus int) {
	p.apply(fmt.Sprintf(`apiVersion: usher.dev/v1alpha1
kind: Budget
metadata: {name: %s}
spec: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}, limits: {nvidia.com/gpu: %d}}`, p.name, gpus))
	p.kubectl("", "wait", "budget/"+p.name, "--for=condition=Ready", "--timeout=1m")
}

// await returns the pods of an app that have not ended, once so many of them are bound and so many gated.
func (p pool) await(app string, bound, gated int) (pods []corev1.Pod) {
	p.Helper()
	controlplane.Eventually(p.T, func() error {
		var got [2]int
		pods = slices.DeleteFunc(podsIn(p.T, p.cluster.Client, p.name), func(pod corev1.Pod) bool {
			return pod.Labels["app"] != app || pod.Status.Phase != corev1.PodPending && pod.Status.Phase != corev1.PodRunning
		})
		for _, pod := range pods {
			if pod.Spec.NodeName != "" {
				got[0]++
			} else if len(pod.Spec.SchedulingGates) > 0 {
				got[1]++
			}
		}
		if got != [2]int{bound, gated} || len(pods) != bound+gated {
			return fmt.Errorf("%s has %d pods, of which %v are bound and gated; want %d and %d\n%s", app, len(pods), got, bound, gated, strings.Join(p.events(), "\n"))
		}
		return nil
	})
	return pods
}

func (p pool) events() (lines []string) {
	var list eventsv1.EventList
	p.Must(p.cluster.Client.List(p.Context(), &list, client.InNamespace(p.name)))
	for _, e := range list.Items {
		lines = append(lines, fmt.Sprintf("%s %s: %s: %s", e.Regarding.Kind, e.Regarding.Name, e.Reason, e.Note))
	}
	return lines
}

func (p pool) awaitEvent(parts ...string) {
	p.Helper()
	controlplane.Eventually(p.T, func() error {
		lines := p.events()
		if !slices.ContainsFunc(lines, func(line string) bool {
			return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
		}) {
			return fmt.Errorf("no Event has %q:\n%s", parts, strings.Join(lines, "\n"))
		}
		return nil
	})
}

// awaitHeld waits for so many requests, each with one template, and so many placeholders.
func (p pool) awaitHeld(requests, held int) {
	p.Helper()
	controlplane.Eventually(p.T, func() error {
		var stored provreqv1.ProvisioningRequestList
		var templates corev1.PodTemplateList
		p.Must(p.cluster.Client.List(p.Context(), &stored, client.InNamespace(p.name)))
		p.Must(p.cluster.Client.List(p.Context(), &templates, client.InNamespace(p.name)))
		own := slices.DeleteFunc(podsIn(p.T, p.cluster.Client, placeholders), func(pod corev1.Pod) bool { return pod.Spec.NodeSelector["pool"] != p.name })
		if len(stored.Items) != requests || len(templates.Items) != requests || len(own) != held {
			return fmt.Errorf("%d requests, %d templates and %d placeholders; want %d, %[4]d and %d", len(stored.Items), len(templates.Items), len(own), requests, held)
		}
		return nil
	})
}

func (p pool) end(phase corev1.PodPhase, pods ...corev1.Pod) {
	for _, pod := range pods {
		p.Patch(&pod, `{"status": {"phase": %q}}`, phase)
	}
}

func TestGangs(t *testing.T) {
	c := harness.NewCluster(t, controlplane.Options{Scheduler: true, ControllerManager: true}, "--usage-interval=1s")
	for name, test := range map[string]struct {
		nodes int
		run   func(pool)
	}{
		"a Job starts whole, keeps a place for a retry, and lets go": {1, jobLifecycle},
		"gangs wait for their budget, oldest first":                  {3, budgetOrder},
		"one that finds no capacity lets go and tries again":         {1, backOff},
		"two gangs do not split a quota":                             {4, sharedQuota},
		"a gang waits for the zone of its volumes, within its quota": {1, zoneAndQuota},
		"a gang waits for another's gate, and holds nothing":         {2, otherGate},
		"a StatefulSet grows whole":                                  {3, statefulSetGrowth},
		"the real pods say what to reserve":                          {2, injectedSidecar},
		"hours are metered, and spending them stops new work":        {3, spendHours},
		"each group of a LeaderWorkerSet is a gang":                  {3, leaderWorkerGroups},
	} {
		t.Run(name, func(t *testing.T) { test.run(newPool(t, c, test.nodes)) })
	}
}

func jobLifecycle(p pool) {
	job := p.job("train", 2)
	p.apply(job)
	p.awaitEvent("Pod train-", "WaitingForCapacity", "1 of 2 pods placed")
	p.await("train", 0, 2)
	p.addNode(1)
	pods := p.await("train", 2, 0)

	p.kubectl(job, "diff", "-f", "-")
	idle := p.job("idle", 0)
	p.kubectl(idle, "apply", "--server-side", "-f", "-")
	p.kubectl(idle, "diff", "--server-side", "-f", "-")

	p.end(corev1.PodFailed, pods[0])
	p.awaitHeld(1, 1)
	p.apply("{apiVersion: v1, kind: Pod, metadata: {name: rival}, spec: " + p.podSpec("") + "}")
	p.await("train", 2, 0)
	p.kubectl("", "delete", "pod", "rival")

	p.kubectl("", "patch", "job", "train", "-p", `{"spec": {"suspend": true}}`)
	p.awaitHeld(0, 0)
	p.await("train", 0, 0)
	p.kubectl("", "patch", "job", "train", "-p", `{"spec": {"suspend": false}}`)
	p.end(corev1.PodSucceeded, p.await("train", 2, 0)...)
	p.awaitHeld(0, 0)
	p.awaitEvent("Job train", "Released", "has finished")
}

func budgetOrder(p pool) {
	p.setBudget(24)
	harness.Contains(p.T, p.cluster.Refused(p.T, p.job("huge", 4), "-n", p.name, "apply", "-f", "-"), "the gang needs 32 nvidia.com/gpu, more than the whole of budget")
	p.apply(p.job("a", 2))
	p.await("a", 2, 0)
	harness.Contains(p.T, p.apply(p.job("b", 3)), "the gang will wait for room")
	p.awaitEvent("Pod b-", "WaitingForBudget", "8 are free, with 16 used and 24 asked for; in this namespace Job a holds 16")
	p.apply(p.job("c", 1))
	p.awaitEvent("Job c", "WaitingForOlderGang", "is behind Job b")
	p.awaitHeld(1, 0)

	p.kubectl("", "delete", "job", "a")
	pods := p.await("b", 3, 0)
	p.await("c", 0, 1)
	p.end(corev1.PodSucceeded, pods...)
	p.await("c", 1, 0)

	// Without its label, a gang that waits is an ordinary Job.
	p.apply(p.job("d", 3))
	p.await("d", 0, 3)
	p.kubectl("", "label", "job", "d", "usher.dev/gang-")
	p.awaitEvent("Job d", "NoGang")
	p.await("d", 2, 1)
	p.awaitHeld(1, 0)
}

func backOff(p pool) {
	p.apply(p.job("train", 2))
	p.awaitEvent("Job train", "BackingOff", "NoCapacity", "Insufficient nvidia.com/gpu")
	p.apply("{apiVersion: v1, kind: Pod, metadata: {name: other, labels: {app: other}}, spec: " + p.podSpec("") + "}")
	p.await("train", 0, 2)
	p.addNode(1)
	p.addNode(2)
	p.await("other", 1, 0)
	p.await("train", 2, 0)
	p.awaitHeld(1, 0)
}

func sharedQuota(p pool) {
	p.apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: gpus}, spec: {hard: {requests.nvidia.com/gpu: 16}}}")
	p.kubectl("", "wait", "quota/gpus", "--for=jsonpath={.status.used}", "--timeout=1m")
	p.apply(p.job("a", 2) + "\n---\n" + p.job("b", 2))
	// They are of one age, so either may go first.
	p.awaitEvent("Job ", "Started")
	first, second := "a", "b"
	if podsIn(p.T, p.cluster.Client, p.name)[0].Labels["app"] == second {
		first, second = second, first
	}
	pods := p.await(first, 2, 0)
	p.awaitEvent("Job "+second, "FailedCreate", "is a gang that has no places yet")
	p.await(second, 0, 0)
	p.end(corev1.PodSucceeded, pods...)
	p.await(second, 2, 0)
}

func otherGate(p pool) {
	p.apply(strings.Replace(p.job("train", 2), "restartPolicy: Never", "restartPolicy: Never, schedulingGates: [{name: example.com/data}]", 1))
	for _, pod := range p.await("train", 0, 2) {
		p.awaitEvent("Pod "+pod.Name, "WaitingForGate", "example.com/data")
		p.awaitHeld(0, 0)
		p.kubectl("", "patch", "pod", pod.Name, "--type=json", "-p", `[{"op": "remove", "path": "/spec/schedulingGates/0"}]`)
	}
	p.await("train", 2, 0)
}

func statefulSetGrowth(p pool) {
	p.apply(`apiVersion: apps/v1
kind: StatefulSet
metadata: {name: serve, labels: {usher.dev/gang: "true"}}
spec: {replicas: 2, selector: {matchLabels: {app: serve}}, template: {metadata: {labels: {app: serve}}, spec: ` + p.podSpec("") + "}}")
	ready := func(pods []corev1.Pod) {
		for _, pod := range pods {
			p.Patch(&pod, `{"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}`)
		}
	}
	first := p.await("serve", 1, 0)
	p.awaitHeld(1, 1)
	ready(first)
	ready(p.await("serve", 2, 0))

	p.kubectl("", "scale", "statefulset", "serve", "--replicas=4")
	p.awaitEvent("StatefulSet serve", "WaitingForCapacity", "1 of 2 pods placed")
	p.await("serve", 2, 1)
	p.addNode(3)
	ready(p.await("serve", 3, 0))
	p.await("serve", 4, 0)
	p.kubectl("", "scale", "statefulset", "serve", "--replicas=0")
	p.awaitHeld(0, 0)
}

func injectedSidecar(p pool) {
	p.cluster.Enforce(p.T, fmt.Sprintf(`apiVersion: usher.dev/v1alpha1
kind: Policy
metadata: {name: %s}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  matchConditions: [{name: of-a-job, expression: "has(object.metadata.finalizers)"}]
  defaults: [{path: "spec.containers[*].resources.requests.cpu", value: "2"}]`, p.name))
	p.apply(p.job("train", 2))
	for _, pod := range p.await("train", 2, 0) {
		if cpu := pod.Spec.Containers[0].Resources.Requests.Cpu(); cpu.Value() != 2 {
			p.Errorf("pod %s asks for %s CPUs, so nothing was added to it", pod.Name, cpu)
		}
		p.awaitEvent("Pod "+pod.Name, "HandedOver")
	}
}

// leaderWorkerGroups stands in for the operator, and makes the StatefulSets that it would.
func leaderWorkerGroups(p pool) {
	p.cluster.Run(p.T, `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: leaderworkersets.leaderworkerset.x-k8s.io}
spec:
  group: leaderworkerset.x-k8s.io
  scope: Namespaced
  names: {kind: LeaderWorkerSet, plural: leaderworkersets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`, "apply", "-f", "-")
	p.cluster.Run(p.T, "", "wait", "crd/leaderworkersets.leaderworkerset.x-k8s.io", "--for=condition=Established")
	p.apply(`apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: {name: llm, labels: {usher.dev/gang: "true"}}
spec: {replicas: 2, leaderWorkerTemplate: {size: 2, workerTemplate: {spec: ` + p.podSpec("") + "}}}")
	get := func(object, path string) string { return p.kubectl("", "get", object, "-o", "jsonpath={"+path+"}") }
	spec := get("leaderworkerset/llm", ".spec.leaderWorkerTemplate.workerTemplate.spec")
	addSet := func(name string, group int, apiVersion, kind, owner string) {
		p.apply(fmt.Sprintf(`apiVersion: apps/v1
kind: StatefulSet
metadata: {name: %s, ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %s, controller: true}]}
spec:
  selector: {matchLabels: {set: %[1]s}}
  template: {metadata: {labels: {set: %[1]s, app: group-%[6]d, leaderworkerset.sigs.k8s.io/group-index: "%[6]d"}}, spec: %s}`,
			name, apiVersion, kind, owner, get(kind+"/"+owner, ".metadata.uid"), group, spec))
	}
	for group := range 2 {
		leader := fmt.Sprint("leader", group)
		addSet(leader, group, "leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "llm")
		p.await(fmt.Sprint("group-", group), 1-group, group)
		addSet(fmt.Sprint("workers", group), group, "v1", "Pod", leader+"-0")
		p.await(fmt.Sprint("group-", group), 2-2*group, 2*group)
	}
	p.awaitEvent("LeaderWorkerSet llm", "WaitingForCapacity", "Group 1 waits")
	p.addNode(3)
	p.await("group-1", 2, 0)
}
