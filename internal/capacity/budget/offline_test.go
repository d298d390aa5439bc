package budget

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// Workloads and devices are tested from their manifests, in package check.

var errUnreadable = errors.New("unreadable")

// closedCluster lets nothing be listed. Its budgets select namespace a, and may select "unknown".
type closedCluster struct{}

func (closedCluster) Selects(_ context.Context, _ *v1alpha1.Budget, namespace string) (bool, error) {
	return namespace == "a", map[string]error{"unknown": errUnreadable}[namespace]
}

func (closedCluster) LoadStored(context.Context, *Usage, string) error { return errUnreadable }

func (closedCluster) LoadDevices(context.Context, *Usage, *v1alpha1.Budget, string, *Charge) ([]*Holder, error) {
	return nil, errUnreadable
}

func TestAnOfflineRunAddsUpItsWrites(t *testing.T) {
	b := budgetOf("a", 10)
	b.Status.Used = gpus(3)
	usage := NewUsage()
	usage.Put(Holder{Key: Key{Requests, "a", "stored"}, Charge: Charge{Resources: gpus(3)}})
	ledger := NewOfflineLedger([]*v1alpha1.Budget{b}, usage, closedCluster{})
	steps := []struct {
		key       Key
		asks      int64
		consumes  string
		released  bool
		objection string
		err       error
	}{
		{
			key: Key{Pods, "a", "after-the-requests"}, asks: 1,
			objection: "would take a to 11 of 10 nvidia.com/gpu; 0 are free, with 10 used and 1 asked for; in this namespace new holds 5, stored holds 4, last holds 1",
		},
		{key: Key{Requests, "a", "stored"}, asks: 4},
		{key: Key{Requests, "a", "released"}, asks: 5, released: true},
		{key: Key{Requests, "a", "new"}, asks: 5},
		{key: Key{Requests, "b", "elsewhere"}, asks: 50},
		{key: Key{Requests, "unknown", "undecided"}, asks: 1, err: errUnreadable},
		{key: Key{Requests, "unknown", "harmless"}},
		{key: Key{Pods, "a", "may-be-covered"}, asks: 1, consumes: "unread", err: errUnreadable},
		{
			key: Key{Requests, "a", "large"}, asks: 20,
			objection: "would take a to 29 of 10 nvidia.com/gpu; 1 is free, with 9 used and 20 asked for; in this namespace new holds 5, stored holds 4",
		},
		{
			key: Key{Requests, "a", "large"}, asks: 2,
			objection: "would take a to 11 of 10 nvidia.com/gpu; 1 is free, with 9 used and 2 asked for; in this namespace new holds 5, stored holds 4",
		},
		{key: Key{Requests, "a", "last"}, asks: 1},
	}

	// The order in which the reviews come has no bearing.
	entries := make([]*Entry, len(steps))
	for i, step := range slices.Backward(steps) {
		entries[i] = ledger.NewEntry(Role{})
		write := Write{Key: step.key, Charge: Charge{Resources: gpus(step.asks), Request: step.consumes}, Commit: true}
		outcome, err := entries[i].Admit(t.Context(), write)
		if !errors.Is(err, step.err) {
			t.Errorf("%s: got error %v, want %v", step.key.Name, err, step.err)
		}
		if step.released {
			entries[i].Release(t.Context(), write, outcome.Budgets)
		}
	}
	ledger.Settle(entries)

	for i, step := range steps {
		got := ""
		for _, o := range entries[i].Objections {
			got += o.Message
		}
		if got != step.objection {
			t.Errorf("%s: got %q, want %q", step.key.Name, got, step.objection)
		}
	}
	// An object that is refused twice counts at its largest.
	if line := ledger.Lines(time.Time{})[0]; line.Before.Value() != 3 || line.After.Value() != 10 || line.Refused.Value() != 1+5+20 {
		t.Errorf("usage goes from %s to %s, with %s refused", &line.Before, &line.After, &line.Refused)
	}
}
