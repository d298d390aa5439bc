package budget

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/device"
)

// Usage is a view of what is stored, fed from watches in their order. It is not safe for
// concurrent use, not even for reading.
type Usage struct {
	exempt     []string
	namespaces map[string]namespaceState
	// stored has the cluster-scoped objects under "".
	stored map[string]*holdings

	catalog        device.Catalog
	classesChanged bool
	nodesChanged   sets.Set[string]

	// gone has the objects that were deleted lately, with the time. Their pending charges are over.
	gone map[types.UID]time.Time
	// latest is the newest change to each resource that bears on a count. current is the version up to
	// which the view is known to be complete, which can be later. It is empty for a resource that the
	// cluster does not serve.
	latest, current map[string]v1alpha1.ResourceVersion
	listed          sets.Set[string]
}

type namespaceState struct {
	labels  labels.Set
	version v1alpha1.ResourceVersion
}

// NewUsage returns an empty view, which leaves out the pods of the exempt namespaces.
func NewUsage(exempt ...string) *Usage {
	return &Usage{
		exempt: exempt, namespaces: map[string]namespaceState{}, stored: map[string]*holdings{}, nodesChanged: sets.New[string](),
		gone: map[types.UID]time.Time{}, listed: sets.New[string](),
		latest: map[string]v1alpha1.ResourceVersion{}, current: map[string]v1alpha1.ResourceVersion{},
	}
}

// newer compares versions of one resource. The empty version is older than any other.
func newer(a, b v1alpha1.ResourceVersion) bool {
	if a == "" || b == "" {
		return a != ""
	}
	order, err := resourceversion.CompareResourceVersion(string(a), string(b))
	return err == nil && order > 0
}

// Newest returns the later of two versions of one resource.
func Newest(a, b v1alpha1.ResourceVersion) v1alpha1.ResourceVersion {
	if newer(b, a) {
		return b
	}
	return a
}

// Reach notes that the view has every change to a resource up to a version.
func (u *Usage) Reach(resource string, version v1alpha1.ResourceVersion) {
	u.current[resource] = Newest(u.current[resource], version)
}

// Has reports whether the view has every change to a resource up to a version.
func (u *Usage) Has(resource string, version v1alpha1.ResourceVersion) bool {
	return !newer(version, u.current[resource])
}

// HasListed reports whether the view has had a listing of each watched resource.
func (u *Usage) HasListed() bool { return len(u.listed) == len(Watched) }

// Unlist notes that a resource is about to be listed, and may have objects that the view lacks.
func (u *Usage) Unlist(resource string) { u.listed.Delete(resource) }

// Latest is the version of the last change to a resource that bears on a count.
func (u *Usage) Latest(resource string) v1alpha1.ResourceVersion { return u.latest[resource] }

// IsExempt reports whether a namespace's pods are left out.
func (u *Usage) IsExempt(namespace string) bool { return slices.Contains(u.exempt, namespace) }

// Labels are those of a namespace.
func (u *Usage) Labels(namespace string) labels.Set { return u.namespaces[namespace].labels }

// Get returns the holder with a key, or nil.
func (u *Usage) Get(key Key) *Holder {
	if in := u.stored[key.Namespace]; in != nil {
		return in.objects[key]
	}
	return nil
}

// Put adds or replaces an object, and reports whether that may change a count or end a pending charge.
func (u *Usage) Put(h Holder) (changed bool) {
	u.Reach(h.Resource, h.Version)
	if h.Resource == Pods && u.IsExempt(h.Namespace) {
		return false
	}
	old := u.Get(h.Key)
	switch {
	case h.Resource == Namespaces:
		u.namespaces[h.Name], changed = namespaceState{h.labels, h.Version}, true
	case h.edit != nil:
		if changed = h.edit(&u.catalog); changed {
			u.catalogChanged(&h)
		}
	// Of a template only the version is known.
	case old == nil || old.UID != h.UID || h.Resource == Templates || !equality.Semantic.DeepEqual(old.Charge, h.Charge):
		changed = true
	}
	if old != nil && !changed {
		old.Version, old.Workload, old.Owners = h.Version, h.Workload, h.Owners
		return false
	}
	u.swap(h.Namespace, old, &h)
	u.latest[h.Resource] = Newest(u.latest[h.Resource], h.Version)
	return true
}

