package reservation_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/test/controlplane"
)

const runsOnce = "restartPolicy: Never\n" + wholeNode

// awaitPlaceholder waits until pr has one placeholder, and that is as wanted.
func (f *fixture) awaitPlaceholder(pr *request, is func(*corev1.Pod) bool) {
	f.Helper()
	controlplane.Eventually(f, func() error {
		if pods := f.pods(pr); len(pods) != 1 || !is(&pods[0]) {
			return fmt.Errorf("%s has the placeholders %+v", pr.Name, pods)
		}
		return nil
	})
}

func (f *fixture) on(node string) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool { return pod.Spec.NodeName == f.node(node).Name }
}

func nominated(pod *corev1.Pod) bool { return pod.Status.NominatedNodeName != "" }

func (f *fixture) remove(pod *corev1.Pod) {
	f.Helper()
	f.Must(plane.Client.Delete(f.Context(), pod, client.GracePeriodSeconds(0)))
}

func TestAKeptPlaceGoesToTheNextConsumer(t *testing.T) {
	f := newFixture(t)
	stop := f.start()
	f.addNodes("a", "1")
	f.addTemplate("worker", runsOnce)
	pr := f.addRequest("train", "worker", 1, f.recorded, parameter("KeepPlaces", "Always"))
	worker := f.awaitPod(f.addPod("worker", runsOnce, consuming("train")), bound)
	rival := f.awaitPod(f.addPod("rival", wholeNode), unschedulable)
	exit := func(code int) func() {
		return func() {
			f.patchStatus(worker, fmt.Sprintf(`{"phase": "Running", "containerStatuses": [{"name": "main", "state": {"terminated": {"exitCode": %d}}}]}`, code))
		}
	}
	for i, end := range []struct{ sign, leave func() }{
		{exit(1), func() { f.patchStatus(worker, `{"phase": "Failed"}`) }},
		{exit(0), func() { f.patchStatus(worker, `{"phase": "Succeeded"}`) }},
		{func() { f.patchStatus(worker, `{"conditions": [{"type": "DisruptionTarget", "status": "True"}]}`) }, func() { f.remove(worker) }},
		{func() { f.Must(plane.Client.Delete(t.Context(), worker)) }, func() { stop(); f.remove(worker); f.start() }},
	} {
		end.sign()
		f.awaitPlaceholder(pr, nominated)
		next := f.addPod(fmt.Sprint("worker-", i), runsOnce, consuming("train"))
		end.leave()
		worker = f.awaitPod(next, func(pod *corev1.Pod) bool { return bound(pod) || bound(f.current(rival)) })
		if !bound(worker) {
			t.Fatalf("the rival took the place in round %d", i)
		}
		f.awaitPods(pr, 0)
	}

	// A drained node cannot have the place again, and neither can a tainted one keep it.
	f.remove(rival)
	f.addNodes("a", "2")
	f.Patch(f.node("1"), `{"spec": {"unschedulable": true}}`)
	f.Must(plane.Client.Delete(t.Context(), worker))
	f.awaitPlaceholder(pr, f.on("2"))
	f.addNodes("a", "3")
	f.Patch(f.node("2"), `{"spec": {"taints": [{"key": "broken", "effect": "NoSchedule"}]}}`)
	f.awaitPlaceholder(pr, f.on("3"))
	f.awaitPod(f.addPod("last", runsOnce, consuming("train")), f.on("3"))
}

