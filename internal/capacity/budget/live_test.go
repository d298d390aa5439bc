package budget

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// ledgers is as much of an API server as a LiveLedger needs. Only its one goroutine calls it.
type ledgers struct {
	client.Client
	budgets []*v1alpha1.Budget
	// beforeWrite can fail a write, or act while it is on its way.
	beforeWrite func(b *v1alpha1.Budget) error
	writes      int
}

type ledgerWriter struct {
	client.SubResourceWriter
	server *ledgers
}

func (s *ledgers) Status() client.SubResourceWriter { return ledgerWriter{server: s} }

func (s *ledgers) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	namespaceOf(key.Name, "1").DeepCopyInto(into.(*corev1.Namespace))
	return nil
}

func (s *ledgers) List(_ context.Context, into client.ObjectList, _ ...client.ListOption) error {
	if list, ok := into.(*v1alpha1.BudgetList); ok {
		for _, b := range s.budgets {
			list.Items = append(list.Items, *b.DeepCopy())
		}
	}
	return nil
}

func (w ledgerWriter) Update(_ context.Context, object client.Object, _ ...client.SubResourceUpdateOption) error {
	b := object.(*v1alpha1.Budget)
	if w.server.writes++; w.server.beforeWrite != nil {
		if err := w.server.beforeWrite(b); err != nil {
			return err
		}
	}
	for _, stored := range w.server.budgets {
		if stored.Name == b.Name {
			b.DeepCopyInto(stored)
		}
	}
	return nil
}

func writeOf(name string) Write {
	return Write{Commit: true, PendingCharge: pendingChargeOf(Requests, name, name, 1)}
}

func TestWritesThatArriveDuringARoundShareTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := make(chan struct{})
		server := &ledgers{budgets: []*v1alpha1.Budget{budgetOf("a", 10)}, beforeWrite: func(*v1alpha1.Budget) error { <-slow; return nil }}
		ledger, admitted := NewLiveLedger(server), make(chan string, 50)
		for i := range cap(admitted) {
			go func() {
				if outcome, err := ledger.Admit(t.Context(), writeOf(fmt.Sprint(i))); err == nil && !outcome.refused() {
					admitted <- fmt.Sprint(i)
				}
			}()
			synctest.Wait()
		}
		close(slow)
		synctest.Wait()
		if entries := len(server.budgets[0].Status.PendingCharges); len(admitted) != 10 || entries != 10 || server.writes != 2 {
			t.Errorf("%d admitted with %d entries in %d writes, want 10, 10 and 2", len(admitted), entries, server.writes)
		}
	})
}

func TestRefusalAfterAConflictLeavesNothingInAnotherBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &ledgers{budgets: []*v1alpha1.Budget{budgetOf("a", 10), budgetOf("b", 10)}}
		server.beforeWrite = func(b *v1alpha1.Budget) error {
			if b.Name == "a" {
				return nil
			}
			server.budgets[1].Status.Used = gpus(10)
			return apierrors.NewConflict(schema.GroupResource{}, b.Name, nil)
		}
		outcome, err := NewLiveLedger(server).Admit(t.Context(), writeOf("job"))
		if left := server.budgets[0].Status.PendingCharges; err != nil || !outcome.refused() || len(left) > 0 {
			t.Errorf("got %+v and %v, with %v left", outcome, err, left)
		}
		time.Sleep(contention) // The ledger pauses after a conflict, and must have stopped when the test ends.
	})
}

func TestAbandonedWriteIsNeverAdmittedAndGivesItsShareBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		server := &ledgers{budgets: []*v1alpha1.Budget{budgetOf("a", 10)}, beforeWrite: func(*v1alpha1.Budget) error { cancel(); return nil }}
		ledger := NewLiveLedger(server)
		for range 2 {
			if _, err := ledger.Admit(ctx, writeOf("job")); !errors.Is(err, context.Canceled) {
				t.Errorf("got %v", err)
			}
			synctest.Wait()
			if left := server.budgets[0].Status.PendingCharges; len(left) > 0 {
				t.Errorf("it left %v", left)
			}
		}
	})
}

func TestUnwritableLedgerStopsAWriteUnlessItOnlyWarns(t *testing.T) {
	for _, action := range []admissionregistrationv1.ValidationAction{admissionregistrationv1.Deny, admissionregistrationv1.Warn} {
		synctest.Test(t, func(t *testing.T) {
			broken := errors.New("broken")
			server := &ledgers{budgets: []*v1alpha1.Budget{budgetOf("a", 10)}, beforeWrite: func(*v1alpha1.Budget) error { return broken }}
			server.budgets[0].Spec.ValidationActions = []admissionregistrationv1.ValidationAction{action}
			if _, err := NewLiveLedger(server).Admit(t.Context(), writeOf("job")); errors.Is(err, broken) != (action == admissionregistrationv1.Deny) {
				t.Errorf("under %s: %v", action, err)
			}
		})
	}
}

func TestFullLedgerTakesNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &ledgers{budgets: []*v1alpha1.Budget{budgetOf("a", 10)}}
		server.budgets[0].Status.PendingCharges = make([]v1alpha1.PendingCharge, v1alpha1.MaxPendingCharges)
		if outcome, err := NewLiveLedger(server).Admit(t.Context(), writeOf("job")); err != nil || !outcome.refused() || server.writes > 0 {
			t.Errorf("got %+v and %v, after %d writes", outcome.Objections, err, server.writes)
		}
	})
}

// The schema would refuse the whole ledger over such an entry, and with it everyone's writes.
func TestWriteWithHundredsOfResourcesFitsTheLedger(t *testing.T) {
	server, write := &ledgers{budgets: []*v1alpha1.Budget{budgetOf("a", 10)}}, writeOf("job")
	for i := range 300 {
		write.Resources[corev1.ResourceName(fmt.Sprint("example.com/device-", i))] = write.Resources[gpu]
	}
	if _, err := NewLiveLedger(server).Admit(t.Context(), write); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(gpus(1), corev1.ResourceList(server.budgets[0].Status.PendingCharges[0].Resources)); diff != "" {
		t.Errorf("the entry (-want +got):\n%s", diff)
	}
}

func TestWhyALiveLedgerRefuses(t *testing.T) {
	const checkControllers = "; try again, and if this lasts, check that Usher's controllers run"
	for name, tc := range map[string]struct {
		change func(*v1alpha1.Budget, *Write)
		want   string
		// waits means that the controller could remove the reason, and so is given time to.
		waits bool
	}{
		"nothing": {change: func(b *v1alpha1.Budget, _ *Write) { b.Status.Used = gpus(9) }},
		"a limit": {
			change: func(b *v1alpha1.Budget, _ *Write) { b.Status.Used = gpus(10) },
			want:   "would take a to 11 of 10 nvidia.com/gpu; 0 are free, with 10 used and 1 asked for",
		},
		"a DRA claim": {
			change: func(_ *v1alpha1.Budget, w *Write) { w.Uncountable = true },
			want:   "has a DRA resource claim, whose devices cannot be counted; ask for them as a resource such as nvidia.com/gpu",
		},
		"a new spec": {change: func(b *v1alpha1.Budget, _ *Write) { b.Generation++ }, want: "what exists is not counted yet" + checkControllers, waits: true},
		"a new namespace": {
			change: func(b *v1alpha1.Budget, _ *Write) { b.Status.CountedVersions = nil }, want: "what exists is not counted yet" + checkControllers, waits: true,
		},
		"a template that is changing": {
			change: func(b *v1alpha1.Budget, w *Write) {
				w.Templates = map[string]v1alpha1.Digest{"t": "old"}
				b.Status.PendingCharges = []v1alpha1.PendingCharge{{ID: "edit", Resource: Templates, Namespace: "a", Name: "t", Templates: map[string]v1alpha1.Digest{"t": "new"}}}
			},
			want: `a write to podtemplates/t, with another pod spec for PodTemplate "t", may still be stored; try again in a minute`, waits: true,
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			b, write, start := budgetOf("a", 10), writeOf("job"), time.Now()
			tc.change(b, &write)
			outcome, err := NewLiveLedger(&ledgers{budgets: []*v1alpha1.Budget{b}}).Admit(t.Context(), write)
			got := ""
			for _, objection := range outcome.Objections {
				got += objection.Message
			}
			if got != tc.want || err != nil || (time.Since(start) >= patience) != tc.waits {
				t.Errorf("%s: got %q and %v after %s", name, got, err, time.Since(start))
			}
		})
	}
}

func TestReleaseTakesBackOnlyItsOwnWrite(t *testing.T) {
	server := &ledgers{budgets: []*v1alpha1.Budget{budgetOf("a", 10)}}
	ledger := NewLiveLedger(server)
	for _, name := range []string{"kept", "released"} {
		if _, err := ledger.Admit(t.Context(), writeOf(name)); err != nil {
			t.Fatal(err)
		}
	}
	ledger.Release(t.Context(), writeOf("released"))
	if diff := cmp.Diff([]string{"kept"}, pendingIDs(server.budgets[0])); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestCachedBudgetsAreThoseThatSelectTheNamespace(t *testing.T) {
	server := &ledgers{budgets: []*v1alpha1.Budget{budgetOf("a", 1), budgetOf("all", 1), budgetOf("b", 1)}}
	for _, b := range []*v1alpha1.Budget{server.budgets[0], server.budgets[2]} {
		b.Spec.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"team": b.Name}}
	}
	if diff := cmp.Diff(server.budgets[:2], NewLiveLedger(server).CachedBudgets(t.Context(), "a")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
