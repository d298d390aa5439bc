package budget

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	quota "k8s.io/apiserver/pkg/quota/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// Write is a write that asks for room.
type Write struct {
	// ID tells the attempt from any other.
	ID string
	Key
	UID types.UID
	// After is the version that an update replaces, and Before the charge of that.
	After  v1alpha1.ResourceVersion
	Before Charge
	Charge
	// Templates has a hash of the pod spec of each PodTemplate that the write stores or relies on.
	Templates map[string]v1alpha1.Digest
	// Field is where the object asks for room.
	Field string
	// Now decides the period of an allowance.
	Now time.Time
	// Commit is false for a write that will not be stored, and so is only judged.
	Commit bool
	// LongRunning means that what it adds runs until it is changed.
	LongRunning bool
	// Uncountable has the fields that ask for devices which its Charge does not have.
	Uncountable []string
}

// Concerns reports whether a budget that selects the write's namespace may have to know of it.
func (w *Write) Concerns(b *v1alpha1.Budget) bool {
	return len(w.Templates) > 0 || len(w.Uncountable) > 0 && LimitsDevices(b) || !w.Gated && w.MayCountIn(b)
}

// addition is what a write adds to what its object holds already.
type addition struct {
	resolved
	// request is the one that it is charged together with.
	request string
}

// additionOf resolves a write against the view.
func (u *Usage) additionOf(w *Write) addition {
	u.refresh()
	h := &Holder{Key: w.Key, UID: w.UID, Charge: w.Charge}
	if IsClaimed(w.Resource) {
		return addition{resolved: u.growthOfClaimants(h)}
	}
	a := addition{u.resolve(h), w.Request}
	if w.Before.Resources != nil && !w.Before.Gated {
		a.shared, a.unbounded = nil, nil
		// A pod that moves to another request is charged there in full.
		if w.Before.Request == w.Request {
			a.own = Growth(u.resolve(&Holder{Key: w.Key, UID: w.UID, Charge: w.Before}).own, a.own)
		}
	}
	return a
}

// growthOfClaimants is what a new claim or template adds to the stored holders that name it. One of
// that name in the view counts for nothing, since it is gone if this one is ever stored.
func (u *Usage) growthOfClaimants(source *Holder) (growth resolved) {
	if len(u.stored[source.Namespace].claimantsOf(source)) == 0 {
		return growth
	}
	if stored := u.Get(source.Key); stored != nil {
		u.swap(source.Namespace, stored, nil)
		defer u.swap(source.Namespace, nil, stored)
	}
	before := map[*Holder]resolved{}
	for claimant := range u.stored[source.Namespace].claimantsOf(source) {
		if !claimant.Gated {
			before[claimant] = claimant.resolved
		}
	}
	u.swap(source.Namespace, nil, source)
	defer u.swap(source.Namespace, source, nil)

	var shared corev1.ResourceList
	for claimant, had := range before {
		has := claimant.resolved
		growth.own = quota.Add(growth.own, Growth(had.own, has.own))
		shared = quota.Max(shared, Growth(had.shared[source.Name], has.shared[source.Name]))
		growth.unbounded = quota.Add(growth.unbounded, Growth(had.unbounded, has.unbounded))
	}
	growth.own = quota.Add(growth.own, shared)
	return growth
}

// entryFor is a write as a budget keeps it.
func (w *Write) entryFor(b *v1alpha1.Budget, a addition) v1alpha1.PendingCharge {
	entry := v1alpha1.PendingCharge{
		ID: w.ID, Resource: w.Resource, Namespace: w.Namespace, Name: w.Name, UID: w.UID, After: w.After,
		Resources: only(a.own, counted(b)), Request: a.request, Templates: w.Templates,
	}
	if !LimitsDevices(b) {
		return entry
	}
	for _, name := range slices.Sorted(maps.Keys(a.shared)) {
		entry.Claims = append(entry.Claims, v1alpha1.PendingClaim{Resource: Claims, Name: name, Resources: only(a.shared[name], counted(b))})
	}
	for _, claim := range w.Claims {
		if claim.Template != "" && !restsOn(&entry, claim.Key(w.Namespace)) {
			entry.Claims = append(entry.Claims, v1alpha1.PendingClaim{Resource: ClaimTemplates, Name: claim.Template})
		}
	}
	return entry
}

// restsOn reports whether a pending charge was worked out from a claim or a template.
func restsOn(c *v1alpha1.PendingCharge, source Key) bool {
	return c.Namespace == source.Namespace &&
		slices.ContainsFunc(c.Claims, func(claim v1alpha1.PendingClaim) bool {
			return claim.Resource == source.Resource && claim.Name == source.Name
		})
}

// asksFor reports whether a pending charge has anything that a budget limits.
func asksFor(c *v1alpha1.PendingCharge, b *v1alpha1.Budget) bool {
	return limitsAny(b, func(name corev1.ResourceName) bool { return isPositive(c.Resources[name]) }) ||
		slices.ContainsFunc(c.Claims, func(claim v1alpha1.PendingClaim) bool { return len(claim.Resources) > 0 })
}

// mustBeKept reports whether a ledger needs a pending charge, if only so that other writes meet it.
func mustBeKept(c *v1alpha1.PendingCharge, b *v1alpha1.Budget) bool {
	return asksFor(c, b) || len(c.Templates)+len(c.Claims) > 0 || IsClaimed(c.Resource)
}
