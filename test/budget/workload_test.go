package budget

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

func podsOf(app string, spec corev1.PodSpec) (*metav1.LabelSelector, corev1.PodTemplateSpec) {
	labels := map[string]string{"app": app}
	return &metav1.LabelSelector{MatchLabels: labels}, corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: spec}
}

func deployment(name string, replicas int32, spec corev1.PodSpec) *appsv1.Deployment {
	selector, pods := podsOf(name, spec)
	return &appsv1.Deployment{ObjectMeta: named(name), Spec: appsv1.DeploymentSpec{Replicas: &replicas, Selector: selector, Template: pods}}
}

func statefulSet(name string, replicas int32, spec corev1.PodSpec) *appsv1.StatefulSet {
	selector, pods := podsOf(name, spec)
	return &appsv1.StatefulSet{ObjectMeta: named(name), Spec: appsv1.StatefulSetSpec{
		Replicas: &replicas, Selector: selector, Template: pods, PodManagementPolicy: appsv1.ParallelPodManagement,
	}}
}

func batchJob(name string, parallelism int32, spec corev1.PodSpec) *batchv1.Job {
	spec.RestartPolicy = corev1.RestartPolicyNever
	return &batchv1.Job{ObjectMeta: named(name), Spec: batchv1.JobSpec{
		Parallelism: &parallelism, Completions: &parallelism, Template: corev1.PodTemplateSpec{Spec: spec},
	}}
}

func TestNoKindBindsMoreThanTheLimit(t *testing.T) {
	t.Parallel()
	tm, b := alone(t, sharedFleet(t), 16)
	tm.addNode("large", gpus(128), nil)
	pods, spec := tm.neverAbove(16), tm.scheduled(podSpec(8))
	plain, other := podOf("plain", spec), podOf("other", spec)
	tm.create(plain, other)
	tm.refused(tm.try(podOf("third", spec)), "24 of 16")

	tm.run(batchJob("job", 6, spec), deployment("web", 2, spec), statefulSet("db", 2, spec))
	for _, kind := range []string{"Job", "ReplicaSet", "StatefulSet"} {
		tm.awaitFailedCreates(kind, 1, "would take "+b.name+" to 24 of 16 nvidia.com/gpu")
	}
	pods.await(16, isBound)

	// The three controllers race for what comes free.
	tm.finish(plain)
	tm.delete(other)
	pods.await(16, func(pod *corev1.Pod) bool { return isBound(pod) && len(pod.OwnerReferences) > 0 })
	b.await("say that it is full", func(b *v1alpha1.Budget) bool { return b.Status.Summary == "nvidia.com/gpu 16/16" })
}

func TestLargeJobRunsInWavesWhateverItsRequest(t *testing.T) {
	t.Parallel()
	tm, b := alone(t, sharedFleet(t), 16)
	tm.addNode("large", gpus(128), nil)
	pods, job := tm.neverAbove(16), batchJob("train", 6, tm.scheduled(podSpec(8)))
	job.Spec.Template.Annotations = map[string]string{consume: "small"}
	tm.run(request("small", 1), job)
	harness.Contains(t, tm.warnings.take(), "needs 48 nvidia.com/gpu, more than the whole of budget "+b.name+" (16)", "waves")
	tm.awaitFailedCreates("Job", 1, "24 of 16")

	done := map[string]bool{}
	for range 3 {
		for _, pod := range pods.await(16, func(pod *corev1.Pod) bool { return isBound(pod) && !done[pod.Name] }) {
			done[pod.Name] = true
			tm.finish(pod)
		}
	}
	tm.awaitObject(job, "complete", func() bool { return job.Status.CompletionTime != nil })
	b.settlesAt(1)
}

func TestAnswerComesAtApply(t *testing.T) {
	t.Parallel()
	tm, b := alone(t, sharedFleet(t), 16)
	web, whole := deployment("web", 2, podSpec(4)), "more than the whole of budget "+b.name+" (16)"
	if tm.run(web, gpuPod("notebook", 2)); tm.warnings.take() != "" {
		t.Error("what fits got a warning")
	}
	b.settlesAt(10)

	tm.refused(tm.try(batchJob("job", 1, podSpec(17))), "spec.template: each pod needs 17 nvidia.com/gpu, "+whole)
	tm.refused(tm.try(deployment("large", 3, podSpec(8))), "needs 24 nvidia.com/gpu, "+whole)
	tm.refused(tm.try(statefulSet("large", 3, podSpec(8))), "needs 24 nvidia.com/gpu, "+whole)
	tm.refused(tm.patch(web, `{"spec": {"replicas": 5}}`), "needs 20 nvidia.com/gpu, "+whole)

	const holders = "Deployment web holds 8, Pod notebook holds 2"
	scale := func(replicas int, options ...client.SubResourcePatchOption) {
		t.Helper()
		patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec": {"replicas": %d}}`, replicas))
		tm.must(tm.client.SubResource("scale").Patch(t.Context(), web, patch, append(options, client.WithSubResourceBody(&autoscalingv1.Scale{}))...))
	}
	tm.must(tm.try(statefulSet("later", 1, podSpec(8)), client.DryRunAll))
	harness.Contains(t, tm.warnings.take(), "will wait for room", "18 of 16", "6 are free", holders)
	tm.must(tm.try(batchJob("waves", 6, podSpec(4)), client.DryRunAll))
	harness.Contains(t, tm.warnings.take(), "needs 24 nvidia.com/gpu, "+whole, "waves", "6 are free", holders)
	scale(4, client.DryRunAll)
	harness.Contains(t, tm.warnings.take(), "will wait for room", "18 of 16", holders)
	scale(9)
	harness.Contains(t, tm.warnings.take(), "needs 36 nvidia.com/gpu, "+whole, "only the pods that fit will start", holders)
	tm.awaitFailedCreates("ReplicaSet", 1, "18 of 16")
	b.settlesAt(14)

	// What an autoscaler took above the limit can still be edited.
	tm.must(tm.patch(web, `{"spec": {"replicas": 8}}`))
}

