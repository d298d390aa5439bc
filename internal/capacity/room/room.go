// Package room tells whether a Work's devices fit in what a member has free.
package room

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/device"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/capacity/workpods"
)

// Room has a member's devices by GPUClass. It is never changed.
type Room map[string]v1alpha1.MemberGPUClass

// Of returns the room in a member's status.
func Of(cluster *v1alpha1.MemberCluster) Room {
	r := Room{}
	for _, class := range cluster.Status.GPUClasses {
		r[class.Name] = class
	}
	return r
}

// AtMost returns r with no more free, in each class that other has, than that.
func (r Room) AtMost(other Room) Room {
	least := maps.Clone(r)
	for name, class := range r {
		if limit, ok := other[name]; ok {
			class.Free = min(class.Free, limit.Free)
			least[name] = class
		}
	}
	return least
}

// IsWithin reports whether r has no more free than other, in each class that that has.
func (r Room) IsWithin(other Room) bool { return len(r) > 0 && maps.Equal(r, r.AtMost(other)) }

// Need is a Work's devices. It leaves out those that no GPUClass has, which no member counts.
type Need []devices

// devices can come from any of some classes.
type devices struct {
	classes []string
	// count is for all pods, and perPod for the largest.
	count, perPod int64
}

// NeedOf takes a Work's manifests, and the hub's classes.
func NeedOf(ctx context.Context, manifests workpods.Manifests, classes []v1alpha1.GPUClass, deviceClasses ...resourcev1.DeviceClass) (need Need) {
	catalog := &device.Catalog{}
	for i := range classes {
		device.SetGPUClass(&classes[i])(catalog)
	}
	for i := range deviceClasses {
		device.SetDeviceClass(&deviceClasses[i])(catalog)
	}
	manifests = withLeastClaims(manifests)
	charge := budget.ChargeOfManifests(ctx, manifests)
	need.add(catalog, charge.Unplaced(), nil)
	for _, part := range charge.Placed {
		need.add(catalog, part.Resources, part.Placement)
	}
	// A charge lacks the ResourceClaims that pods share.
	counted := sets.New[types.NamespacedName]()
	for _, m := range manifests.All {
		for _, set := range cmp.Or(manifests.SizeOf(ctx, m), &workpods.Size{}).Sets {
			if set.Pod == nil {
				continue
			}
			var onePod Need
			placement, shared := budget.PlacementOnMember(set), set.Pod.Claims.Shared
			onePod.add(catalog, pod.Set{Pod: set.Pod, Count: 1}.Requests(), placement)
			for _, name := range slices.Sorted(maps.Keys(shared)) {
				onePod.add(catalog, shared[name], placement)
				if claim := (types.NamespacedName{Namespace: m.Namespace, Name: name}); !counted.Has(claim) {
					counted.Insert(claim)
					need.add(catalog, shared[name], placement)
				}
			}
			for _, d := range onePod {
				all := need.of(d.classes)
				all.perPod = max(all.perPod, d.count)
			}
		}
	}
	// What has least choice goes first.
	slices.SortStableFunc(need, func(a, b devices) int { return cmp.Compare(len(a.classes), len(b.classes)) })
	return need
}

// add counts the devices among some resources, for pods with a placement.
func (n *Need) add(catalog *device.Catalog, resources corev1.ResourceList, placement *device.Placement) {
	for _, name := range slices.Sorted(maps.Keys(device.In(resources))) {
		asked := resources[name]
		var classes []string
		for resolved := range catalog.Resolve(corev1.ResourceList{name: asked}, placement) {
			if class, ok := device.GPUClassOf(resolved); ok {
				classes = append(classes, class)
			}
		}
		if slices.Sort(classes); len(classes) > 0 {
			n.of(classes).count += int64(min(asked.AsApproximateFloat64(), 1<<40))
		}
	}
}

// of returns the entry for some classes, which it adds if there is none.
func (n *Need) of(classes []string) *devices {
	i := slices.IndexFunc(*n, func(d devices) bool { return slices.Equal(d.classes, classes) })
	if i < 0 {
		*n, i = append(*n, devices{classes: classes}), len(*n)
	}
	return &(*n)[i]
}

// Take returns what is left of some room, or else an error that says, after a member's name, what it lacks.
func (n Need) Take(r Room) (Room, error) {
	left := maps.Clone(r)
	for _, d := range n {
		var total, largest int64
		missing := d.count
		for _, name := range d.classes {
			class, counted := left[name]
			total, largest = total+class.Total, max(largest, class.MaxFreePerNode)
			if counted && class.MaxFreePerNode >= d.perPod {
				taken := min(class.Free, missing)
				class.Free, missing = class.Free-taken, missing-taken
				left[name] = class
			}
		}
		switch classes := strings.Join(d.classes, " or "); {
		case len(r) == 0:
			return nil, fmt.Errorf("has no count of its %s; see its status", classes)
		case total < d.count:
			return nil, fmt.Errorf("has %d %s in all, and the Work needs %d", total, classes, d.count)
		case largest < d.perPod:
			return nil, fmt.Errorf("has no node with %d %s free", d.perPod, classes)
		case missing > 0:
			return nil, fmt.Errorf("has too few %s free for the Work's %d", classes, d.count)
		}
	}
	return left, nil
}

// Only returns the part of some room that the Work could use.
func (n Need) Only(r Room) Room {
	part := maps.Clone(r)
	maps.DeleteFunc(part, func(name string, _ v1alpha1.MemberGPUClass) bool {
		return !slices.ContainsFunc(n, func(d devices) bool { return slices.Contains(d.classes, name) })
	})
	return part
}

// Usable counts the free devices of that part.
func (n Need) Usable(r Room) (free int64) {
	for _, class := range n.Only(r) {
		free += class.Free
	}
	return free
}
