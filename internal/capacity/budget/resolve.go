package budget

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	quota "k8s.io/apiserver/pkg/quota/v1"

	"github.com/usher-k8s/usher/internal/capacity/device"
)

// resolved is a Charge with the devices of its claims, and with each device under all of its names.
// Its lists may be shared, and are never changed.
type resolved struct {
	own corev1.ResourceList
	// shared has the devices of each claim that others may name too.
	shared map[string]corev1.ResourceList
	// unbounded names the devices of which it asks for all.
	unbounded corev1.ResourceList
}

// total is what a holder would hold if it were alone.
func (r resolved) total() corev1.ResourceList {
	total := r.own
	for _, devices := range r.shared {
		total = quota.Add(total, devices)
	}
	return total
}

// resolve works out a holder's charge from what the view has. A claim or a template that is missing
// adds nothing: the pod cannot start without it, and its own write is judged for what it adds.
func (u *Usage) resolve(h *Holder) (r resolved) {
	switch {
	case IsClaimed(h.Resource):
		return resolved{}
	case !h.HasDevices():
		return resolved{own: h.Resources}
	}

	unbounded := slices.Clone(h.Unbounded)
	devicesOf := func(source *Holder) corev1.ResourceList {
		if source == nil {
			return nil
		}
		unbounded = append(unbounded, source.Unbounded...)
		return source.Resources
	}
	var named, generated corev1.ResourceList
	for _, claim := range h.Claims {
		source := u.Get(Key{Claims, h.Namespace, claim.Name})
		if claim.Template == "" {
			if r.shared == nil {
				r.shared = map[string]corev1.ResourceList{}
			}
			r.shared[claim.Name] = quota.Max(r.shared[claim.Name], u.catalog.Resolve(devicesOf(source), cmp.Or(claim.Placement, h.Placement)))
			continue
		}
		// Until a pod is bound, its claim can be deleted, and is then made again from the template as it is.
		devices := devicesOf(source)
		if source == nil || !h.Bound {
			devices = quota.Max(devices, devicesOf(u.Get(claim.Key(h.Namespace))))
		}
		named = quota.Add(named, devices)
	}
	// A claim is made before the pod's status names it, and not always from the template that is there now.
	for _, claim := range u.generatedFor(h) {
		generated = quota.Add(generated, devicesOf(claim))
	}

	rest := quota.Add(h.Resources, quota.Max(named, generated))
	for _, part := range h.Placed {
		rest, r.own = Growth(part.Resources, rest), quota.Add(r.own, u.catalog.Resolve(part.Resources, part.Placement))
	}
	r.own = quota.Add(r.own, u.catalog.Resolve(rest, h.Placement))
	for _, name := range unbounded {
		r.unbounded = quota.Add(r.unbounded, u.catalog.Resolve(corev1.ResourceList{name: one}, h.Placement))
	}
	return r
}

// Resolve returns what a charge holds by itself, with each device under all of its names, and the devices of
// each claim that it may share. The UID is a pod's.
func (u *Usage) Resolve(namespace string, uid types.UID, c Charge) (own corev1.ResourceList, shared map[string]corev1.ResourceList) {
	r := u.resolve(&Holder{Key: Key{Resource: Pods, Namespace: namespace}, UID: uid, Charge: c})
	shared = map[string]corev1.ResourceList{}
	maps.Copy(shared, r.shared)
	return r.own, shared
}

func (u *Usage) generatedFor(h *Holder) []*Holder {
	if in := u.stored[h.Namespace]; in != nil && len(h.Claims) > 0 {
		return in.generated[h.UID]
	}
	return nil
}

// refresh resolves again the holders on which a change to the catalog may bear. Nodes come in bursts,
// so that is left until someone asks.
func (u *Usage) refresh() {
	if !u.classesChanged && len(u.nodesChanged) == 0 {
		return
	}
	for _, in := range u.stored {
		for h := range in.withDevices {
			if u.classesChanged || !h.Bound || h.Placement != nil && u.nodesChanged.Has(h.Placement.NodeName) {
				u.recount(in, h)
			}
		}
	}
	u.classesChanged = false
	clear(u.nodesChanged)
}

func (u *Usage) recount(in *holdings, h *Holder) {
	in.uncount(h)
	h.resolved = u.resolve(h)
	in.count(h)
}

// HasClass reports whether the view has the GPUClass or the DeviceClass that a resource is named after.
func (u *Usage) HasClass(name corev1.ResourceName) bool { return u.catalog.Has(name) }

// GPUClassesOf lists, in order, the GPUClasses that the devices of a resource can come from.
func (u *Usage) GPUClassesOf(name corev1.ResourceName) (classes []string) {
	for other := range u.catalog.Resolve(corev1.ResourceList{name: one}, nil) {
		if class, ok := device.GPUClassOf(other); ok {
			classes = append(classes, class)
		}
	}
	slices.Sort(classes)
	return classes
}

var catalogDeletions = map[string]func(*device.Catalog, string){
	gpuClasses: (*device.Catalog).DeleteGPUClass, deviceClasses: (*device.Catalog).DeleteDeviceClass, Nodes: (*device.Catalog).DeleteNode,
}

func (u *Usage) catalogChanged(h *Holder) {
	if h.Resource == Nodes {
		u.nodesChanged.Insert(h.Name)
	} else {
		u.classesChanged = true
	}
}
