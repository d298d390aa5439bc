package budget

import (
	"context"
	"errors"
	"testing"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

func TestAnObjectThatIsRefusedTwiceCountsAtItsLargest(t *testing.T) {
	everywhere := func(context.Context, *v1alpha1.Budget, string) (bool, error) { return true, nil }
	ledger := NewOfflineLedger([]*v1alpha1.Budget{budgetOf("a", 10)}, NewUsage(), everywhere)
	for _, write := range []v1alpha1.PendingCharge{pendingChargeOf(Requests, "job", "1", 100), pendingChargeOf(Requests, "job", "2", 50)} {
		if _, err := ledger.Admit(t.Context(), Write{Commit: true, PendingCharge: write}); err != nil {
			t.Fatal(err)
		}
	}
	if refused := ledger.Lines()[0].Refused; refused.Value() != 100 {
		t.Errorf("%s are refused, want 100", &refused)
	}
}

func TestAnOfflineRunAddsUpItsWrites(t *testing.T) {
	b := budgetOf("a", 10)
	b.Status.Used = gpus(3)
	usage := NewUsage()
	usage.Put(Holder{Key: Key{Requests, "a", "stored"}, Charge: Charge{Resources: gpus(3)}})
	unknown := errors.New("unknown")
	ledger := NewOfflineLedger([]*v1alpha1.Budget{b}, usage, func(_ context.Context, _ *v1alpha1.Budget, namespace string) (bool, error) {
		return namespace == "a", map[string]error{"unknown": unknown}[namespace]
	})
	for _, step := range []struct {
		namespace, name string
		asks, after     int64
		objection       string
		err             error
	}{
		{namespace: "a", name: "stored", asks: 4, after: 4},
		{namespace: "a", name: "new", asks: 5, after: 9},
		{namespace: "b", name: "elsewhere", asks: 50, after: 9},
		{namespace: "unknown", name: "undecided", asks: 1, after: 9, err: unknown},
		{namespace: "unknown", name: "harmless", after: 9},
		{
			namespace: "a", name: "large", asks: 2, after: 9,
			objection: "would take a to 11 of 10 nvidia.com/gpu; 1 are free, with 9 used and 2 asked for; in this namespace new holds 5, stored holds 4",
		},
		{namespace: "a", name: "last", asks: 1, after: 10},
	} {
		write := Write{Commit: true, PendingCharge: pendingChargeOf(Requests, step.name, step.name, step.asks)}
		write.Namespace = step.namespace
		outcome, err := ledger.Admit(t.Context(), write)
		objection := ""
		for _, o := range outcome.Objections {
			objection += o.Message
		}
		if line := ledger.Lines()[0]; objection != step.objection || !errors.Is(err, step.err) || line.Before.Value() != 3 || line.After.Value() != step.after {
			t.Errorf("%s: got %q and %v, with usage from %s to %s", step.name, objection, err, &line.Before, &line.After)
		}
	}
}
