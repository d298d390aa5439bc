package budget

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/harness"
)

// storedBudget is a Budget in the fleet's cluster.
type storedBudget struct {
	testing.TB
	fleet *harness.Fleet
	name  string
}

// createBudget creates a Budget, waits until it is Ready, and deletes it when the test ends.
func createBudget(t testing.TB, f *harness.Fleet, b *v1alpha1.Budget) *storedBudget {
	t.Helper()
	if err := f.Client.Create(t.Context(), b); err != nil {
		t.Fatal(err)
	}
	return awaitBudget(t, f, b.Name)
}

func awaitBudget(t testing.TB, f *harness.Fleet, name string) *storedBudget {
	t.Helper()
	t.Cleanup(func() {
		if err := f.Client.Delete(context.Background(), &v1alpha1.Budget{ObjectMeta: named(name)}); client.IgnoreNotFound(err) != nil {
			t.Error(err)
		}
	})
	s := &storedBudget{t, f, name}
	s.await("be Ready", isReady)
	return s
}

func isReady(b *v1alpha1.Budget) bool {
	ready := meta.FindStatusCondition(b.Status.Conditions, v1alpha1.ConditionReady)
	return ready != nil && ready.Status == "True" && ready.ObservedGeneration == b.Generation
}

func (s *storedBudget) get() *v1alpha1.Budget {
	s.Helper()
	b := &v1alpha1.Budget{}
	if err := s.fleet.Client.Get(s.Context(), client.ObjectKey{Name: s.name}, b); err != nil {
		s.Fatal(err)
	}
	return b
}

func (s *storedBudget) await(what string, holds func(*v1alpha1.Budget) bool) (b *v1alpha1.Budget) {
	s.Helper()
	if wait.PollUntilContextTimeout(s.Context(), 50*time.Millisecond, 2*time.Minute, true, func(context.Context) (bool, error) {
		b = s.get()
		return holds(b), nil
	}) != nil {
		s.Fatalf("budget %s should %s, but has %+v", s.name, what, b.Status)
	}
	return b
}

// expirePendingCharges lets time pass for a controller until no charge is pending. It does so for
// every budget of the fleet, so no other test may be running there.
func (s *storedBudget) expirePendingCharges(controller *harness.Usher) {
	s.Helper()
	s.await("lose its pending charges", func(b *v1alpha1.Budget) bool {
		if err := controller.StepClock(); err != nil {
			s.Fatal(err)
		}
		return len(b.Status.PendingCharges) == 0
	})
}

// settlesAt waits until so many GPUs are used, and no charge is pending.
func (s *storedBudget) settlesAt(used int) *v1alpha1.Budget {
	s.Helper()
	return s.settlesWith(gpu, used)
}

func (s *storedBudget) settlesWith(name corev1.ResourceName, used int) *v1alpha1.Budget {
	s.Helper()
	return s.await(fmt.Sprintf("settle at %d %s", used, name), func(b *v1alpha1.Budget) bool {
		return len(b.Status.PendingCharges) == 0 && new(b.Status.Used[name]).CmpInt64(int64(used)) == 0
	})
}

// pendingCharges counts the pending charges for one resource.
func pendingCharges(b *v1alpha1.Budget, resource string) (count int) {
	for _, r := range b.Status.PendingCharges {
		if r.Resource == resource {
			count++
		}
	}
	return count
}

func (s *storedBudget) edit(spec string) {
	s.Helper()
	if err := s.fleet.Client.Patch(s.Context(), s.get(), client.RawPatch(types.MergePatchType, []byte(`{"spec": `+spec+`}`))); err != nil {
		s.Fatal(err)
	}
	s.await("be Ready", isReady)
}