func TestNeighboursKeepTheirPlacesThoughOneLingers(t *testing.T) {
	f := newFixture(t)
	f.start()
	f.addNodes("a", "1")
	spec := "restartPolicy: Never\n" + gpus(4)
	f.addTemplate("worker", spec)
	pr := f.addRequest("train", "worker", 2, f.recorded, parameter("KeepPlaces", "OnFailure"))
	quick, slow := f.addPod("quick", spec, consuming("train")), f.addPod("slow", spec, consuming("train"))
	f.awaitPod(quick, bound)
	f.awaitPod(slow, bound)
	rival := f.awaitPod(f.addPod("rival", gpus(4)), unschedulable)
	awaitNominated := func(want int) {
		t.Helper()
		controlplane.Eventually(t, func() error {
			if got := len(slices.DeleteFunc(f.pods(pr), func(pod corev1.Pod) bool { return !nominated(&pod) })); got != want {
				return fmt.Errorf("%d placeholders are nominated, want %d", got, want)
			}
			return nil
		})
	}
	for _, pod := range []*corev1.Pod{quick, slow} {
		f.Must(plane.Client.Delete(t.Context(), pod))
	}
	awaitNominated(2)
	f.clock.SetTime(time.Now())
	f.remove(quick)
	first := f.addPod("first", spec, consuming("train"))
	controlplane.Eventually(t, func() error {
		if !slices.ContainsFunc(f.pods(pr), func(pod corev1.Pod) bool { return unschedulable(&pod) }) {
			return errors.New("no placeholder waits for the neighbour that is counted twice")
		}
		return nil
	})
	f.clock.Step(time.Minute)
	f.awaitPod(first, bound)

	f.patchStatus(slow, `{"containerStatuses": [{"name": "main", "state": {"terminated": {"exitCode": 143}}}]}`)
	awaitNominated(1)
	f.remove(slow)
	f.awaitPod(f.addPod("second", spec, consuming("train")), bound)
	if bound(f.current(rival)) {
		t.Error("the rival took a kept place")
	}
}

// The consumer goes with no sign while Usher is down, so the other request's placeholder is sure to be bound first.
func TestAnotherRequestCannotHaveAKeptPlace(t *testing.T) {
	f := newFixture(t)
	stop := f.start()
	f.addNodes("a", "1")
	f.addTemplate("worker", runsOnce)
	pr := f.addRequest("train", "worker", 1, parameter("KeepPlaces", "OnFailure"))
	worker := f.awaitPod(f.addPod("worker", runsOnce, consuming("train")), bound)
	other := f.addRequest("other", "worker", 1)
	f.await(other, "Provisioned=False Unschedulable")
	stop()
	f.remove(worker)
	f.awaitPlaceholder(other, bound)
	f.start()
	retry := f.awaitPod(f.addPod("retry", runsOnce, consuming("train")), bound)
	f.await(other, "Provisioned=False Unschedulable")

	// A pod that is not Usher's keeps what it got, and the place is held elsewhere.
	f.Must(plane.Client.Delete(t.Context(), other))
	f.awaitPods(other, 0)
	f.addPod("rival", wholeNode, func(pod *corev1.Pod) { pod.Spec.NodeName = f.node("1").Name })
	f.addNodes("a", "2")
	f.remove(retry)
	f.awaitPlaceholder(pr, f.on("2"))
}

func TestKeptPlacesLastAsLongAsTheirConsumers(t *testing.T) {
	f := newFixture(t)
	f.start()
	f.addNodes("a", "1", "2", "3")
	f.addTemplate("worker", runsOnce)
	pr := f.addRequest("train", "worker", 3, f.recorded, parameter("KeepPlaces", "OnFailure"))
	workers := map[string]*corev1.Pod{}
	for _, name := range []string{"succeeds", "fails", "lasts"} {
		workers[name] = f.awaitPod(f.addPod(name, runsOnce, consuming("train")), bound)
	}
	f.awaitHandedOver(pr, 3)
	f.clock.Step(time.Hour)
	f.patchStatus(workers["succeeds"], `{"phase": "Succeeded"}`)
	f.patchStatus(workers["fails"], `{"phase": "Failed"}`)
	f.awaitPlaceholder(pr, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == workers["fails"].Spec.NodeName })
	f.awaitHandedOver(pr, 2)
	f.clock.Step(10 * time.Minute)
	f.awaitPods(pr, 0)

	f.patchStatus(workers["lasts"], `{"phase": "Succeeded"}`)
	controlplane.Eventually(t, func() error {
		if f.refresh(pr); pr.Status.ProvisioningClassDetails["IdleSince"] == "" {
			return fmt.Errorf("the request is not idle: %+v", pr.Status)
		}
		return nil
	})
	if meta.FindStatusCondition(pr.Status.Conditions, provreqv1.BookingExpired) != nil {
		t.Fatal("the booking expired early")
	}
	f.clock.Step(10 * time.Minute)
	f.await(pr, "BookingExpired=True", "no consumer for 600 seconds")
}
