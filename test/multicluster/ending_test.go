package multicluster

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// These are what a kubelet would write.
const (
	running   = `{phase: Running, conditions: [{type: Ready, status: "True"}]}`
	succeeded = "{phase: Succeeded}"
	failed    = "{phase: Failed}"
)

// gpuJob has pods of eight GPUs, in the tenant's class. more is added to its spec.
func (tn *tenant) gpuJob(name string, pods int, more string) string {
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s}, spec: {parallelism: %d, completions: %[2]d, backoffLimit: 0, %s
  template: {metadata: {labels: {usher.dev/gpu-class: %s}}, spec: {restartPolicy: Never,
    containers: [{name: main, image: example.com/train:1, resources: {limits: {nvidia.com/gpu: 8}}}]}}}}`, name, pods, more, tn.name)
}

// addClass gives the hub a GPUClass with the tenant's name. Its taint keeps other tests' pods off its nodes.
func (tn *tenant) addClass() {
	tn.Helper()
	hub.Create(tn, "", fmt.Sprintf(`{apiVersion: usher.dev/v1alpha1, kind: GPUClass, metadata: {name: %[1]s},
  spec: {resourceName: nvidia.com/gpu, nodeSelector: {model: %[1]s}, tolerations: [{key: tenant, value: %[1]s}]}}`, tn.name))
}

// addNodes gives a member nodes of eight GPUs, which only the tenant's pods tolerate.
func (tn *tenant) addNodes(member *harness.Cluster, model string, count int) {
	tn.Helper()
	for i := range count {
		must(tn, member.AddNode(tn.Context(), fmt.Sprintf("%s-%.7s-%d", tn.name, model, i),
			corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("8"), corev1.ResourcePods: resource.MustParse("10")},
			map[string]string{"model": model}, corev1.Taint{Key: "tenant", Value: tn.name, Effect: corev1.TaintEffectNoSchedule}))
	}
}

// podsOf waits until a Job has so many pods, of which each is accepted.
func (tn *tenant) podsOf(job string, count int, accept func(*corev1.Pod) bool) []corev1.Pod {
	tn.Helper()
	var list corev1.PodList
	controlplane.Eventually(tn, func() error {
		must(tn, tn.member.Client.List(tn.Context(), &list, client.InNamespace(tn.name), client.MatchingLabels{"job-name": job}))
		for i := range list.Items {
			if !accept(&list.Items[i]) {
				return fmt.Errorf("a pod of %s is on %q, with %+v", job, list.Items[i].Spec.NodeName, list.Items[i].Status)
			}
		}
		if len(list.Items) != count {
			return fmt.Errorf("the Job %s has %d pods, want %d", job, len(list.Items), count)
		}
		return nil
	})
	return list.Items
}

func (tn *tenant) onItsClass(p *corev1.Pod) bool {
	return strings.HasPrefix(p.Spec.NodeName, tn.name+"-"+tn.name[:7])
}

func (tn *tenant) setPods(job string, count int, status string) {
	tn.Helper()
	for _, p := range tn.podsOf(job, count, func(*corev1.Pod) bool { return true }) {
		must(tn, tn.member.Client.Status().Patch(tn.Context(), &p, tn.mergePatch("{status: "+status+"}")))
	}
}

func (tn *tenant) awaitAbsent(document string) {
	tn.Helper()
	tn.awaitData(document, "absent")
}

// nudge waits for a whole pass of a Work, by adding a manifest to it.
func (tn *tenant) nudge(w *v1alpha1.Work, want string) {
	tn.Helper()
	must(tn, tn.refresh(w))
	tn.edit(w, func(spec *v1alpha1.WorkSpec) {
		spec.Manifests = append(spec.Manifests, tn.manifests(configMap("nudge-"+w.Name, ""))...)
	})
	tn.await(w, want+" Applied/Healthy")
}

func TestAGPUJobIsChargedLandsOnItsClassAndRunsOnce(t *testing.T) {
	tn := newTenant(t, east)
	tn.addClass()
	tn.addNodes(east, "another", 2)
	hub.Run(t, fmt.Sprintf(`{apiVersion: usher.dev/v1alpha1, kind: Budget, metadata: {name: %[1]s}, spec: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
  limits: {nvidia.com/gpu: 16}, hours: {limits: {gpuclass.usher.dev/%[1]s: 1000}}}}`, tn.name), "apply", "-f", "-")
	hub.Run(t, "", "wait", "--for=condition=Ready", "--timeout=1m", "budget/"+tn.name)
	first, second := tn.gpuJob("first", 2, "ttlSecondsAfterFinished: 0,"), tn.gpuJob("second", 1, "")
	w := tn.work("first")
	tn.apply("first", first)
	harness.Contains(t, hub.Refused(t, tn.file("second", second), "apply", "-f", "-"), "spec.manifests: would take "+tn.name+" to 24 of 16 nvidia.com/gpu", "Work first holds 16")
	harness.Contains(t, tn.apply("first", first), "unchanged")

	// The other model has room, and the pods wait for their own.
	tn.podsOf("first", 2, func(p *corev1.Pod) bool { return len(p.Status.Conditions) > 0 && p.Spec.NodeName == "" })
	tn.await(w, "Progressing: Applied/Progressing", "0 of 2 pods run")
	tn.addNodes(east, tn.name, 2)
	tn.podsOf("first", 2, tn.onItsClass)
	tn.setPods("first", 2, running)
	tn.await(w, "Progressing: Applied/Progressing", `"message":"2 of 2 pods run"`)
	controlplane.Eventually(t, func() error {
		var b v1alpha1.Budget
		if must(t, hub.Client.Get(t.Context(), client.ObjectKey{Name: tn.name}, &b)); b.Status.Hours == nil || new(b.Status.Hours.Used[corev1.ResourceName("gpuclass.usher.dev/"+tn.name)]).IsZero() {
			return fmt.Errorf("no hours are spent: %+v", b.Status.Hours)
		}
		return nil
	})

	// Usher hears nothing until the Job has finished and been collected.
	tn.takeWrites()
	release := tn.api.HoldWatches(t, "jobs")
	tn.setPods("first", 2, succeeded)
	tn.awaitAbsent(first)
	release()
	tn.await(w, "Succeeded: Applied/Succeeded", `"succeeded":2`)
	hub.Run(t, "", "wait", "-n", tn.name, "--for", "condition=Finished", "work/first")
	tn.awaitUsed(0)
	tn.nudge(w, "Succeeded: Applied/Succeeded")
	tn.expectWrites("PATCH nudge-first")

	next := tn.create("second", second)
	tn.setPods("second", 1, failed)
	tn.await(next, "Failed: Applied/Failed", "BackoffLimitExceeded")
	tn.awaitUsed(0)
	tn.edit(next, func(spec *v1alpha1.WorkSpec) { spec.TTLSecondsAfterFinished = new(int32(1)) })
	tn.awaitGone(next)
	tn.expectData(second, "absent")
}

func TestAJobIsMadeAgainOnlyIfItWasSeenUnfinished(t *testing.T) {
	tn := newTenant(t, west)
	w := tn.create("interrupted", job)
	tn.await(w, "Progressing: Applied/Progressing", "0 of 1 pods run")
	before := w.Status.Inventory[0].UID
	remove := func() {
		must(t, west.Client.Delete(t.Context(), tn.object(job), client.PropagationPolicy(metav1.DeletePropagationBackground)))
	}
	remove()
	controlplane.Eventually(t, func() error {
		if must(t, tn.refresh(w)); w.Status.Inventory[0].UID == before || w.Status.Inventory[0].UID == "" {
			return fmt.Errorf("the Job was not made again: %s", tn.statusText(w))
		}
		return nil
	})

	// New credentials start new watches, which never see the Job.
	tn.api.Intercept(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Path == "/version" && harness.Caller(r) == "later" && tn.find(job) != nil {
			remove()
		}
		next.ServeHTTP(w, r)
	})
	release := tn.api.HoldWatchesOf(t, tn.name, "jobs")
	defer release()
	file := t.TempDir() + "/kubeconfig"
	must(t, tn.api.WriteKubeconfig(file, "later"))
	must(t, hub.Client.Update(t.Context(), tn.secret(read(t, file))))
	tn.await(w, "HealthUnknown: Applied/Unknown", "before Usher saw how it ended", `"type":"Finished"`)
	tn.nudge(w, "HealthUnknown: Applied/Unknown")
	tn.expectData(job, "absent")
}

func TestARestoredWorkRunsNoJobAgain(t *testing.T) {
	tn := newTenant(t, east)
	once := strings.Replace(job, "spec: {", "spec: {ttlSecondsAfterFinished: 0, ", 1)
	w := tn.create("done", once)
	backUp := func(having string) *v1alpha1.Work {
		controlplane.Eventually(t, func() error {
			if must(t, tn.refresh(w)); !strings.Contains(w.Annotations[v1alpha1.AnnotationOrigin], having) {
				return fmt.Errorf("a backup would have %s", w.Annotations)
			}
			return nil
		})
		return &v1alpha1.Work{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: w.Name, Annotations: w.Annotations}, Spec: w.Spec}
	}
	whileRunning := backUp("started")
	tn.setPods("train", 1, succeeded)
	tn.awaitAbsent(once)
	// This Usher has seen the Job go, so it can tell how even the earlier backup's ended.
	for _, restored := range []*v1alpha1.Work{backUp("Succeeded"), whileRunning} {
		tn.delete(w)
		tn.awaitGone(w)
		tn.takeWrites()
		must(t, hub.Client.Create(t.Context(), restored))
		tn.await(restored, "Succeeded: Applied/Succeeded", `"type":"Finished"`)
		tn.expectWrites()
	}
}

func TestAnExpiredBookingHoldsNothing(t *testing.T) {
	tn := newTenant(t, west)
	tn.limitGPUs(16)
	booked := gpuRequest("booked", 2, "worker")
	w := tn.create("booked", gpuTemplate("worker", 8), booked)
	tn.await(w, "Progressing: Applied/Healthy Applied/Progressing", "waits for a provisioner")
	tn.awaitUsed(16)
	const rest = `status: "True", reason: Because, message: m, lastTransitionTime: "2026-01-01T00:00:00Z"`
	tn.setStatus(booked, "{conditions: [{type: Provisioned, "+rest+"}, {type: BookingExpired, "+rest+"}]}")
	tn.await(w, "Expired: Applied/Healthy Applied/Expired")
	tn.awaitUsed(0)
	must(t, west.Client.Delete(t.Context(), tn.object(booked)))
	tn.nudge(w, "Expired: Applied/Healthy Applied/Expired")
	tn.expectData(booked, "absent")
}

func TestWhatAControllerOwnsIsNotDrift(t *testing.T) {
	tn := newTenant(t, east)
	must(t, east.Client.Create(t.Context(), &rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{Name: tn.name + "-part", Labels: map[string]string{"part-of": tn.name}},
		Rules:      []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"get"}}},
	}))
	role := fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %[1]s},
  aggregationRule: {clusterRoleSelectors: [{matchLabels: {part-of: %[1]s}}]}, rules: []}`, tn.name)
	deployment := func(image string) string {
		return `{apiVersion: apps/v1, kind: Deployment, metadata: {name: api}, spec: {replicas: 1, selector: {matchLabels: {app: api}},
  template: {metadata: {labels: {app: api}}, spec: {containers: [{name: main, image: ` + image + `}]}}}}`
	}
	const autoscaler = `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: api},
  spec: {minReplicas: 3, maxReplicas: 5, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: api}}}`
	w := tn.create("controlled", role, deployment("one"), autoscaler)
	want := func() error {
		replicas, _, _ := unstructured.NestedInt64(tn.find(deployment("")).Object, "spec", "replicas")
		if rules, _, _ := unstructured.NestedSlice(tn.find(role).Object, "rules"); len(rules) != 1 || replicas != 3 {
			return fmt.Errorf("the member has %d rules and %d replicas", len(rules), replicas)
		}
		return nil
	}
	const applied = "Progressing: Applied/Healthy Applied/Progressing Applied/Healthy"
	tn.await(w, applied, `"replicas":3`)
	controlplane.Eventually(t, want)
	tn.relist(w, role, deployment("two"), autoscaler)
	tn.await(w, applied)
	must(t, want())
	harness.Lacks(t, tn.events(), v1alpha1.ReasonRepaired, v1alpha1.ReasonDrifted)

	// The autoscaler's share lasts as long as it does, and the replicas come back when it leaves.
	rolledOut := func() int64 {
		return w.Status.Inventory[slices.IndexFunc(w.Status.Inventory, func(e v1alpha1.InventoryEntry) bool { return e.Kind == "Deployment" })].RolledOutGeneration
	}
	tn.edit(w, func(spec *v1alpha1.WorkSpec) {
		spec.Suspend, spec.Manifests = true, tn.manifests(role, deployment("two"))
	})
	tn.await(w, "Suspended: Applied/Healthy Suspended/Progressing")
	if rolledOut() == w.Generation {
		t.Error("the share is back, and the member still has the autoscaler")
	}
	tn.edit(w, func(spec *v1alpha1.WorkSpec) { spec.Suspend = false })
	tn.await(w, "Progressing: Applied/Healthy Applied/Progressing")
	if replicas, _, _ := unstructured.NestedInt64(tn.find(deployment("")).Object, "spec", "replicas"); replicas != 1 {
		t.Errorf("the member has %d replicas", replicas)
	}
}
