package budget

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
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

func TestClaimsThatArriveDuringARoundShareTheNext(t *testing.T) {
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
}

func TestAbandonedClaimIsNeverAdmittedAndGivesItsShareBack(t *testing.T) {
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

func TestUnwritableLedgerStopsAClaimUnlessItOnlyWarns(t *testing.T) {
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
func TestClaimWithHundredsOfResourcesFitsTheLedger(t *testing.T) {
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
