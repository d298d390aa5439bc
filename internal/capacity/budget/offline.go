package budget

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/pod"
)

// OfflineLedger is the Ledger of a run over files. Every write that it admits is stored at once, so the
// outcome depends on the order of the writes.
type OfflineLedger struct {
	mu       sync.Mutex
	accounts []*account
	usage    *Usage
	selects  SelectsFunc
}

// SelectsFunc reports whether a budget selects a namespace.
type SelectsFunc func(ctx context.Context, b *v1alpha1.Budget, namespace string) (bool, error)

type account struct {
	budget *v1alpha1.Budget
	before corev1.ResourceList
	// refused has the largest refused demand of each object.
	refused map[Key]corev1.ResourceList
}

var _ Ledger = (*OfflineLedger)(nil)

// NewOfflineLedger starts from each budget's status. usage has what is known of the objects behind that,
// so that one of them which is claimed again is not counted twice.
func NewOfflineLedger(budgets []*v1alpha1.Budget, usage *Usage, selects SelectsFunc) *OfflineLedger {
	t := &OfflineLedger{usage: usage, selects: selects}
	for _, b := range budgets {
		before := corev1.ResourceList{}
		for name := range b.Spec.Limits {
			before[name] = Held(&b.Status, name)
		}
		b = b.DeepCopy()
		b.Status = v1alpha1.BudgetStatus{Used: before.DeepCopy()}
		t.accounts = append(t.accounts, &account{budget: b, before: before, refused: map[Key]corev1.ResourceList{}})
	}
	return t
}

// Admit implements Ledger.
func (l *OfflineLedger) Admit(ctx context.Context, write Write) (outcome Outcome, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()

	key := keyOf(&write.PendingCharge)
	if earlier := l.usage.Get(key); earlier != nil && write.After == "" && write.Covered == nil {
		write.Covered = l.usage.charge(earlier)
	}
	var accounts []*account
	for _, a := range l.accounts {
		if write.Resources != nil && !write.Uncountable && !slices.ContainsFunc(Limited(a.budget), write.asks) {
			continue
		}
		if selected, err := l.selects(ctx, a.budget, write.Namespace); err != nil {
			return Outcome{}, err
		} else if selected {
			accounts, outcome.Budgets = append(accounts, a), append(outcome.Budgets, a.budget)
			outcome.Objections = append(outcome.Objections, judge(a.budget, &write)...)
		}
	}
	nameHolders(outcome.Objections, &write, func() *Usage { return l.usage })

	added := corev1.ResourceList{}
	for name := range write.Resources {
		added[name] = uncovered(&write.PendingCharge, name)
	}
	admitted := write.Commit && !outcome.refused()
	for _, a := range accounts {
		if admitted {
			addTo(a.budget.Status.Used, added)
		} else {
			a.refused[key] = pod.AddResources(a.refused[key], Growth(a.refused[key], added))
		}
	}
	if admitted && write.Request == "" && len(added) > 0 {
		addTo(added, write.Covered)
		l.usage.Put(Holder{Key: key, Charge: Charge{Resources: added}})
	}
	return outcome, nil
}

// Release implements Ledger. Files do not change during a run, so nothing is ever taken back.
func (*OfflineLedger) Release(context.Context, Write) {}

// CachedBudgets implements Ledger.
func (l *OfflineLedger) CachedBudgets(ctx context.Context, namespace string) []*v1alpha1.Budget {
	outcome, _ := l.Admit(ctx, Write{PendingCharge: v1alpha1.PendingCharge{Namespace: namespace}})
	return outcome.Budgets
}

// Line is one limit of one budget after a run.
type Line struct {
	Budget   string
	Resource corev1.ResourceName
	// After adds what was admitted to Before, and Refused is what was not.
	Before, After, Refused, Limit resource.Quantity
}

// Lines lists every limit, in order.
func (l *OfflineLedger) Lines() (lines []Line) {
	for _, a := range l.accounts {
		refused := corev1.ResourceList{}
		for _, resources := range a.refused {
			addTo(refused, resources)
		}
		for _, name := range Limited(a.budget) {
			limit := a.budget.Spec.Limits[name]
			lines = append(lines, Line{
				a.budget.Name, name, inNotationOf(a.before[name], limit), inNotationOf(a.budget.Status.Used[name], limit), inNotationOf(refused[name], limit), limit,
			})
		}
	}
	return lines
}
