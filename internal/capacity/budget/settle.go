package budget

import (
	"slices"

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
