package budget

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/kube/condition"
)

func TestUsage(t *testing.T) {
	const within = "False WithinLimits: usage is within every limit"
	for count, want := range map[int][]string{
		0: {"cpu 0/8, usher.dev/proxies 0/2", within},
		2: {"cpu 0/8, usher.dev/proxies 2/2", within},
		3: {"cpu 0/8, usher.dev/proxies 3/2", "True AboveLimit: usage is above the limit, with 3 of 2 usher.dev/proxies; nothing is evicted"},
	} {
		t.Run(fmt.Sprint(count, " proxies"), func(t *testing.T) {
			h := newHarness(t)
			h.addProxy(h.addNamespace("other", "b").Name, "not-selected")
			for n := range count {
				h.addProxy("team", fmt.Sprint("proxy-", n))
			}
			h.listAll()
			h.becomeReady()
			status := h.budget().Status
			over := condition.Get(status.Conditions, v1alpha1.ConditionOverLimit)
			if diff := cmp.Diff(want, []string{status.Summary, fmt.Sprintf("%s %s: %s", over.Status, over.Reason, over.Message)}); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}

			h.writes = 0
			h.must(h.store(proxies).Add(h.addProxy("other", "nor-this")))
			if requeue := h.reconcile(); requeue != 0 || h.writes != 0 {
				t.Errorf("a settled budget has had %d writes, and its next pass is in %s", h.writes, requeue)
			}
		})
	}
}

func TestReadyWaitsForTheHours(t *testing.T) {
	h := newCountedHarness(t)
	b := h.budget()
	b.Spec.Hours, b.Generation = &v1alpha1.BudgetHours{Limits: b.Spec.Limits}, b.Generation+1
	h.must(h.stored.Update(h.Context(), b))
	for range 2 {
		h.reconcile()
		h.clock.Step(budget.MaxStaleness)
	}
	b = h.budget()
	if ready := condition.Get(b.Status.Conditions, v1alpha1.ConditionReady); ready.Message != "waiting for its hours to be counted" {
		t.Errorf("before they are counted, Ready is %+v", ready)
	}
	b.Status.Hours = budget.NewHoursStatus(b, nil, time.Now())
	h.must(h.stored.Status().Update(h.Context(), b))
	h.reconcile()
	if ready := condition.Get(h.budget().Status.Conditions, v1alpha1.ConditionReady); ready.Reason != v1alpha1.ReasonEnforced {
		t.Errorf("afterwards it is %+v", ready)
	}
}

func TestReady(t *testing.T) {
	const enforced, registering = v1alpha1.ReasonEnforced, v1alpha1.ReasonRegistering
	edit := func(change func(*v1alpha1.BudgetSpec)) func(*harness) {
		return func(h *harness) {
			b := h.budget()
			b.Generation++
			change(&b.Spec)
			h.must(h.stored.Update(h.Context(), b))
		}
	}
	unchanged, newGeneration := func(*harness) {}, edit(func(*v1alpha1.BudgetSpec) {})
	type outcome struct {
		Status  metav1.ConditionStatus
		Reason  string
		Requeue time.Duration
	}
	// Each case starts from a budget that is enforced.
	for name, c := range map[string]struct {
		change func(*harness)
		answer string
		want   outcome
	}{
		"the same generation is not probed": {unchanged, registering, outcome{"True", enforced, 0}},
		"a new generation is enforced":      {newGeneration, enforced, outcome{"True", enforced, 0}},
		"a new generation is registering":   {newGeneration, registering, outcome{"False", registering, batchPeriod}},
		"the webhooks are switched off":     {func(h *harness) { h.switchedOff = true }, registering, outcome{"False", registering, expiryInterval}},
		"the selector is invalid": {
			edit(func(spec *v1alpha1.BudgetSpec) { spec.NamespaceSelector.MatchLabels["not a key"] = "a" }), enforced, outcome{"False", v1alpha1.ReasonInvalid, 0},
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newCountedHarness(t)
			c.change(h)
			h.readiness = c.answer
			requeue, b := h.becomeReady(), h.budget()
			ready := condition.Get(b.Status.Conditions, v1alpha1.ConditionReady)
			if diff := cmp.Diff(c.want, outcome{ready.Status, ready.Reason, requeue}); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			if ready.ObservedGeneration != b.Generation || b.Status.ObservedGeneration != b.Generation {
				t.Errorf("the status is not of generation %d: %+v", b.Generation, b.Status)
			}
		})
	}
}

