package budget

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/condition"
	"github.com/usher-k8s/usher/internal/text/clip"
)

// Behind reports whether the view lacks changes that a budget's usage already reflects. Settling from
// it would then lose them.
func (u *Usage) Behind(b *v1alpha1.Budget) bool {
	return slices.ContainsFunc(Watched, func(kind Kind) bool { return u.behindIn(b, kind.Resource) })
}

func (u *Usage) behindIn(b *v1alpha1.Budget, resources ...string) bool {
	return slices.ContainsFunc(resources, func(resource string) bool {
		return !u.listed.Has(resource) || !u.Has(resource, b.Status.CountedVersions[resource])
	})
}

// Unreached returns those of a budget's counted versions that the view has not reached.
func (u *Usage) Unreached(b *v1alpha1.Budget) map[string]v1alpha1.ResourceVersion {
	unreached := maps.Clone(b.Status.CountedVersions)
	maps.DeleteFunc(unreached, u.Has)
	return unreached
}

// Unserved lists the resources that a budget has counted, and that the view takes the cluster not to
// serve any more. Until they are taken out of its countedVersions, the view is Behind.
func (u *Usage) Unserved(b *v1alpha1.Budget) (resources []string) {
	for resource := range b.Status.CountedVersions {
		if u.listed.Has(resource) && u.current[resource] == "" {
			resources = append(resources, resource)
		}
	}
	return resources
}

// Uncounted lists the namespaces of a budget that changed since it was counted and since a version, and
// so may have joined it, and gives the newest of their versions.
func (u *Usage) Uncounted(b *v1alpha1.Budget, since v1alpha1.ResourceVersion) (names []string, newest v1alpha1.ResourceVersion) {
	for _, name := range u.Selected(b) {
		if version := u.namespaces[name].version; newer(version, Newest(since, b.Status.CountedVersions[Namespaces])) {
			names, newest = append(names, name), Newest(newest, version)
		}
	}
	return names, newest
}

// MarkCounted notes that a budget's generation is counted, with what its namespaces up to a version
// brought with them.
func MarkCounted(b *v1alpha1.Budget, version v1alpha1.ResourceVersion) {
	b.Status.ObservedGeneration = b.Generation
	advance(&b.Status, Namespaces, version)
}

// Settle recounts a budget that the view is not Behind. In the same step it removes each
// pending charge whose write the view has, and those in lost, whose writes can no longer land.
func (u *Usage) Settle(b *v1alpha1.Budget, lost map[string]bool) {
	b.Status.PendingCharges = slices.DeleteFunc(b.Status.PendingCharges, func(c v1alpha1.PendingCharge) bool { return lost[c.ID] || u.hasSeen(&c) })
	b.Status.Used = u.Used(b)
	summarize(b)
}

// hasSeen reports whether the view shows that a pending charge's write is over.
func (u *Usage) hasSeen(c *v1alpha1.PendingCharge) bool {
	_, deleted := u.gone[c.UID]
	return deleted || Landed(c, u.Get(keyOf(c)))
}

// Stamp notes in a settled budget that is about to be written how far the view reaches. It is no part
// of Settle, so that changes in other budgets' namespaces cause no write.
func (u *Usage) Stamp(b *v1alpha1.Budget) {
	for resource, version := range u.latest {
		// The version of namespaces is MarkCounted's. A node that a view lacks only makes it count more.
		if resource != Namespaces && resource != Nodes {
			advance(&b.Status, resource, version)
		}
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
func Landed(c *v1alpha1.PendingCharge, stored *Holder) bool {
	return stored != nil && stored.UID == c.UID && newer(stored.Version, c.After)
}

const maxSummary = 1024

func summarize(b *v1alpha1.Budget) {
	var all, over []string
	for _, name := range Limited(b) {
		used, limit := b.Status.Used[name], b.Spec.Limits[name]
		all = append(all, fmt.Sprintf("%s %s/%s", name, &used, &limit))
		if exceeds(used, limit) {
			over = append(over, fmt.Sprintf("%s of %s %s", &used, &limit, name))
		}
	}
	b.Status.Summary = clip.To(maxSummary, strings.Join(all, ", "))
	conditions := condition.Setter{Conditions: &b.Status.Conditions, Generation: b.Generation}
	if len(over) == 0 {
		conditions.Set(v1alpha1.ConditionOverLimit, metav1.ConditionFalse, v1alpha1.ReasonWithinLimits, "usage is within every limit")
		return
	}
	conditions.Set(v1alpha1.ConditionOverLimit, metav1.ConditionTrue, v1alpha1.ReasonAboveLimit,
		"usage is above the limit, with "+strings.Join(over, ", ")+"; nothing is evicted")
}
