package budget

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// Behind reports whether the view lacks changes that a budget's usage already reflects, as it can
// after a change of leader. Settling from it would then lose them. A resource that the view has
// no version of is one that the cluster no longer serves.
func (u *Usage) Behind(b *v1alpha1.Budget) bool {
	for resource, version := range b.Status.CountedVersions {
		if u.current[resource] != "" && !u.Has(resource, version) {
			return true
		}
	}
	return false
}

// Uncounted lists the namespaces of a budget that changed since it was counted, and so may have
// joined it, and gives the newest of their versions.
func (u *Usage) Uncounted(b *v1alpha1.Budget) (names []string, newest v1alpha1.ResourceVersion) {
	selector := Selector(b)
	for name, namespace := range u.namespaces {
		if newer(namespace.version, b.Status.CountedVersions[Namespaces]) && selector.Matches(namespace.labels) {
			names = append(names, name)
			if newer(namespace.version, newest) {
				newest = namespace.version
			}
		}
	}
	return names, newest
}

// MarkCounted notes that a budget has counted what its namespaces up to a version brought with them.
func MarkCounted(b *v1alpha1.Budget, version v1alpha1.ResourceVersion) {
	advance(&b.Status, Namespaces, version)
}

// Settle recounts a budget that the view is not Behind. In the same step it removes each
// pending charge whose write the view has, and those in lost, whose writes can no longer land.
func (u *Usage) Settle(b *v1alpha1.Budget, lost map[string]bool) {
	status := &b.Status
	status.PendingCharges = slices.DeleteFunc(status.PendingCharges, func(r v1alpha1.PendingCharge) bool {
		_, deleted := u.gone[r.UID]
		return lost[r.ID] || deleted || Landed(&r, u.Get(keyOf(&r)))
	})
	pending := map[types.UID]bool{}
	for i := range status.PendingCharges {
		pending[status.PendingCharges[i].UID] = true
	}
	for i := range status.PendingCharges {
		status.PendingCharges[i].Covered = u.covered(&status.PendingCharges[i], pending)
	}
	status.Used, status.ObservedGeneration = u.Used(b), b.Generation
}

// Stamp notes in a budget that is about to be written how far the view reaches. It is no part of
// Settle, so that changes in other budgets' namespaces cause no write.
func (u *Usage) Stamp(b *v1alpha1.Budget) {
	for resource, version := range u.latest {
		advance(&b.Status, resource, version)
	}
}

func advance(status *v1alpha1.BudgetStatus, resource string, version v1alpha1.ResourceVersion) {
	if !newer(version, status.CountedVersions[resource]) {
		return
	}
	if status.CountedVersions == nil {
		status.CountedVersions = map[string]v1alpha1.ResourceVersion{}
	}
	status.CountedVersions[resource] = version
}

// Landed reports whether stored, which may be nil, shows that a pending charge's write is over. An
// update is over once the object has moved on, because it is admitted anew if it is retried.
func Landed(r *v1alpha1.PendingCharge, stored *Holder) bool {
	return stored != nil && stored.UID == r.UID && newer(stored.Version, r.After)
}

// covered is the part of a pending charge that used has already.
func (u *Usage) covered(r *v1alpha1.PendingCharge, pending map[types.UID]bool) corev1.ResourceList {
	if r.RequestUID != "" {
		if u.counted(r, pending) {
			return r.Resources
		}
		return nil
	}
	// A create can land only once the object that has its name is gone.
	if other := u.Get(keyOf(r)); other != nil && r.After == "" && r.Resources != nil {
		return only(u.freedBy(other), r.Resources)
	}
	return nil
}

// counted reports whether a pod's request is in used, or still has a pending charge. That the view
// never saw it deleted shows nothing: it may have come and gone before a listing.
func (u *Usage) counted(pod *v1alpha1.PendingCharge, pending map[types.UID]bool) bool {
	request := u.Get(Key{Requests, pod.Namespace, pod.Request})
	return pending[pod.RequestUID] || request != nil && request.UID == pod.RequestUID && request.Resources != nil
}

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

// Over reports whether a pending charge that is too old to land may go, given what the API server
// has under its name, which may be nil. One that did land stays until the view reaches it.
func (u *Usage) Over(r *v1alpha1.PendingCharge, stored *Holder) bool {
	return !Landed(r, stored) || u.Has(stored.Resource, stored.Version)
}