func TestReadyWaitsForEveryReplicaAndForThePodsUntilThen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHarness(t)
		wantReady := func(want string) {
			t.Helper()
			if h.reconcile(); condition.Get(h.budget().Status.Conditions, v1alpha1.ConditionReady).Message != want {
				t.Fatalf("want Ready to say %q in %+v", want, h.budget().Status)
			}
		}
		h.listAll()
		wantReady("waiting for every replica of the webhooks to have this generation")
		h.clock.Step(budget.MaxStaleness - 1)
		wantReady("waiting for every replica of the webhooks to have this generation")
		h.clock.Step(1)
		unseen := h.addPod("unseen", 3)
		wantReady("waiting for what exists to be counted")
		h.must(h.store(budget.Pods).Add(unseen))
		wantReady("as probed")
		h.wantSummary("cpu 3/8, usher.dev/proxies 0/2")
	})
}

func TestABudgetThatWasReadyIsValidatedAgain(t *testing.T) {
	h := newCountedHarness(t)
	b := h.budget()
	b.Spec.Limits["count/pods"] = b.Spec.Limits["cpu"] // As an earlier version admitted it.
	h.must(h.stored.Update(t.Context(), b))
	h.reconcile()
	for _, kind := range []string{v1alpha1.ConditionReady, v1alpha1.ConditionMatching} {
		if c := condition.Get(h.budget().Status.Conditions, kind); c.Status != metav1.ConditionFalse || !strings.Contains(c.Message, `write "pods"`) {
			t.Errorf("got %+v", c)
		}
	}
}

// On a busy ledger, an attempt that took as long as a listing would never get through.
func TestAnAttemptAfterAConflictListsNothing(t *testing.T) {
	h := newHarness(t)
	h.listAll()
	for _, cause := range []func(){
		func() {},
		func() { h.clock.Step(budget.MaxStaleness) },
		func() { h.must(h.store(budget.Namespaces).Add(h.addNamespace("joined", "a"))) },
	} {
		cause()
		h.writeErr, h.lists, h.writes = apierrors.NewConflict(schema.GroupResource{}, budgetName, nil), 0, 0
		h.reconcile()
		first := h.lists
		h.writeErr, h.lists = nil, 0
		if h.reconcile(); first == 0 || h.lists > 0 || h.writes != 1 {
			t.Errorf("the attempts made %d and %d lists, and %d writes", first, h.lists, h.writes)
		}
	}
}

func TestABusyLedgerIsLeftToTheWebhooksForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newCountedHarness(t)
		h.reconciler.maxDeferral = time.Second
		landAndWant := func(name string, writes int) {
			t.Helper()
			h.admit(name, "")
			h.must(h.store(proxies).Add(h.addProxy("team", name)))
			if h.reconcile(); h.writes != writes {
				t.Fatalf("after %s there were %d writes, want %d", name, h.writes, writes)
			}
		}
		landAndWant("first", 0)
		time.Sleep(time.Second)
		landAndWant("late", 1)
		landAndWant("last", 1)
		h.wantSummary("cpu 0/8, usher.dev/proxies 3/2")
	})
}

func TestMatching(t *testing.T) {
	h := newCountedHarness(t)
	want := func(want string) {
		t.Helper()
		h.reconcile()
		matching := condition.Get(h.budget().Status.Conditions, v1alpha1.ConditionMatching)
		if got := fmt.Sprintf("%s %s: %s", matching.Status, matching.Reason, matching.Message); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	const matched = "True Matched: it selects a namespace, and pods can ask for what it limits"
	want(matched)
	b := h.budget()
	b.Spec.Limits["gpuclass.usher.dev/h100"] = b.Spec.Limits["cpu"]
	h.must(h.stored.Update(t.Context(), b))
	want(`False UnknownResource: spec.limits['gpuclass.usher.dev/h100']: GPUClass "h100" does not exist, so this caps nothing; kubectl get gpuclasses lists them`)
	h.create(&v1alpha1.GPUClass{
		ObjectMeta: metav1.ObjectMeta{Name: "h100"},
		Spec:       v1alpha1.GPUClassSpec{ResourceName: "nvidia.com/gpu", NodeSelector: map[string]string{"model": "h100"}},
	})
	h.list(budget.GPUClassKind.Resource)
	want(matched)
	addNode := func(model string) {
		h.create(&corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: model, Labels: map[string]string{"model": model}},
			Status:     corev1.NodeStatus{Allocatable: corev1.ResourceList{"nvidia.com/gpu": b.Spec.Limits["cpu"]}},
		})
		h.list(budget.Nodes)
	}
	addNode("h100-sxm")
	want("False UnknownResource: spec.limits['gpuclass.usher.dev/h100']: no node is of this class, so no running pod counts in it; " +
		"unless its pool is scaled to zero, correct the class's nodeSelector")
	addNode("h100")
	want(matched)
	h.must(h.store(budget.Namespaces).Replace(nil, "100"))
	want("False NoNamespace: spec.namespaceSelector: no namespace has the labels team=a, so nothing is capped until one does")
}

