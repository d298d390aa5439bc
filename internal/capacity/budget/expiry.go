package budget

import (
	"time"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// LandingTime is how long after its admission a write can still be stored: the API server gives
// up on one after 34 seconds, and the rest is a margin.
const LandingTime = 40 * time.Second

// Expiry finds the lost writes in one budget's ledger. It times each pending charge from when it
// first saw it, which needs no agreement between clocks: a restart only makes them last longer.
type Expiry struct {
	firstSeen map[string]time.Time
	// lost outlives a settlement that met a conflict. To read the objects again for each attempt
	// would take so long that, on a busy ledger, the next would meet one too.
	lost map[string]bool
}

// Lost returns the IDs of the pending charges that are too old to land, and for which over holds.
func (e *Expiry) Lost(charges []v1alpha1.PendingCharge, now time.Time, over func(*v1alpha1.PendingCharge) (bool, error)) (_ map[string]bool, err error) {
	before := *e
	e.firstSeen, e.lost = map[string]time.Time{}, map[string]bool{}
	for i := range charges {
		r := &charges[i]
		first, known := before.firstSeen[r.ID]
		if !known {
			first = now
		}
		lost := before.lost[r.ID]
		if !lost && err == nil && now.Sub(first) >= LandingTime {
			lost, err = over(r)
		}
		e.firstSeen[r.ID], e.lost[r.ID] = first, lost
	}
	return e.lost, err
}

// MayExpire reports whether a pending charge that is too old to land may go, given what the API server
// has under its name, which may be nil. One that did land stays until the view reaches it.
func (u *Usage) MayExpire(r *v1alpha1.PendingCharge, stored *Holder) bool {
	return !Landed(r, stored) || u.Has(stored.Resource, stored.Version)
}
