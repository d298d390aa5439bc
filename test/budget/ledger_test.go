package budget

import (
	"context"
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/harness"
)

// ledger is a stored Budget.
type ledger struct {
	testing.TB
	fleet *harness.Fleet
	name  string
}

// newLedger creates a Budget, waits until it is Ready, and deletes it when the test ends.
func newLedger(t testing.TB, f *harness.Fleet, b *v1alpha1.Budget) *ledger {
	t.Helper()
	if err := f.Client.Create(t.Context(), b); err != nil {
		t.Fatal(err)
	}
	return awaitLedger(t, f, b.Name)
}

func awaitLedger(t testing.TB, f *harness.Fleet, name string) *ledger {
	t.Helper()
	t.Cleanup(func() {
		if err := f.Client.Delete(context.Background(), &v1alpha1.Budget{ObjectMeta: named(name)}); client.IgnoreNotFound(err) != nil {
			t.Error(err)
		}
	})
	l := &ledger{t, f, name}
	l.await("be Ready", isReady)
	return l
}

func isReady(b *v1alpha1.Budget) bool {
	ready := meta.FindStatusCondition(b.Status.Conditions, v1alpha1.ConditionReady)
	return ready != nil && ready.Status == "True" && ready.ObservedGeneration == b.Generation
}

func (l *ledger) get() *v1alpha1.Budget {
	l.Helper()
	b := &v1alpha1.Budget{}
	if err := l.fleet.Client.Get(l.Context(), client.ObjectKey{Name: l.name}, b); err != nil {
		l.Fatal(err)
	}
	return b
}

// await has the patience for a change of leader and an expiry after it.
func (l *ledger) await(what string, holds func(*v1alpha1.Budget) bool) (b *v1alpha1.Budget) {
	l.Helper()
	if wait.PollUntilContextTimeout(l.Context(), 100*time.Millisecond, 2*time.Minute, true, func(context.Context) (bool, error) {
		b = l.get()
		return holds(b), nil
	}) != nil {
		l.Fatalf("budget %s should %s, but has %+v", l.name, what, b.Status)
	}
	return b
}

// settlesAt waits until so many GPUs are used, and nothing is reserved.
func (l *ledger) settlesAt(used int) *v1alpha1.Budget {
	l.Helper()
	return l.await(fmt.Sprint("settle at ", used), func(b *v1alpha1.Budget) bool {
		return len(b.Status.PendingCharges) == 0 && new(b.Status.Used[gpu]).CmpInt64(int64(used)) == 0
	})
}

// reserved counts the pending charges for one resource.
func reserved(b *v1alpha1.Budget, resource string) (count int) {
	for _, r := range b.Status.PendingCharges {
		if r.Resource == resource {
			count++
		}
	}
	return count
}

func (l *ledger) edit(spec string) {
	l.Helper()
	if err := l.fleet.Client.Patch(l.Context(), l.get(), client.RawPatch(types.MergePatchType, []byte(`{"spec": `+spec+`}`))); err != nil {
		l.Fatal(err)
	}
	l.await("be Ready", isReady)
}
