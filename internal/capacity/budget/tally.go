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

// Tally is the Ledger of a run over files. Every claim that it admits is stored at once, so the
// outcome depends on the order of the claims.
type Tally struct {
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

var _ Ledger = (*Tally)(nil)

// NewTally starts from each budget's status. usage has what is known of the objects behind that,
// so that one of them which is claimed again is not counted twice.
func NewTally(budgets []*v1alpha1.Budget, usage *Usage, selects SelectsFunc) *Tally {
	t := &Tally{usage: usage, selects: selects}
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

// Claim implements Ledger.
func (t *Tally) Claim(ctx context.Context, claim Claim) (outcome Outcome, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()

	key := keyOf(&claim.Reservation)
	if earlier := t.usage.Get(key); earlier != nil && claim.After == "" && claim.Covered == nil {
		claim.Covered = t.usage.charge(earlier)
	}
	var accounts []*account
	for _, a := range t.accounts {
		if claim.Resources != nil && !claim.Uncountable && !slices.ContainsFunc(Limited(a.budget), claim.asks) {
			continue
		}
		if selected, err := t.selects(ctx, a.budget, claim.Namespace); err != nil {
			return Outcome{}, err
		} else if selected {
			accounts, outcome.Budgets = append(accounts, a), append(outcome.Budgets, a.budget)
			outcome.Objections = append(outcome.Objections, judge(a.budget, &claim)...)
		}
	}
	nameHolders(outcome.Objections, &claim, func() *Usage { return t.usage })

	added := corev1.ResourceList{}
	for name := range claim.Resources {
		added[name] = uncovered(&claim.Reservation, name)
	}
	admitted := claim.Commit && !outcome.refused()
	for _, a := range accounts {
		if admitted {
			addTo(a.budget.Status.Used, added)
		} else {
			a.refused[key] = pod.AddResources(a.refused[key], Growth(a.refused[key], added))
		}
	}
	if admitted && claim.Request == "" && len(added) > 0 {
		addTo(added, claim.Covered)
		t.usage.Put(Holder{Key: key, Resources: added})
	}
	return outcome, nil
}

// Release implements Ledger. Files do not change during a run, so nothing is ever taken back.
func (*Tally) Release(context.Context, Claim) {}

// Glance implements Ledger.
func (t *Tally) Glance(ctx context.Context, namespace string) []*v1alpha1.Budget {
	outcome, _ := t.Claim(ctx, Claim{Reservation: v1alpha1.Reservation{Namespace: namespace}})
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
func (t *Tally) Lines() (lines []Line) {
	for _, a := range t.accounts {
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
