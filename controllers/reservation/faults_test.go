package reservation_test

import (
	"errors"
	"fmt"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/test/controlplane"
)

// The writes of a hand-over, in order.
var (
	record   = regexp.MustCompile(`^PUT .*/train/status$`)
	nominate = regexp.MustCompile(`^PATCH .*/pods/consumer/status$`)
	vacate   = regexp.MustCompile(`^DELETE .*/pods/train-`)
	ungate   = regexp.MustCompile(`^PATCH .*/pods/consumer$`)
)

// killAfter reserves two nodes and starts one hand-over, with a rival pending. The
// controller makes no write after the one that matches last, and is then stopped.
func (f *fixture) killAfter(last *regexp.Regexp) (pr *request, consumer, rival *corev1.Pod) {
	f.Helper()
	stop := f.start()
	f.addNodes("a", "1", "2")
	f.addTemplate("worker", wholeNode)
	pr = f.addRequest("train", "worker", 2)
	f.await(pr, "Provisioned=True")
	rival = f.awaitPod(f.addPod("rival", wholeNode), unschedulable)
	var reached, dead atomic.Bool
	f.setIntercept(func(write string) error {
		if reached.Load() {
			// A write that lost to a conflict does not count, so only one of the next step kills.
			if dead.Load() || !last.MatchString(write) && (last == ungate || !record.MatchString(write)) {
				dead.Store(true)
				return errors.New("killed")
			}
		} else if last.MatchString(write) {
			reached.Store(true)
		}
		return nil
	})
	consumer = f.addPod("consumer", wholeNode, consuming("train"))
	controlplane.Eventually(f, func() error {
		if !dead.Load() {
			return fmt.Errorf("no write has followed %s", last)
		}
		return nil
	})
	stop()
	f.setIntercept(nil)
	return pr, consumer, rival
}

func TestResumesAfterEachStep(t *testing.T) {
	type state struct {
		nominated    bool
		placeholders int
		gated        bool
	}
	for name, step := range map[string]struct {
		last *regexp.Regexp
		want state
	}{
		"recorded":  {record, state{false, 2, true}},
		"nominated": {nominate, state{true, 2, true}},
		"vacated":   {vacate, state{true, 1, true}},
		"ungated":   {ungate, state{true, 1, false}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			pr, consumer, rival := f.killAfter(step.last)
			pod := f.current(consumer)
			if got := (state{pod.Status.NominatedNodeName != "" || bound(pod), len(f.pods(pr)), gated(pod)}); got != step.want {
				t.Fatalf("killed at %+v, want %+v", got, step.want)
			}
			created := f.countWrites("POST")
			f.start()
			f.awaitPod(consumer, bound)
			f.awaitHandedOver(pr, 1)
			f.drain()
			if left, again := len(f.pods(pr)), f.countWrites("POST")-created; left != 1 || again != 0 || bound(f.current(rival)) {
				t.Errorf("%d placeholders are left, %d were re-created, and the rival is on node %q", left, again, f.current(rival).Spec.NodeName)
			}
		})
	}
}

func TestAPlaceholderLostBeforeTheNominationIsReplaced(t *testing.T) {
	f := newFixture(t)
	pr, consumer, rival := f.killAfter(record)
	f.Must(plane.Client.Delete(t.Context(), rival))
	f.Must(plane.Client.DeleteAllOf(t.Context(), &corev1.Pod{}, client.InNamespace(f.options.Namespace)))
	f.start()
	f.awaitPod(consumer, bound)
	f.awaitHandedOver(pr, 1)
	f.awaitPods(pr, 1)
	f.awaitEvent(consumer, "Normal", "HandedOver")
}

func TestAHandOverMovesOffANodeThatIsCordonedBeforeItBegins(t *testing.T) {
	f := newFixture(t)
	_, consumer, rival := f.killAfter(record)
	f.remove(rival)
	for _, node := range []string{"1", "2"} {
		f.Patch(f.node(node), `{"spec": {"unschedulable": true}}`)
	}
	f.addNodes("a", "3")
	f.start()
	f.awaitEvent(consumer, "Normal", "HandedOver", f.node("3").Name)
}

