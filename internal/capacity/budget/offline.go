package budget

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// OfflineLedger keeps the budgets of a run over files. Each object is reviewed with an Entry of its own, in
// parallel, which only notes what it asks for. Settle then gives out the room, in an order that does not
// depend on timing.
type OfflineLedger struct {
	accounts []*account
	input    Input
	// selections maps a namespace to a function that returns its []selection.
	selections sync.Map

	// mu guards the rest, and the calls that load into usage.
	mu    sync.Mutex
	usage *Usage
	// claims has the claims and templates that entries name, as they will be.
	claims map[Key]*Holder
}

// Input is what an OfflineLedger needs to know of the files, and of the cluster behind them.
type Input interface {
	// Selects reports whether a budget selects a namespace. It is safe for concurrent use.
	Selects(ctx context.Context, b *v1alpha1.Budget, namespace string) (bool, error)
	// LoadStored adds to usage what a namespace has before the files are applied, as far as that can be
	// read. It fails if requests or pods cannot.
	LoadStored(ctx context.Context, usage *Usage, namespace string) error
	// LoadDevices adds to usage the classes that a budget needs to judge a charge, and returns the
	// charge's claims and templates. It fails if some of that is unknown.
	LoadDevices(ctx context.Context, usage *Usage, b *v1alpha1.Budget, namespace string, c *Charge) ([]*Holder, error)
}

// NewOfflineLedger starts from each budget's status. usage has what is known of the objects behind that,
// so that one of them which is written again is not counted twice.
func NewOfflineLedger(budgets []*v1alpha1.Budget, usage *Usage, input Input) *OfflineLedger {
	l := &OfflineLedger{usage: usage, input: input, claims: map[Key]*Holder{}}
	for _, b := range budgets {
		l.accounts = append(l.accounts, newAccount(b, usage))
	}
	return l
}

// selection is a budget that selects a namespace, or if there is an error, may do so.
type selection struct {
	*account
	err error
}

func (l *OfflineLedger) selecting(ctx context.Context, namespace string) []selection {
	find, _ := l.selections.LoadOrStore(namespace, sync.OnceValue(func() (found []selection) {
		for _, a := range l.accounts {
			if selected, err := l.input.Selects(ctx, a.budget, namespace); selected || err != nil {
				found = append(found, selection{a, err})
			}
		}
		return found
	}))
	return find.(func() []selection)()
}

// accountsFor returns those of a namespace that concerns accepts, with what they need to judge some charges.
func (l *OfflineLedger) accountsFor(ctx context.Context, namespace string, concerns func(*v1alpha1.Budget) bool, charges ...*Charge) (accounts []*account, _ error) {
	for _, s := range l.selecting(ctx, namespace) {
		if !concerns(s.budget) {
			continue
		}
		for _, c := range charges {
			if s.err == nil {
				s.err = l.load(ctx, s.budget, namespace, c)
			}
		}
		if s.err != nil {
			return nil, fmt.Errorf("%s: %w", s.budget.Name, s.err)
		}
		accounts = append(accounts, s.account)
	}
	return accounts, nil
}

func (l *OfflineLedger) load(ctx context.Context, b *v1alpha1.Budget, namespace string, c *Charge) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	// Unless it covers the charge, what is stored is only named in messages.
	if err := l.input.LoadStored(ctx, l.usage, namespace); err != nil && c.Request != "" {
		return err
	}
	if !c.NeedsClasses(b) {
		return nil
	}
	claims, err := l.input.LoadDevices(ctx, l.usage, b, namespace, c)
	for _, h := range claims {
		l.claims[h.Key] = h
	}
	return err
}

