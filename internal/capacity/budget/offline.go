package budget

import (
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	quota "k8s.io/apiserver/pkg/quota/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// OfflineLedger is the Ledger of a run over files. Every write that it admits counts from then on, so the
// outcome depends on the order of the writes.
type OfflineLedger struct {
	mu       sync.Mutex
	accounts []*account
	usage    *Usage
	input    Input
}

// Input is what an OfflineLedger needs to know of the files, and of the cluster behind them.
type Input interface {
	// Selects reports whether a budget selects a namespace.
	Selects(ctx context.Context, b *v1alpha1.Budget, namespace string) (bool, error)
	// Load adds to usage what a budget needs to judge a charge in a namespace. It fails if some of
	// that is unknown.
	Load(ctx context.Context, usage *Usage, b *v1alpha1.Budget, namespace string, c *Charge) error
	// Autoscaler returns the least and the most replicas of a workload that has one.
	Autoscaler(namespace string, workload Reference) (least, most int64, ok bool)
}

type account struct {
	judge
	before corev1.ResourceList
	// declared is what the files themselves keep running, and headroom what their autoscalers could add.
	declared, headroom corev1.ResourceList
	// refused has the largest refused demand of each object.
	refused map[Key]corev1.ResourceList
	// largest has the shares that messages name, once one has needed them or a write has added to them.
	largest map[amount][]Share
}

var _ Ledger = (*OfflineLedger)(nil)

// NewOfflineLedger starts from each budget's status. usage has what is known of the objects behind that,
// so that one of them which is written again is not counted twice.
func NewOfflineLedger(budgets []*v1alpha1.Budget, usage *Usage, input Input) *OfflineLedger {
	l := &OfflineLedger{usage: usage, input: input}
	for _, b := range budgets {
		a := &account{declared: corev1.ResourceList{}, headroom: corev1.ResourceList{}, refused: map[Key]corev1.ResourceList{}, largest: map[amount][]Share{}}
		a.judge = judge{tally: newTally(b, usage, b.Status.Used), budget: b, shares: a.largestShares}
		a.before = a.held.DeepCopy()
		l.accounts = append(l.accounts, a)
	}
	return l
}

// accountsFor returns those of a namespace that concerns accepts, with what they need to judge some charges.
func (l *OfflineLedger) accountsFor(ctx context.Context, namespace string, concerns func(*v1alpha1.Budget) bool, charges ...*Charge) (accounts []*account, outcome Outcome, _ error) {
	for _, a := range l.accounts {
		if !concerns(a.budget) {
			continue
		}
		selected, err := l.input.Selects(ctx, a.budget, namespace)
		for _, c := range charges {
			if selected && err == nil {
				err = l.input.Load(ctx, l.usage, a.budget, namespace, c)
			}
		}
		if err != nil {
			return nil, Outcome{}, fmt.Errorf("%s: %w", a.budget.Name, err)
		} else if selected {
			accounts, outcome.Budgets = append(accounts, a), append(outcome.Budgets, a.budget)
		}
	}
	return accounts, outcome, nil
}

// Admit implements Ledger.
func (l *OfflineLedger) Admit(ctx context.Context, write Write) (Outcome, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	concerns := write.Concerns
	// A request's templates matter only to a write of one of them, and a claim only to its pods.
	if write.Resources != nil {
		concerns = func(b *v1alpha1.Budget) bool {
			return write.Uncountable && LimitsDevices(b) || !write.Gated && write.mayCountIn(b) && (!IsClaimed(write.Resource) || l.usage.hasClaimants(write.Namespace))
		}
	}
	accounts, outcome, err := l.accountsFor(ctx, write.Namespace, concerns, &write.Charge)
	if len(accounts) == 0 {
		return outcome, err
	}

	added, steps := l.usage.additionOf(&write), make([]step, len(accounts))
	for i, a := range accounts {
		steps[i] = a.plan(new(write.entryFor(a.budget, added)))
		outcome.Objections = append(outcome.Objections, a.objectionsTo(&write, added, steps[i])...)
	}
	for i, a := range accounts {
		if !write.Commit || refused(outcome.Objections) {
			a.refused[write.Key] = quota.Max(a.refused[write.Key], steps[i].growth)
			continue
		}
		a.apply(steps[i])
		addTo(a.declared, steps[i].growth)
		if write.Request == "" && write.After == "" {
			a.noteShare(write.Namespace, Reference{KindOf(write.Resource).Kind, write.Name}, added.total())
		}
	}
	return outcome, nil
}

func (u *Usage) hasClaimants(namespace string) bool {
	return u.stored[namespace] != nil && len(u.stored[namespace].claimants) > 0
}

// Forecast implements Ledger. No pod follows a workload here, so it is charged in their place, at its
// autoscaler's minimum. Long-running workloads that cannot all fit are refused, whatever else runs.
func (l *OfflineLedger) Forecast(ctx context.Context, w Workload) (Outcome, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	least, most := w, w
	minimum, maximum, autoscaled := l.input.Autoscaler(w.Namespace, w.Reference)
	if autoscaled {
		least, most = w.scaledTo(minimum), w.scaledTo(maximum)
	}
	var charges []*Charge
	for i := range w.Pods {
		charges = append(charges, &w.Pods[i].Charge)
	}
	accounts, outcome, err := l.accountsFor(ctx, w.Namespace, func(b *v1alpha1.Budget) bool { return w.Concerns(b) || most.Concerns(b) }, charges...)
	if len(accounts) == 0 {
		return outcome, err
	}

	atLeast, atMost := l.usage.sizeOf(w.Namespace, least.Pods), l.usage.sizeOf(w.Namespace, most.Pods)
	commits := make([]func(admitted bool), len(accounts))
	for i, a := range accounts {
		f := l.usage.forecast(&a.judge, &w)
		s, peak := f.stepTo(atLeast), f.stepTo(atMost)
		// What the cluster runs of the workload already is in the budget's usage, and not in the step.
		declared := quota.Add(s.growth, Growth(Growth(f.before.total, atLeast.total), atLeast.total))
		for _, name := range Limited(a.budget) {
			if o := a.objectionTo(f, name, atLeast, s, declared); o != nil {
				outcome.Objections = append(outcome.Objections, *o)
			} else if total, limit := plus(plus(a.held[name], a.headroom[name]), peak.growth[name]), a.budget.Spec.Limits[name]; exceeds(peak.growth[name], s.growth[name]) && exceeds(total, limit) {
				outcome.Objections = append(outcome.Objections, Objection{Budget: a.budget, Advisory: true, Message: fmt.Sprintf(
					"at its autoscaler's maximum of %d replicas, it would take %s to %s of %s %s", maximum, a.budget.Name, format(total, limit), &limit, name)})
			}
		}
		commits[i] = func(admitted bool) {
			if !admitted {
				a.refused[Key{w.Kind, w.Namespace, w.Name}] = s.growth
				return
			}
			a.apply(s)
			addTo(a.headroom, Growth(s.growth, peak.growth))
			a.noteShare(w.Namespace, w.Reference, atLeast.byRequest[""])
			if w.LongRunning {
				addTo(a.declared, declared)
			}
		}
	}
	for _, commit := range commits {
		commit(w.Commit && !refused(outcome.Objections))
	}
	return outcome, nil
}

// objectionTo is the gravest objection of one limit to a workload, or nil.
func (a *account) objectionTo(f *forecast, name corev1.ResourceName, at size, s step, declared corev1.ResourceList) *Objection {
	oversize := f.oversize(name)
	switch {
	case oversize != nil && !oversize.Advisory:
		return oversize
	case f.workload.LongRunning && isPositive(s.growth[name]) && exceeds(plus(a.declared[name], declared[name]), a.budget.Spec.Limits[name]):
		return &Objection{Budget: a.budget, Message: a.describeShortage(f.workload.Namespace, name, Growth(f.before.total, at.total), s)}
	case oversize != nil:
		return oversize
	}
	return f.shortage(name, at, s)
}

func (w Workload) scaledTo(replicas int64) Workload {
	w.Pods = slices.Clone(w.Pods)
	for i := range w.Pods {
		w.Pods[i].Count = max(w.Pods[i].Count/max(w.Replicas, 1), 1) * replicas
	}
	return w
}

func (a *account) largestShares(namespace string, name corev1.ResourceName) []Share {
	key := amount{part{Key: Key{Namespace: namespace}}, name}
	if _, ok := a.largest[key]; !ok {
		a.largest[key] = a.usage.Shares(namespace, name)
	}
	return a.largest[key]
}

// noteShare lets later messages name an object that was admitted.
func (a *account) noteShare(namespace string, holder Reference, held corev1.ResourceList) {
	for name := range only(held, a.budget.Spec.Limits) {
		shares := slices.DeleteFunc(a.largestShares(namespace, name), func(s Share) bool { return s.Reference == holder })
		shares = append(shares, Share{Reference: holder, Held: held[name]})
		slices.SortFunc(shares, largestFirst)
		a.largest[amount{part{Key: Key{Namespace: namespace}}, name}] = shares[:min(len(shares), sharesShown)]
	}
}

// Release implements Ledger. Files do not change during a run, so nothing is ever taken back.
func (*OfflineLedger) Release(context.Context, Write, []*v1alpha1.Budget) {}

// NameForRetry implements Ledger. No write is lost here.
func (*OfflineLedger) NameForRetry(context.Context, string, string) string { return "" }

// MaySelect implements Ledger.
func (l *OfflineLedger) MaySelect(ctx context.Context, namespace string) bool {
	return slices.ContainsFunc(l.accounts, func(a *account) bool {
		selected, err := l.input.Selects(ctx, a.budget, namespace)
		return selected || err != nil
	})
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
				a.budget.Name, name, InNotationOf(a.before[name], limit), InNotationOf(a.held[name], limit), InNotationOf(refused[name], limit), limit,
			})
		}
	}
	return lines
}