func TestABudgetStopsWaitingForAKindThatTheClusterHasLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newCountedHarness(t)
		request := h.addRequest("")
		h.list(budget.Requests)
		h.wantSummary("cpu 4/8, usher.dev/proxies 0/2")
		// The view is wrong for as long as the API server has one.
		h.must(h.store(budget.Requests).Replace(nil, ""))
		h.wantSummary("cpu 4/8, usher.dev/proxies 0/2")
		h.must(h.stored.Delete(t.Context(), request))
		h.wantSummary("cpu 0/8, usher.dev/proxies 0/2")
		if version, kept := h.budget().Status.CountedVersions[budget.Requests]; kept {
			t.Errorf("replicas would wait for version %s", version)
		}
	})
}

func TestNothingIsWrittenFromAViewThatIsBehind(t *testing.T) {
	// Each case stores one Proxy that the budget selects and the view lacks.
	for name, arrange := range map[string]func(*testing.T) *harness{
		"a resource is not listed yet": func(t *testing.T) *harness {
			h := newCountedHarness(t)
			h.addProxy("team", "a")
			h.restart()
			h.listAll(proxies)
			return h
		},
		"at the first count": func(t *testing.T) *harness {
			h := newHarness(t)
			h.listAll()
			h.addProxy("team", "a")
			return h
		},
		"when a namespace joins": func(t *testing.T) *harness {
			h := newCountedHarness(t)
			h.addProxy("joined", "a")
			h.must(h.store(budget.Namespaces).Add(h.addNamespace("joined", "a")))
			return h
		},
		"when the last leader had counted more": func(t *testing.T) *harness {
			h := newCountedHarness(t)
			h.must(h.store(proxies).Add(h.addProxy("team", "a")))
			h.reconcile()
			h.restart()
			h.listAll(proxies)
			h.must(h.store(proxies).Replace(nil, "1"))
			return h
		},
	} {
		t.Run(name, func(t *testing.T) {
			// The bubble's clock ends the wait for the view at once.
			synctest.Test(t, func(t *testing.T) {
				h := arrange(t)
				h.writes = 0
				if requeue := h.reconcile(); requeue != batchPeriod || h.writes != 0 {
					t.Errorf("there were %d writes, and the next pass is in %s", h.writes, requeue)
				}
				h.list(proxies)
				h.wantSummary("cpu 0/8, usher.dev/proxies 1/2")
			})
		})
	}
}

func TestADeletedBudgetLosesItsSeries(t *testing.T) {
	h := newCountedHarness(t)
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{})
	wantSeries := func(want ...string) {
		t.Helper()
		h.reconcile()
		families, err := registry.Gather()
		h.must(err)
		var got []string
		for _, family := range families {
			for _, m := range family.GetMetric() {
				got = append(got, fmt.Sprintf("%s %s %v", family.GetName(), m.GetLabel()[1].GetValue(), m.GetGauge().GetValue()))
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
	h.must(h.store(proxies).Add(h.addProxy("team", "a")))
	h.must(h.store(budget.Pods).Add(h.addPod("queued", 3, "schedulingGates: [{name: queue}]")))
	h.must(h.store(budget.Requests).Add(h.addRequest("")))
	wantSeries("usher_budget_limit cpu 8", "usher_budget_limit usher.dev/proxies 2", "usher_budget_reserved_idle cpu 4", "usher_budget_reserved_idle usher.dev/proxies 0",
		"usher_budget_used cpu 4", "usher_budget_used usher.dev/proxies 1", "usher_budget_waiting cpu 3", "usher_budget_waiting usher.dev/proxies 0")
	h.must(h.stored.Delete(t.Context(), h.budget()))
	wantSeries()
}
