package room

import (
	"cmp"
	"context"
	"errors"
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

// Need is a Work's devices. Any one of its choices will do, and it prefers the earlier.
type Need []choice

// choice leaves out the devices that no GPUClass has, which no member counts.
type choice []devices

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
	for more := true; more && len(need) < resourcev1.FirstAvailableDeviceRequestMaxSize; {
		var exact workpods.Manifests
		exact, more = withExactClaims(manifests, len(need))
		need = append(need, choiceOf(ctx, exact, catalog))
	}
	return need
}

func choiceOf(ctx context.Context, manifests workpods.Manifests, catalog *device.Catalog) (c choice) {
	charge := budget.ChargeOfManifests(ctx, manifests)
	c.add(catalog, charge.Unplaced(), nil)
	for _, part := range charge.Placed {
		c.add(catalog, part.Resources, part.Placement)
	}
	// A charge lacks the ResourceClaims that pods share.
	counted := sets.New[types.NamespacedName]()
	for _, m := range manifests.All {
		for _, set := range cmp.Or(manifests.SizeOf(ctx, m), &workpods.Size{}).Sets {
			if set.Pod == nil {
				continue
			}
			var onePod choice
			placement, shared := budget.PlacementOnMember(set), set.Pod.Claims.Shared
			onePod.add(catalog, pod.Set{Pod: set.Pod, Count: 1}.Requests(), placement)
			for _, name := range slices.Sorted(maps.Keys(shared)) {
				onePod.add(catalog, shared[name], placement)
				if claim := (types.NamespacedName{Namespace: m.Namespace, Name: name}); !counted.Has(claim) {
					counted.Insert(claim)
					c.add(catalog, shared[name], placement)
				}
			}
			for _, d := range onePod {
				all := c.of(d.classes)
				all.perPod = max(all.perPod, d.count)
			}
		}
	}
	// What has least choice goes first.
	slices.SortStableFunc(c, func(a, b devices) int { return cmp.Compare(len(a.classes), len(b.classes)) })
	return c
}

// add counts the devices among some resources, for pods with a placement.
func (c *choice) add(catalog *device.Catalog, resources corev1.ResourceList, placement *device.Placement) {
	for _, name := range slices.Sorted(maps.Keys(device.In(resources))) {
		asked := resources[name]
		var classes []string
		for resolved := range catalog.Resolve(corev1.ResourceList{name: asked}, placement) {
			if class, ok := device.GPUClassOf(resolved); ok {
				classes = append(classes, class)
			}
		}
		if slices.Sort(classes); len(classes) > 0 {
			c.of(classes).count += int64(min(asked.AsApproximateFloat64(), 1<<40))
		}
	}
}

// of returns the entry for some classes, which it adds if there is none.
func (c *choice) of(classes []string) *devices {
	i := slices.IndexFunc(*c, func(d devices) bool { return slices.Equal(d.classes, classes) })
	if i < 0 {
		*c, i = append(*c, devices{classes: classes}), len(*c)
	}
	return &(*c)[i]
}

// Take returns what is left of the classes that the Work could use, or else an error that says, after a
// member's name, what it lacks.
func (n Need) Take(r Room) (Room, error) {
	var shortages []string
	for _, c := range n {
		left, err := c.take(r)
		if err == nil {
			return left, nil
		} else if !slices.Contains(shortages, err.Error()) {
			shortages = append(shortages, err.Error())
		}
	}
	return nil, errors.New(strings.Join(shortages, "; it also "))
}

func (c choice) take(r Room) (Room, error) {
	left := maps.Clone(r)
	maps.DeleteFunc(left, func(name string, _ v1alpha1.MemberGPUClass) bool {
		return !slices.ContainsFunc(c, func(d devices) bool { return slices.Contains(d.classes, name) })
	})
	for _, d := range c {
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