// Delete removes an object, and reports whether the view had it. Its Version is that of the deletion.
func (u *Usage) Delete(h Holder, now time.Time) bool {
	u.Reach(h.Resource, h.Version)
	old := u.Get(h.Key)
	if old == nil {
		return false
	}
	if remove := catalogDeletions[h.Resource]; remove != nil {
		remove(&u.catalog, h.Name)
		u.catalogChanged(old)
	} else if h.Resource == Namespaces {
		delete(u.namespaces, h.Name)
	}
	u.swap(h.Namespace, old, nil)
	u.gone[h.UID], u.latest[h.Resource] = now, Newest(u.latest[h.Resource], h.Version)
	return true
}

// swap puts one holder in the place of another. Either may be nil.
func (u *Usage) swap(namespace string, old, h *Holder) {
	in := u.stored[namespace]
	if in == nil {
		in = newHoldings()
		u.stored[namespace] = in
	}
	var sources []*Holder
	if old != nil {
		in.uncount(old)
		in.remove(old)
		sources = append(sources, old)
	}
	if h != nil {
		in.insert(h)
		h.resolved = u.resolve(h)
		in.count(h)
		sources = append(sources, h)
	}
	for _, source := range sources {
		for claimant := range in.claimantsOf(source) {
			u.recount(in, claimant)
		}
	}
	if len(in.objects) == 0 {
		delete(u.stored, namespace)
	}
}

// Replace makes holders, which were listed at a version, the only objects of a resource. The version
// is empty for one that the cluster does not serve.
func (u *Usage) Replace(resource string, holders []Holder, version v1alpha1.ResourceVersion, now time.Time) {
	listed := make(map[Key]types.UID, len(holders))
	for i := range holders {
		listed[holders[i].Key] = holders[i].UID
	}
	for _, in := range u.stored {
		for _, h := range in.objects {
			if uid, ok := listed[h.Key]; h.Resource == resource && (!ok || uid != h.UID) {
				u.Delete(*h, now)
			}
		}
	}
	for i := range holders {
		u.Put(holders[i])
	}
	u.Reach(resource, version)
	u.listed.Insert(resource)
	if version == "" {
		delete(u.current, resource)
		delete(u.latest, resource)
	}
}

// ForgetDeletions drops those from before a time, when no pending charge can still be about them.
func (u *Usage) ForgetDeletions(before time.Time) {
	maps.DeleteFunc(u.gone, func(_ types.UID, at time.Time) bool { return at.Before(before) })
}

// Selected lists the namespaces of a budget, in no order.
func (u *Usage) Selected(b *v1alpha1.Budget) (names []string) {
	selector := Selector(b)
	for name, namespace := range u.namespaces {
		if selector.Matches(namespace.labels) {
			names = append(names, name)
		}
	}
	return names
}

// Used is what a budget's namespaces hold of its limited resources.
func (u *Usage) Used(b *v1alpha1.Budget) corev1.ResourceList {
	return u.sum(b, func(sum corev1.ResourceList, in *holdings) { addTo(sum, in.total) })
}

// Gated is what their pods that wait behind a scheduling gate will ask for.
func (u *Usage) Gated(b *v1alpha1.Budget) corev1.ResourceList {
	return u.sum(b, func(sum corev1.ResourceList, in *holdings) { addTo(sum, in.gated) })
}

// Idle is the part of Used that requests hold and no pod has taken up.
func (u *Usage) Idle(b *v1alpha1.Budget) corev1.ResourceList {
	return u.sum(b, func(sum corev1.ResourceList, in *holdings) {
		for _, g := range in.groups {
			addTo(sum, g.idle())
		}
	})
}

func (u *Usage) sum(b *v1alpha1.Budget, add func(sum corev1.ResourceList, in *holdings)) corev1.ResourceList {
	u.refresh()
	sum, limited := corev1.ResourceList{}, corev1.ResourceList{}
	for _, name := range u.Selected(b) {
		if in := u.stored[name]; in != nil {
			add(sum, in)
		}
	}
	for name, limit := range counted(b) {
		limited[name] = InNotationOf(sum[name], limit)
	}
	return limited
}
