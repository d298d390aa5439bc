package reservation_test

import (
	"fmt"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/test/controlplane"
)

const once = "restartPolicy: Never\n" + wholeNode

// addJob creates a Job, and returns what makes a pod one of its own. No controller acts on it.
func (f *fixture) addJob(name string) (*batchv1.Job, func(*corev1.Pod)) {
	f.Helper()
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: f.name, Name: name}}
	f.parse(once, &job.Spec.Template.Spec)
	f.Create(job)
	return job, func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(job, batchv1.SchemeGroupVersion.WithKind("Job"))}
	}
}

func (f *fixture) awaitHeld(pod *corev1.Pod, kind, reason, part string) {
	f.Helper()
	f.awaitEvent(pod, kind, reason, part)
	if !gated(f.current(pod)) {
		f.Errorf("pod %s was let go", pod.Name)
	}
}

func TestAPodThatRunsToCompletionWaitsForItsRequest(t *testing.T) {
	f := newFixture(t)
	f.start()
	f.addTemplate("worker", wholeNode)
	pod, theirs := f.addPod("worker", once, consuming("train")), f.addPod("theirs", once+nowhere, consuming("foreign"))
	f.awaitHeld(pod, "Warning", "RequestNotFound", `"train" does not exist; create it`)
	f.awaitHeld(theirs, "Warning", "RequestNotFound", `"foreign" does not exist`)
	f.addRequest("foreign", "worker", 1, func(pr *request) { pr.Spec.ProvisioningClassName = provreqv1.ProvisioningClassCheckCapacity })
	f.awaitUngatedWithWarning(theirs, "NoReservation", "is not of class")

	f.addNodes("a", "1")
	tooLarge := f.addRequest("train", "worker", 2)
	f.await(tooLarge, "Provisioned=False Unschedulable", "1 of 2")
	f.awaitHeld(pod, "Normal", "WaitingForRequest", "is not provisioned yet: ")
	f.clock.Step(time.Hour)
	f.awaitHeld(pod, "Warning", "RequestFailed", "has failed; delete it and create it again")

	f.Delete(tooLarge)
	f.addRequest("train", "worker", 1, parameter("ValidUntilSeconds", "7200"))
	f.awaitEvent(pod, "Normal", "HandedOver")
}

func TestPodsOfARequestThatWasProvisionedAreLetGo(t *testing.T) {
	f := newFixture(t)
	stop := f.start()
	f.addNodes("a", "1")
	f.addTemplate("worker", wholeNode)
	old, ofOldJob := f.addJob("old")
	pr := f.addRequest("train", "worker", 1)
	f.await(pr, "Provisioned=True")
	stop()

	before := f.addPod("before", once+nowhere, consuming("train"))
	f.Delete(pr)
	f.clock.SetTime(time.Now())
	stop = f.start()
	f.awaitUngatedWithWarning(before, "NoReservation", "does not exist")
	f.awaitPods(pr, 0)
	stop()

	// The API server dates objects by its own clock, in whole seconds.
	controlplane.Eventually(t, func() error {
		if since := time.Since(f.clock.Now()); since < time.Second {
			return fmt.Errorf("the request was deleted only %s ago", since)
		}
		return nil
	})
	f.start()
	f.awaitUngatedWithWarning(f.addPod("retry", once+nowhere, consuming("train"), ofOldJob), "NoReservation", "does not exist")
	f.Delete(old)
	again, ofNewJob := f.addJob("again")
	f.awaitHeld(f.addPod("next-run", once, consuming("train"), ofNewJob), "Warning", "RequestNotFound", "create it")
	f.awaitEvent(again, "Warning", "RequestNotFound")
}

func TestManyWaitingPodsGetFewEvents(t *testing.T) {
	f := newFixture(t)
	job, ofJob := f.addJob("train")
	for i := range 40 {
		f.addPod(fmt.Sprintf("worker-%02d", i), once, consuming("train"), ofJob)
	}
	f.start()
	f.awaitEvent(job, "Warning", "RequestNotFound")
	count := func() (n int) {
		var events eventsv1.EventList
		f.Must(plane.Client.List(t.Context(), &events, client.InNamespace(f.name), client.MatchingFields{"reason": "RequestNotFound"}))
		return len(events.Items)
	}
	controlplane.Eventually(t, func() error {
		if n := count(); n < 20 {
			return fmt.Errorf("there are %d Events", n)
		}
		return nil
	})
	f.drain()
	if n := count(); n != 20 {
		t.Errorf("there are %d Events, want 20", n)
	}
}

func TestAnUnschedulableConsumerCanCauseAScaleUp(t *testing.T) {
	f := newFixture(t)
	f.start()
	f.addNodes("a", "1")
	f.addTemplate("worker", wholeNode)
	ungated := func(pod *corev1.Pod) { pod.Spec.SchedulingGates = nil }
	ofReserveClass := func(pod *corev1.Pod) {
		pod.Annotations[provreqv1.ProvisioningClassPodAnnotationKey] = v1alpha1.ReserveClass
	}
	awaitRenamed := func(pod *corev1.Pod, request string) {
		t.Helper()
		f.awaitPod(pod, func(pod *corev1.Pod) bool {
			_, skipped := pod.Annotations[provreqv1.ProvisioningRequestPodAnnotationKey]
			return !skipped && pod.Annotations[budget.OwnConsumeAnnotation] == request
		})
		f.awaitEvent(pod, "Normal", "ScaleUpAllowed")
	}
	awaitRenamed(f.addPod("missing", wholeNode+nowhere, consuming("absent"), ungated, ofReserveClass), "absent")

	f.addRequest("foreign", "worker", 1, func(pr *request) { pr.Spec.ProvisioningClassName = provreqv1.ProvisioningClassCheckCapacity })
	f.await(f.addRequest("train", "worker", 1), "Provisioned=True")
	others := []*corev1.Pod{f.addPod("theirs", gpus(9), consuming("foreign"), ungated), f.addPod("anybodys", gpus(9), consuming("absent"), ungated)}
	for _, pod := range others {
		f.awaitPod(pod, unschedulable)
	}
	awaitRenamed(f.addPod("too-large", gpus(9), consuming("train")), "train")
	f.drain()
	for _, pod := range others {
		if f.current(pod).Annotations[provreqv1.ProvisioningRequestPodAnnotationKey] == "" {
			t.Errorf("pod %s lost its annotation", pod.Name)
		}
	}
}
