package budget

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
)

// Follow says that an entry's object exists already, as that of earlier, though no budget's status counts it. What
// it held then keeps its room, and only growth can be refused. An entry may follow itself.
//
// Under a budget that is new to the object or stricter than it was, the object is charged as a new one.
func (e *Entry) Follow(earlier *Entry) {
	if earlier == nil || (earlier.write == nil) != (e.write == nil) || (earlier.workload == nil) != (e.workload == nil) {
		return
	}
	for _, a := range e.accounts {
		if !slices.ContainsFunc(earlier.accounts, a.isNoStricterThan) {
			return
		}
	}
	e.earlier = earlier
}

func (a *account) isNoStricterThan(earlier *account) bool {
	if a.budget.Name != earlier.budget.Name || Denies(a.budget) && !Denies(earlier.budget) {
		return false
	}
	for name, limit := range a.budget.Spec.Limits {
		if before, ok := earlier.budget.Spec.Limits[name]; !ok || exceeds(before, limit) {
			return false
		}
	}
	return true
}

// keepsWrite reports whether an entry's write asks for nothing beyond the one that it follows.
func (e *Entry) keepsWrite() bool {
	if e.earlier == nil || e.write == nil {
		return false
	}
	now, before := e.write.Charge, e.earlier.write.Charge
	grows := len(Growth(before.Resources, now.Resources)) > 0
	now.Resources, before.Resources = nil, nil
	return !grows && equality.Semantic.DeepEqual(now, before)
}

// keepWorkloads gives each lasting workload the room that it had, or as much of that as it still needs.
func (l *OfflineLedger) keepWorkloads(entries []*Entry) {
	for _, e := range entries {
		if e.earlier == nil || e.workload == nil || len(e.accounts) == 0 {
			continue
		}
		w := newOfflineWorkload(e)
		if !w.lasts() {
			continue
		}
		before, _ := e.earlier.podRange()
		kept := w.least.within(l.usage.sizeOf(e.workload.Namespace, before))
		for i, a := range w.accounts {
			s := w.stepIn(&a.judge, kept.beyond(w.running[i]))
			a.apply(s)
			a.spend(w.spendingOf(s.growth))
			a.declared.apply(w.stepIn(&a.declared, kept))
		}
	}
}