// hasClaimants reports whether a stored pod or request is waiting for the devices of a claim or a template.
func (l *OfflineLedger) hasClaimants(ctx context.Context, source *Write) (bool, error) {
	if !slices.ContainsFunc(l.selecting(ctx, source.Namespace), func(s selection) bool { return LimitsDevices(s.budget) }) {
		return false, nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.input.LoadStored(ctx, l.usage, source.Namespace)
	return err == nil && len(l.usage.stored[source.Namespace].claimantsOf(&Holder{Key: source.Key, Charge: source.Charge})) > 0, err
}

// Role is what an object is among the others of the files.
type Role struct {
	// Controlled means that it is a pod of a workload in the files. Pods names those of a workload.
	Controlled bool
	Pods       []string
	// Idle means that a workload is suspended or has finished, and WasIdle that the one it replaces was.
	Idle, WasIdle bool
	// Autoscaler is nil unless a workload has one that will act.
	Autoscaler *ReplicaRange
}

// ReplicaRange is the least and the most replicas that an autoscaler sets.
type ReplicaRange struct{ Least, Most int64 }

// Entry is the Ledger for the review of one object. Its outcomes have no objections, since those are
// known only after Settle.
type Entry struct {
	// Withdrawn may be set before Settle, for an object that will not be stored after all.
	Withdrawn bool
	// Objections are set by Settle.
	Objections []Objection

	ledger   *OfflineLedger
	role     Role
	accounts []*account
	// One of these is set if there are accounts.
	write    *Write
	workload *Workload
	// earlier is set by Follow.
	earlier *Entry
}

var _ Ledger = (*Entry)(nil)

// NewEntry is safe for concurrent use, and so are different entries.
func (l *OfflineLedger) NewEntry(role Role) *Entry { return &Entry{ledger: l, role: role} }

// Admit implements Ledger.
func (e *Entry) Admit(ctx context.Context, write Write) (outcome Outcome, err error) {
	if IsClaimed(write.Resource) {
		if claimed, err := e.ledger.hasClaimants(ctx, &write); !claimed {
			return outcome, err
		}
	}
	if write.Resource == Templates { // It holds nothing, and no request is in flight.
		accounts, err := e.ledger.accountsFor(ctx, write.Namespace, write.Concerns)
		return outcomeOf(accounts), err
	}
	hasTemplates := len(write.Templates) > 0
	write.Templates, e.write = nil, &write
	if e.accounts, err = e.ledger.accountsFor(ctx, write.Namespace, write.Concerns, &write.Charge); err != nil || !hasTemplates {
		return outcomeOf(e.accounts), err
	}
	// A request's charge lacks what its templates name and the files do not have, which any budget may limit.
	for _, s := range e.ledger.selecting(ctx, write.Namespace) {
		outcome.Budgets = append(outcome.Budgets, s.budget)
	}
	return outcome, nil
}

// Forecast implements Ledger. No pod follows a workload here, so it is charged in their place.
func (e *Entry) Forecast(ctx context.Context, w Workload) (_ Outcome, err error) {
	var charges []*Charge
	for i := range w.Pods {
		charges = append(charges, &w.Pods[i].Charge)
	}
	e.workload = &w
	_, most := e.podRange()
	largest := Workload{Pods: slices.Concat(w.Pods, most)}
	e.accounts, err = e.ledger.accountsFor(ctx, w.Namespace, largest.Concerns, charges...)
	return outcomeOf(e.accounts), err
}

func outcomeOf(accounts []*account) (outcome Outcome) {
	for _, a := range accounts {
		outcome.Budgets = append(outcome.Budgets, a.budget)
	}
	return outcome
}

// Selecting implements Ledger.
func (e *Entry) Selecting(ctx context.Context, namespace string, concerns func(*v1alpha1.Budget) bool) ([]*v1alpha1.Budget, error) {
	accounts, err := e.ledger.accountsFor(ctx, namespace, concerns)
	return outcomeOf(accounts).Budgets, err
}

// Release implements Ledger.
func (e *Entry) Release(context.Context, Write, []*v1alpha1.Budget) { e.Withdrawn = true }

// NameForRetry implements Ledger. No write is lost here.
func (*Entry) NameForRetry(context.Context, string, string) string { return "" }

// MaySelect implements Ledger.
func (e *Entry) MaySelect(ctx context.Context, namespace string) bool {
	return len(e.ledger.selecting(ctx, namespace)) > 0
}

// Settle charges the entries, and gives each its objections. What a cluster would refuse for lack of room
// comes before what would only wait for it. Within each step, the room goes in the order of the entries.
func (l *OfflineLedger) Settle(entries []*Entry) {
	chargeWrites := func(kept bool, wanted func(resource string) bool) {
		for _, e := range entries {
			if len(e.accounts) > 0 && e.write != nil && e.keepsWrite() == kept && wanted(e.write.Resource) {
				e.chargeWrite()
			}
		}
	}
	// A claim is charged for what it adds to stored pods, so the view must not have it before that.
	chargeWrites(true, IsClaimed)
	chargeWrites(false, IsClaimed)
	for _, h := range l.claims {
		l.usage.Put(*h)
	}
	chargeHolders := func(kept bool) {
		chargeWrites(kept, func(resource string) bool { return !IsClaimed(resource) && resource != Pods })
		chargeWrites(kept, func(resource string) bool { return resource == Pods })
	}
	chargeHolders(true)
	l.keepWorkloads(entries)
	chargeHolders(false)
	l.chargeWorkloads(entries)
}

func (e *Entry) chargeWrite() {
	w := e.write
	added := e.ledger.usage.additionOf(w)
	charges, steps := make([]v1alpha1.PendingCharge, len(e.accounts)), make([]step, len(e.accounts))
	for i, a := range e.accounts {
		charges[i] = w.entryFor(a.budget, added)
		steps[i] = a.plan(&charges[i])
		for _, o := range a.objectionsTo(w, added, steps[i]) {
			o.Field = w.Field
			e.Objections = append(e.Objections, o)
		}
	}
	admitted := w.Commit && !e.Withdrawn && !refused(e.Objections)
	if e.keepsWrite() {
		admitted, e.Objections = true, nil
	}
	for i, a := range e.accounts {
		if !admitted {
			a.noteRefusal(w.Key, steps[i].growth)
			continue
		}
		a.apply(steps[i])
		a.spend(spending{steps[i].growth, w.length(), w.Now})
		if e.role.Controlled { // Its workload speaks for it.
			continue
		}
		a.declared.apply(a.declared.plan(&charges[i]))
		if w.Request == "" && w.After == "" {
			a.noteShare(w.Namespace, Reference{KindOf(w.Resource).Kind, w.Name}, added.total())
		}
	}
}

// Lines lists every limit, in order.
func (l *OfflineLedger) Lines(now time.Time) (lines []Line) {
	for _, a := range l.accounts {
		refused := corev1.ResourceList{}
		for _, resources := range a.refused {
			addTo(refused, resources)
		}
		for _, name := range Limited(a.budget) {
			limit := a.budget.Spec.Limits[name]
			lines = append(lines, Line{
				Budget: a.budget.Name, Resource: name, Limit: limit,
				Before: InNotationOf(a.before[name], limit), After: InNotationOf(a.held[name], limit), Refused: InNotationOf(refused[name], limit),
			})
		}
		lines = append(lines, a.hoursLines(now)...)
	}
	return lines
}
