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

// NeedOf takes a Work's charge and its manifests, and the hub's classes.
func NeedOf(ctx context.Context, charge budget.Charge, manifests workpods.Manifests, classes []v1alpha1.GPUClass, deviceClasses ...resourcev1.DeviceClass) (need Need) {
	catalog := &device.Catalog{}
	for i := range classes {
		device.SetGPUClass(&classes[i])(catalog)
	}
	for i := range deviceClasses {
		device.SetDeviceClass(&deviceClasses[i])(catalog)
	}
	add := func(resources corev1.ResourceList, placement *device.Placement, isOnePod bool) {
		for _, name := range slices.Sorted(maps.Keys(resources)) {
			asked, d := resources[name], devices{}
			for resolved := range catalog.Resolve(corev1.ResourceList{name: asked}, placement) {
				if class, ok := device.GPUClassOf(resolved); ok {
					d.classes = append(d.classes, class)
				}
			}
			slices.Sort(d.classes)
			i := slices.IndexFunc(need, func(known devices) bool { return slices.Equal(known.classes, d.classes) })
			if len(d.classes) == 0 {
				continue
			} else if i < 0 {
				need, i = append(need, d), len(need)
			}
			if count := int64(min(asked.AsApproximateFloat64(), 1<<40)); isOnePod {
				need[i].perPod = max(need[i].perPod, count)
			} else {
				need[i].count += count
			}
		}
	}
	add(charge.Unplaced(), nil, false)
	for _, part := range charge.Placed {
		add(part.Resources, part.Placement, false)
	}
	for _, m := range manifests.All {
		for _, set := range cmp.Or(manifests.SizeOf(ctx, m), &workpods.Size{}).Sets {
			if set.Pod != nil {
				add(device.In(pod.Requests(&set.Pod.Typed.Spec)), budget.PlacementOnMember(set), true)
			}
		}
	}
	// What has least choice goes first.
	slices.SortStableFunc(need, func(a, b devices) int { return cmp.Compare(len(a.classes), len(b.classes)) })
	return need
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
