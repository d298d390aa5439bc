package budget

import (
	"context"
	"testing"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

func TestAnObjectThatIsRefusedTwiceCountsAtItsLargest(t *testing.T) {
	everywhere := func(context.Context, *v1alpha1.Budget, string) (bool, error) { return true, nil }
	tally := NewOfflineLedger([]*v1alpha1.Budget{budgetOf("a", 10)}, NewUsage(), everywhere)
	for _, write := range []v1alpha1.PendingCharge{pendingChargeOf(Requests, "job", "1", 100), pendingChargeOf(Requests, "job", "2", 50)} {
		if _, err := tally.Admit(t.Context(), Write{Commit: true, PendingCharge: write}); err != nil {
			t.Fatal(err)
		}
	}
	if refused := tally.Lines()[0].Refused; refused.Value() != 100 {
		t.Errorf("%s are refused, want 100", &refused)
	}
}
