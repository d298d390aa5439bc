package reservation_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/pod"
)

// recorded does to a request what admission would.
func (f *fixture) recorded(pr *request) {
	sets, _, err := (&pod.Factory{Reader: plane.Client, Namespace: pr.Namespace}).SetsOf(f.Context(), pr)
	f.Must(err)
	pr.Annotations = map[string]string{v1alpha1.AnnotationDemand: budget.NewRecord(sets).String()}
}

func TestPodsThatFoundRoomThemselvesDisplacePlaceholders(t *testing.T) {
	f := newFixture(t)
	f.start()
	f.addNodes("a", "1", "2", "3")
	f.addTemplate("worker", gpus(2))
	ungated := func(pod *corev1.Pod) { pod.Spec.SchedulingGates = nil }
	f.awaitPod(f.addPod("early", gpus(2), consuming("train"), ungated), bound)
	f.awaitPod(f.addPod("launcher", `containers: [{name: main, image: mpi, resources: {requests: {cpu: 1}}}]`, consuming("train"), ungated), bound)

	pr := f.addRequest("train", "worker", 5, f.recorded)
	f.await(pr, "Provisioned=True CapacityReserved: 5 of 5 pods placed, 1 handed over")
	f.awaitPods(pr, 4)

	f.awaitPod(f.addPod("worker", gpus(2), consuming("train")), bound)
	f.awaitHandedOver(pr, 2)
	f.awaitPods(pr, 3)

	f.awaitPod(f.addPod("too-large", gpus(3), consuming("train")), bound)
	f.awaitHandedOver(pr, 4)
	f.awaitPods(pr, 1)
}
