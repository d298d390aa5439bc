package budget

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// ticket is a write that waits for one budget's answer.
type ticket struct {
	Write
	// namespace is nil in a ticket that only takes back the write's pending charge.
	namespace *corev1.Namespace
	waitUntil time.Time
	abandoned <-chan struct{}
	done      chan struct{}

	answer
	err error
}

// answer is what one round makes of a ticket.
type answer struct {
	// budget is nil if it turns out not to select the namespace.
	budget     *v1alpha1.Budget
	objections []Objection
	// restsOnLedger means that the answer could be another from a newer version of the budget.
	restsOnLedger bool
	// coveredBy, if set, is a request that must still count once the answer is stored.
	coveredBy *Holder
}

const checkControllers = "; try again, and if this lasts, check that Usher's controllers run"

// decide answers each ticket, in order, and reports whether the budget must be written for that. It
// starts by removing the tickets' own entries, which a write that failed with no telling may have
// stored. So a write that is refused in the end has no pending charge.
func (u *Usage) decide(b *v1alpha1.Budget, tickets []*ticket) (changed bool) {
	own := map[string]bool{}
	for _, t := range tickets {
		own[t.ID], t.answer = true, answer{restsOnLedger: true}
	}
	ownEntries := func() (ids []string) {
		for i := range b.Status.PendingCharges {
			if id := b.Status.PendingCharges[i].ID; own[id] {
				ids = append(ids, id)
			}
		}
		slices.Sort(ids)
		return ids
	}
	before := ownEntries()
	b.Status.PendingCharges = slices.DeleteFunc(b.Status.PendingCharges, func(c v1alpha1.PendingCharge) bool { return own[c.ID] })

	j, exact := u.judgeFor(b)
	selector := Selector(b)
	for _, t := range tickets {
		if t.namespace != nil && !t.isAbandoned() && selector.Matches(labels.Set(t.namespace.Labels)) {
			t.budget = b
			u.answer(t, j, exact)
		}
	}
	return !slices.Equal(before, ownEntries())
}

// judgeFor settles a budget, and returns its judge. From a view that is behind it cannot, and the
// judge then goes by the ledger alone, which may refuse what would fit.
func (u *Usage) judgeFor(b *v1alpha1.Budget) (_ *judge, exact bool) {
	counted := NewUsage()
	if exact = b.Status.ObservedGeneration == b.Generation && !u.Behind(b); exact {
		u.Settle(b, nil)
		u.Stamp(b)
		counted = u
	}
	return &judge{tally: newTally(b, counted, b.Status.Used), budget: b, shares: u.Shares, inFlight: true}, exact
}

func (u *Usage) answer(t *ticket, j *judge, exact bool) {
	b, a := j.budget, u.additionOf(&t.Write)
	entry := t.entryFor(b, a)
	resolvable := u.canResolve(&t.Write, b)
	if resolvable && !mustBeKept(&entry, b) && len(t.Uncountable) == 0 {
		t.restsOnLedger = false
		return
	}

	counted := b.Status.ObservedGeneration == b.Generation && HoursAreCounted(b, t.Now) &&
		!newer(v1alpha1.ResourceVersion(t.namespace.ResourceVersion), b.Status.CountedVersions[Namespaces])
	full := len(b.Status.PendingCharges) >= v1alpha1.MaxPendingCharges
	var wait string
	switch {
	case !resolvable:
		wait = "this replica of Usher has yet to see the latest classes or claims; try again, and if this lasts, check its log"
	case !counted && asksFor(&entry, b):
		wait = "what exists is not counted yet" + checkControllers
	case t.Commit && full:
		wait = "too many writes are in flight" + checkControllers
	case t.Commit:
		wait = rivalOf(&t.Write, &entry, b)
	}

	s := j.plan(&entry)
	if wait == "" {
		t.objections = j.objectionsTo(&t.Write, a, s, t.doubtful(j, a, s)...)
		for i := range t.objections {
			t.objections[i].transient = !exact
		}
	} else if Denies(b) {
		t.objections = []Objection{{Budget: b, Message: wait, transient: true}}
	}
	if t.Commit && !refused(t.objections) && !full && len(entry.Claims) <= v1alpha1.MaxPendingClaims {
		b.Status.PendingCharges = append(b.Status.PendingCharges, entry)
		j.apply(s)
	}
}

// doubtful lists the resources that are above their limit, and to which a write seems to add nothing
// because a stored object covers it. That object may be gone, and another replica may have given its
// room away. Only a request is worth a second look, since its pods must start under a lowered limit.
func (t *ticket) doubtful(j *judge, a addition, s step) (names []corev1.ResourceName) {
	asked, request := a.total(), j.usage.Get(Key{Requests, t.Namespace, t.Request})
	for name, limit := range j.budget.Spec.Limits {
		switch {
		case !isPositive(asked[name]) || isPositive(s.growth[name]) || !exceeds(j.held[name], limit):
		case request != nil && !exceeds(asked[name], a.own[name]):
			t.coveredBy = &Holder{Key: request.Key, UID: request.UID}
		default:
			names = append(names, name)
		}
	}
	return names
}

// canResolve reports whether the view is recent enough to say what a write adds to a budget.
func (u *Usage) canResolve(w *Write, b *v1alpha1.Budget) bool {
	switch {
	case LimitsDevices(b) && (len(w.Claims) > 0 || IsClaimed(w.Resource)):
		return !u.Behind(b)
	case w.NeedsClasses(b):
		return !u.behindIn(b, gpuClasses, deviceClasses, Nodes)
	}
	return true
}

// unfinished reports whether the ticket needs another round after one that ended with err.
func (t *ticket) unfinished(err error) bool {
	patient := time.Now().Before(t.waitUntil)
	if t.err = err; err != nil {
		// One whose caller has gone stays only to take back its pending charge.
		return patient || apierrors.IsConflict(err) && !t.isAbandoned()
	}
	return patient && refused(t.objections) && !slices.ContainsFunc(t.objections, func(o Objection) bool { return !o.transient })
}

func (t *ticket) isAbandoned() bool {
	select {
	case <-t.abandoned:
		return true
	default:
		return false
	}
}
