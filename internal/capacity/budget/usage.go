package budget

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// Usage is a view of what is stored, fed from watches in their order. It is not safe for
// concurrent use.
type Usage struct {
	namespaces map[string]namespaceState
	stored     map[string]*holdings
	// gone has the objects that were deleted lately, with the time. Their pending charges are over.
	gone map[types.UID]time.Time
	// latest is the newest change to each resource of holders. current is the version up
	// to which the view is known to be complete, which can be later.
	latest, current map[string]v1alpha1.ResourceVersion
}

type namespaceState struct {
	labels  labels.Set
	version v1alpha1.ResourceVersion
}

// holdings are the objects of one namespace.
type holdings struct {
	objects map[Key]*Holder
	// total is nil after a change.
	total corev1.ResourceList
}

// NewUsage returns an empty view.
func NewUsage() *Usage {
	return &Usage{
		namespaces: map[string]namespaceState{}, stored: map[string]*holdings{}, gone: map[types.UID]time.Time{},
		latest: map[string]v1alpha1.ResourceVersion{}, current: map[string]v1alpha1.ResourceVersion{},
	}
}

// Reach notes that the view has every change to a resource up to a version.
func (u *Usage) Reach(resource string, version v1alpha1.ResourceVersion) {
	if newer(version, u.current[resource]) {
		u.current[resource] = version
	}
}

// Has reports whether the view has every change to a resource up to a version.
func (u *Usage) Has(resource string, version v1alpha1.ResourceVersion) bool {
	return !newer(version, u.current[resource])
}

func (u *Usage) changed(resource string, version v1alpha1.ResourceVersion) {
	if u.Reach(resource, version); newer(version, u.latest[resource]) {
		u.latest[resource] = version
	}
}

// PutNamespace adds or replaces a namespace.
func (u *Usage) PutNamespace(name string, version v1alpha1.ResourceVersion, set labels.Set) {
	u.namespaces[name] = namespaceState{set, version}
	u.Reach(Namespaces, version)
}

// KeepNamespaces removes the namespaces that keep rejects.
func (u *Usage) KeepNamespaces(keep func(name string) bool) {
	maps.DeleteFunc(u.namespaces, func(name string, _ namespaceState) bool { return !keep(name) })
}

// Labels are those of a namespace.
func (u *Usage) Labels(namespace string) labels.Set { return u.namespaces[namespace].labels }

// Get returns the holder with a key, or nil.
func (u *Usage) Get(key Key) *Holder {
	if in := u.stored[key.Namespace]; in != nil {
		return in.objects[key]
	}
	return nil
}

// Put adds or replaces an object.
func (u *Usage) Put(h Holder) {
	if u.stored[h.Namespace] == nil {
		u.stored[h.Namespace] = &holdings{objects: map[Key]*Holder{}}
	}
	in := u.stored[h.Namespace]
	in.objects[h.Key], in.total = &h, nil
	u.changed(h.Resource, h.Version)
}

// Delete removes an object. Its Version is that of the deletion.
func (u *Usage) Delete(h Holder, now time.Time) {
	if in := u.stored[h.Namespace]; in != nil {
		delete(in.objects, h.Key)
		in.total = nil
		if len(in.objects) == 0 {
			delete(u.stored, h.Namespace)
		}
	}
	u.gone[h.UID] = now
	u.changed(h.Resource, h.Version)
}

// Replace makes holders, which were listed at a version, the only objects of a resource.
func (u *Usage) Replace(resource string, holders []Holder, version v1alpha1.ResourceVersion, now time.Time) {
	listed := map[types.UID]bool{}
	for _, h := range holders {
		listed[h.UID] = true
	}
	for _, in := range u.stored {
		for _, h := range in.objects {
			if h.Resource == resource && !listed[h.UID] {
				u.Delete(*h, now)
			}
		}
	}
	for _, h := range holders {
		u.Put(h)
	}
	u.Reach(resource, version)
}

// Forget drops the deletions from before a time, when no pending charge can still be about them.
func (u *Usage) Forget(before time.Time) {
	maps.DeleteFunc(u.gone, func(_ types.UID, at time.Time) bool { return at.Before(before) })
}

// charge is what an object holds itself.
func (u *Usage) charge(h *Holder) corev1.ResourceList {
	if h.Request != "" {
		if request := u.Get(Key{Requests, h.Namespace, h.Request}); request != nil && request.Covers(h) {
			return nil
		}
	}
	return h.Resources
}

// freedBy is what deleting an object would free. The pods of a request would be charged in its place.
func (u *Usage) freedBy(h *Holder) corev1.ResourceList {
	if h.Resource != Requests {
		return u.charge(h)
	}
	pods := corev1.ResourceList{}
	for _, pod := range u.stored[h.Namespace].objects {
		if pod.Request == h.Name && h.Covers(pod) {
			addTo(pods, pod.Resources)
		}
	}
	return Growth(pods, h.Resources)
}

// holders are the objects of a namespace that are charged.
func (u *Usage) holders(namespace string) []*Holder {
	in := u.stored[namespace]
	if in == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Collect(maps.Values(in.objects)), func(h *Holder) bool { return u.charge(h) == nil })
}

func (u *Usage) total(namespace string) corev1.ResourceList {
	in := u.stored[namespace]
	if in == nil {
		return nil
	}
	if in.total == nil {
		in.total = corev1.ResourceList{}
		for _, h := range u.holders(namespace) {
			addTo(in.total, h.Resources)
		}
	}
	return in.total
}

func addTo(sum, more corev1.ResourceList) {
	for name, quantity := range more {
		total := sum[name]
		total.Add(quantity)
		sum[name] = total
	}
}

// only copies the part of a list whose names are in another. It is nil if that is empty.
func only(list, names corev1.ResourceList) (part corev1.ResourceList) {
	for name, quantity := range list {
		if _, wanted := names[name]; wanted {
			if part == nil {
				part = corev1.ResourceList{}
			}
			part[name] = quantity.DeepCopy()
		}
	}
	return part
}

// Used is what a budget's namespaces hold of its limited resources.
func (u *Usage) Used(b *v1alpha1.Budget) corev1.ResourceList {
	sum, selector := corev1.ResourceList{}, Selector(b)
	for name, namespace := range u.namespaces {
		if selector.Matches(namespace.labels) {
			addTo(sum, u.total(name))
		}
	}
	used := corev1.ResourceList{}
	for name, limit := range b.Spec.Limits {
		used[name] = inNotationOf(sum[name], limit)
	}
	return used
}
