package budget

import (
	"testing"

	"github.com/usher-k8s/usher/internal/capacity/budget"
)

// These tests hold back events from the whole fleet, so none of them is parallel.

func TestLimitHoldsWithStaleCaches(t *testing.T) {
	f := sharedFleet(t)
	tm, b := alone(t, f, 8)
	release := f.API.HoldWatches(t, "budgets", budget.Namespaces, budget.Requests, budget.Templates, budget.Pods)
	tm.wantAdmitted(tm.burst(5, anyName), 5)
	tm.wantAdmitted(tm.burst(12, anyName), 3)
	if status := b.get().Status; !new(status.Used[gpu]).IsZero() || len(status.PendingCharges) != 8 {
		t.Errorf("the controller's view was not stale: %+v", status)
	}
	tm.refused(tm.setTemplate(oneGPU, 8), "may still be stored")
	release()
	b.settlesAt(8)
}

// Attempts at one name hold the largest of their demands, but here each leaves pods behind.
func TestOneNameReusedBeforeAnythingIsSettled(t *testing.T) {
	f := sharedFleet(t)
	tm, b := alone(t, f, 8)
	release := f.API.HoldWatches(t, budget.Requests, budget.Pods)
	for range 2 {
		tm.create(request("job", 4), consumer("worker-", "job", 4))
		tm.delete(request("job", 4))
	}
	tm.refused(tm.try(consumer("worker-", "job", 4)), "12 of 8")
	tm.refused(tm.try(request("other", 4)), "12 of 8")
	release()
	b.settlesAt(8)
}

func TestReplicaThatMissedADeletionCoversNoPod(t *testing.T) {
	f := sharedFleet(t)
	tm, b := alone(t, f, 4)
	tm.create(request("job", 4))
	b.settlesAt(4)
	release := f.API.HoldWatchesOf(t, "webhooks", budget.Requests)
	tm.delete(request("job", 4))
	b.settlesAt(0)
	tm.create(request("next", 3))
	b.settlesAt(3)

	tm.refused(tm.try(consumer("late", "job", 4)), "1 is free")
	if left := b.get().Status.PendingCharges; len(left) > 0 {
		t.Errorf("the refusal left %+v", left)
	}
	release()
}

func TestReadyHoldsOnAReplicaWhoseWatchIsStalled(t *testing.T) {
	f := sharedFleet(t)
	tm, _ := alone(t, f, 100) // So each replica is asked about these pods, and knows the Budgets of a moment ago.
	refusedByEach := func(n int, part string) {
		t.Helper()
		for range f.Replicas {
			tm.refused(tm.try(gpuPod("train", n)), part)
		}
	}
	f.API.HoldWatchesOf(t, "webhooks", "budgets")
	refusedByEach(101, "101 of 100")
	b := tm.limit(tm.namespace+"-new", gpus(8))
	refusedByEach(9, "9 of 8")
	b.edit(`{"limits": {"nvidia.com/gpu": 4}}`)
	refusedByEach(5, "5 of 4")
}

func TestJoiningNamespaceWaitsToBeCounted(t *testing.T) {
	f := sharedFleet(t)
	_, b := budgeted(t, f, 8)
	for _, stale := range []string{budget.Namespaces, budget.Requests} {
		joining := newTeam(t, f)
		release := f.API.HoldWatches(t, stale)
		joining.create(request("earlier", 6))
		joining.label(b.name, "yes")
		joining.refused(joining.try(request("later", 6)), "not counted yet")
		release()
		b.settlesAt(6)
		joining.refused(joining.try(request("later", 6)), "2 are free")
		joining.label(b.name, "no")
		b.settlesAt(0)
	}
}

func TestNewBudgetWaitsToCount(t *testing.T) {
	f := sharedFleet(t)
	alone(t, f, 1) // The controller watches nothing until there is a budget.
	tm := newTeam(t, f)
	release := f.API.HoldWatches(t, budget.Requests)
	tm.create(request("earlier", 6))
	tm.label(tm.namespace, "yes")
	tm.create(budgetFor(tm.namespace, gpus(8)))
	tm.refused(tm.try(request("later", 6)), "not counted yet")
	release()
	awaitBudget(t, f, tm.namespace).settlesAt(6)
}