func TestAConsumerDeletedHalfWayLeaksNothing(t *testing.T) {
	f := newFixture(t)
	pr, consumer, rival := f.killAfter(nominate)
	f.Must(plane.Client.Delete(t.Context(), consumer))
	f.start()
	f.awaitHandedOver(pr, 1)
	f.awaitPods(pr, 1)
	f.awaitPod(rival, bound)
}

func TestAPodWaitsForAPreemptedPlaceholder(t *testing.T) {
	f := newFixture(t)
	f.start()
	f.addNodes("a", "1")
	f.addTemplate("worker", wholeNode)
	pr := f.addRequest("train", "worker", 1)
	f.await(pr, "Provisioned=True")
	f.Create(&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: f.name + "-urgent"}, Value: 1000})
	urgent, trial := "priorityClassName: "+f.name+"-urgent\n"+wholeNode, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: f.name, Name: "trial"}}
	f.parse(urgent, &trial.Spec)
	// The API server's admission reads the class from a cache.
	controlplane.Eventually(t, func() error { return plane.Client.Create(t.Context(), trial, client.DryRunAll) })
	f.awaitPod(f.addPod("urgent", urgent), bound)
	f.await(pr, "Provisioned=True PlaceholderLost: 0 of 1", "Insufficient nvidia.com/gpu")
	f.awaitEvent(pr, "Warning", "PlaceholderLost")

	consumer := f.addPod("consumer", wholeNode, consuming("train"))
	f.awaitUngatedWithWarning(f.addPod("too-large", gpus(9), consuming("train")), "NoPlaceholder", "no placeholder left")
	if !gated(f.current(consumer)) {
		t.Fatal("the pod did not wait for the replacement")
	}
	f.addNodes("a", "2")
	f.awaitPod(consumer, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == f.node("2").Name })
	f.awaitHandedOver(pr, 1)
	f.awaitPods(pr, 0)
}

// autoscale adds a node for each placeholder of pr that the scheduler cannot place, up to limit.
func (f *fixture) autoscale(pr *request, limit int) {
	f.Helper()
	added := 0
	controlplane.Eventually(f, func() error {
		wanted := 0
		for _, pod := range f.pods(pr) {
			if bound(&pod) || unschedulable(&pod) {
				wanted++
			}
		}
		for ; added < min(wanted, limit); added++ {
			f.addNodes("a", fmt.Sprint(added))
		}
		f.refresh(pr)
		if string(pr.Status.ProvisioningClassDetails["PlacedPods"]) != fmt.Sprint(limit) {
			return fmt.Errorf("added %d nodes: %+v", added, pr.Status)
		}
		return nil
	})
}

func TestUnderAnAutoscaler(t *testing.T) {
	begin := func(t *testing.T, nodes int) (*fixture, *request, *corev1.Pod) {
		f := newFixture(t)
		f.start()
		f.addTemplate("worker", wholeNode)
		pr := f.addRequest("train", "worker", 4)
		consumer := f.addPod("consumer", wholeNode, consuming("train"))
		f.await(pr, "Provisioned=False Unschedulable: 0 of 4")
		f.autoscale(pr, nodes)
		return f, pr, consumer
	}
	t.Run("enough nodes", func(t *testing.T) {
		f, pr, consumer := begin(t, 4)
		f.await(pr, "Provisioned=True")
		f.awaitPod(consumer, bound)
	})
	t.Run("too few nodes", func(t *testing.T) {
		f, pr, consumer := begin(t, 3)
		f.await(pr, "Provisioned=False Unschedulable: 3 of 4")
		f.clock.SetTime(pr.CreationTimestamp.Add(30 * time.Minute))
		f.await(pr, "Failed=True TimedOut", "3 of 4 pods placed")
		f.awaitPods(pr, 0)
		f.awaitUngatedWithWarning(consumer, "NoReservation", "has failed")
	})
}