func TestRollingUpdateAtTheLimit(t *testing.T) {
	t.Parallel()
	tm, b := alone(t, sharedFleet(t), 16)
	tm.addNode("large", gpus(128), nil)
	tm.runKubelet()
	pods, web := tm.neverAbove(16), deployment("web", 2, tm.scheduled(podSpec(8)))
	tm.run(web)
	tm.awaitObject(web, "be available", func() bool { return web.Status.AvailableReplicas == 2 })
	b.settlesAt(16)

	tm.must(tm.patch(web, `{"spec": {"template": {"metadata": {"labels": {"version": "new"}}}}}`))
	harness.Contains(t, tm.warnings.take(), "the rolling update cannot start", "0 of 16 free", "maxUnavailable to 1")
	tm.awaitObject(web, "say why it is stuck", func() bool {
		return slices.ContainsFunc(web.Status.Conditions, func(c appsv1.DeploymentCondition) bool {
			return c.Type == appsv1.DeploymentReplicaFailure && strings.Contains(c.Message, "24 of 16")
		})
	})

	tm.must(tm.patch(web, `{"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}}`))
	pods.await(16, func(pod *corev1.Pod) bool {
		return pod.Labels["version"] == "new" && pod.Status.Phase == corev1.PodRunning
	})
	b.settlesAt(16)
}

func TestRetriesThatAQuotaRefusesHoldOneShare(t *testing.T) {
	t.Parallel()
	tm, _ := alone(t, sharedFleet(t), 16)
	quota := &corev1.ResourceQuota{ObjectMeta: named("no-pods"), Spec: corev1.ResourceQuotaSpec{Hard: amount(corev1.ResourcePods, 0)}}
	tm.create(quota)
	controlplane.Eventually(t, func() error {
		if err := tm.try(podOf("probe", specWith(nil)), client.DryRunAll); err == nil || !strings.Contains(err.Error(), "exceeded quota") {
			return errors.Join(errors.New("the quota does not refuse yet"), err)
		}
		return nil
	})

	pods := tm.neverAbove(16)
	tm.run(deployment("web", 1, podSpec(8)))
	harness.Lacks(t, tm.awaitFailedCreates("ReplicaSet", 4, "exceeded quota"), "would take")
	tm.create(request("rest", 8))
	tm.delete(quota)
	pods.await(8, anyPod)
}

func TestFinishedOwnerGivesBackItsReservation(t *testing.T) {
	t.Parallel()
	f := sharedFleet(t)
	tm, b := budgeted(t, f, 32)
	node := tm.addNode("large", gpus(32), nil)
	pods, shape := tm.neverAbove(32), template("worker", 0)
	shape.Template.Spec = tm.scheduled(podSpec(8))
	job := batchJob("train", 2, shape.Template.Spec)
	job.Spec.Suspend, job.Spec.Template.Annotations = new(true), map[string]string{consume: "train"}
	tm.run(shape, job)
	reserved := requestFor("train", shape.Name, 4)
	reserved.Spec.ProvisioningClassName = v1alpha1.ReserveClass
	reserved.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: job.Name, UID: job.UID}}
	tm.create(reserved)
	awaitPlaceholders := func(want int) {
		t.Helper()
		controlplane.Eventually(t, func() error {
			var list corev1.PodList
			tm.must(f.Client.List(t.Context(), &list, client.InNamespace(reservations), client.MatchingFields{"spec.nodeName": node}))
			if len(list.Items) != want {
				return fmt.Errorf("the node has %d placeholders, want %d", len(list.Items), want)
			}
			return nil
		})
	}
	tm.awaitObject(reserved, "be provisioned", func() bool { return meta.IsStatusConditionTrue(reserved.Status.Conditions, provreqv1.Provisioned) })
	awaitPlaceholders(4)

	// Placeholders are not charged, even where the budget selects their namespace.
	teamIn(t, f, reservations, f.Config).label(b.name, "yes")
	tm.must(tm.patch(job, `{"spec": {"suspend": false}}`))
	workers := pods.await(16, isBound)
	awaitPlaceholders(2)
	b.settlesAt(32)

	tm.finish(workers...)
	b.settlesAt(0)
	awaitPlaceholders(0)
	tm.must(tm.client.Get(t.Context(), client.ObjectKeyFromObject(reserved), reserved))
	if c := meta.FindStatusCondition(reserved.Status.Conditions, provreqv1.BookingExpired); c == nil || c.Reason != v1alpha1.ReasonOwnerFinished {
		t.Errorf("the request has %+v", reserved.Status.Conditions)
	}
}
