package proxypool

import (
	"slices"
	"time"

	"github.com/usher-k8s/usher/internal/egress/pool"
)

// firstProbeTime is how long a new External member may take to pass its first probe.
const firstProbeTime = 20 * time.Second

// external is an External member as the plan sees it.
type external struct {
	name, entry string
	created     time.Time
	health      health
	// oldRevision means that it was made for another healthCheck.
	oldRevision, deleting bool
}

// listing is all that a plan for the External members is made from.
type listing struct {
	entries []pool.Entry
	members []external
	// refused has the IDs of the entries whose members were not admitted.
	refused map[string]bool
	now     time.Time
}

// listPlan is the next step towards a vendor's list.
type listPlan struct {
	create []pool.Entry
	retire []string
	// settles is when the next new member stops being waited for, or zero.
	settles time.Time
}

// plan lets members that have left the list serve while their like are starting, so that a new password on
// every line interrupts nothing. A member with an old healthCheck serves until its successor is ready.
func (l listing) plan() (p listPlan) {
	current, listed, starting := map[string]external{}, map[string]bool{}, 0
	for _, m := range l.members {
		if !m.oldRevision {
			current[m.entry] = m
		}
	}
	for _, e := range l.entries {
		listed[e.ID] = true
		switch m, exists := current[e.ID]; {
		case !exists && !l.refused[e.ID]:
			p.create = append(p.create, e)
			starting++
		case exists && m.health != up && l.now.Sub(m.created) < firstProbeTime:
			p.settles = earliest(p.settles, m.created.Add(firstProbeTime))
			starting++
		}
	}
	for _, m := range l.members {
		switch {
		case m.deleting, listed[m.entry] && (!m.oldRevision || m.health != down && current[m.entry].health != up):
		case !listed[m.entry] && m.health == up && starting > 0:
			starting--
		default:
			p.retire = append(p.retire, m.name)
		}
	}
	slices.Sort(p.retire)
	return p
}
