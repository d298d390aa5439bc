package hours

import (
	"context"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

func TestOldRecordsExpireWithNoBudget(t *testing.T) {
	w := newWorld(t, at("2027-03-15T12:00:00Z"), time.Minute)
	for _, month := range []string{"2026-01", "2026-02"} {
		labels := map[string]string{v1alpha1.LabelUsageMonth: month}
		w.must(w.client.Create(t.Context(), &v1alpha1.ClusterUsageRecord{ObjectMeta: metav1.ObjectMeta{Name: month, Labels: labels}}))
		w.must(w.client.Create(t.Context(), &v1alpha1.UsageRecord{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: month, Labels: labels}}))
	}
	// With no Budget, the meter watches nothing.
	r := &Recorder{Client: w.client, Meter: NewMeter(w, w.clock, placeholders), Interval: w.interval}
	w.must(r.Step(t.Context(), nil))
	for _, kind := range []string{"ClusterUsageRecord", "UsageRecord"} {
		left, err := r.listMetadata(t.Context(), kind)
		if w.must(err); len(left) != 1 || left[0].Name != "2026-02" {
			t.Errorf("the %ss are %v, want only that of 2026-02", kind, left)
		}
	}
}

func TestANewBudgetsHoursDoNotWaitForTheExpiry(t *testing.T) {
	w := newWorld(t, at("2027-03-15T12:00:00Z"), time.Minute)
	w.addBudget("a", &v1alpha1.BudgetHours{Limits: amounts(gpu, 100)})
	w.startLeader()
	var counted []bool
	w.leaders[0].Client = interceptor.NewClient(w.client, interceptor.Funcs{
		List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
			if list.GetObjectKind().GroupVersionKind().Kind == "UsageRecordList" {
				counted = append(counted, w.budgetA().Status.Hours != nil)
			}
			return c.List(ctx, list, opts...)
		},
	})
	if w.must(w.step()); !slices.Equal(counted, []bool{true}) {
		t.Errorf("at each search for old records, the hours were counted: %v", counted)
	}
}
