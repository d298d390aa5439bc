package budget

import (
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	quota "k8s.io/apiserver/pkg/quota/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/device"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/capacity/workpods"
	"github.com/usher-k8s/usher/internal/egress/pool"
	"github.com/usher-k8s/usher/internal/kube/quantity"
	"github.com/usher-k8s/usher/internal/multicluster/work"
)

// WorkShare is what one of a Work's manifests holds.
type WorkShare struct {
	Resources corev1.ResourceList `json:"resources"`
	// Placed are the devices in Resources that cannot come from every node.
	Placed []PlacedDevices `json:"placed,omitempty"`
	// Consumes has, by a request's work.Key, the part of Resources whose pods name it.
	Consumes map[string]corev1.ResourceList `json:"consumes,omitempty"`
	// Claims means that it also has DRA claims, whose devices are not in Resources.
	Claims bool `json:"claims,omitempty"`
	// NoMaximum means that it can run more than Resources.
	NoMaximum bool `json:"noMaximum,omitempty"`
	// ScaledTo is the most replicas that its autoscaler sets, if it has one.
	ScaledTo int64 `json:"scaledTo,omitempty"`
	// Earlier is held in its place until the object has rolled out the Work's generation Until.
	Earlier *WorkShare `json:"earlier,omitempty"`
	Until   int64      `json:"until,omitempty"`
}

// shareOf has no resources for a manifest that holds nothing.
func shareOf(ctx context.Context, all workpods.Manifests, m work.Manifest) WorkShare {
	switch m.GroupKind() {
	case ProxyKind.GroupKind():
		if proxy := (&v1alpha1.Proxy{}); quantity.FromUnstructured(m.Object, proxy) == nil {
			proxy.Spec.Provider = "" // It is one of the member's, whatever its name.
			charge, _ := ProxyKind.charge(ctx, proxy)
			return WorkShare{Resources: charge.Resources}
		}
	case pool.Kind.GroupKind():
		if p := (&v1alpha1.ProxyPool{}); quantity.FromUnstructured(m.Object, p) == nil && (pool.Replicas(p) > 0 || all.IsScaled(m)) {
			return WorkShare{Resources: pod.Times(ProxyCharge("").Resources, all.MaxReplicas(m))}
		}
	default:
		if size := all.SizeOf(ctx, m); size != nil && m.GroupKind() == work.RequestKind {
			return shareOfSize(size, "")
		} else if size != nil {
			share := shareOfSize(size, m.Namespace)
			if all.IsScaled(m) {
				share.ScaledTo = all.MaxReplicas(m)
			}
			return share
		}
	}
	return WorkShare{}
}

// shareOfSize takes the namespace of the requests that its pods may consume, or "" if they consume none.
// It notes claims, whose devices only the member's DeviceClasses could name.
func shareOfSize(size *workpods.Size, namespace string) WorkShare {
	share := WorkShare{Resources: pod.AddResources(corev1.ResourceList{}, size.Named), NoMaximum: size.NoMaximum != nil}
	for _, set := range size.Sets {
		requests := set.Requests()
		share.Resources = pod.AddResources(share.Resources, requests)
		if set.Pod == nil {
			continue
		}
		share.Claims = share.Claims || len(set.Pod.Typed.Spec.ResourceClaims) > 0
		if part := (PlacedDevices{device.In(requests), PlacementOnMember(set)}); part.Resources != nil && part.Placement != nil {
			share.Placed = addPlaced(share.Placed, part, pod.AddResources)
		}
		if name := Consumed(set.Pod.Typed.Annotations); name != "" && namespace != "" && len(name) <= maxNameLength {
			key := work.Key(v1alpha1.MemberObject{Group: work.RequestKind.Group, Kind: work.RequestKind.Kind, Namespace: namespace, Name: name})
			if share.Consumes == nil {
				share.Consumes = map[string]corev1.ResourceList{}
			}
			share.Consumes[key] = pod.AddResources(share.Consumes[key], requests)
		}
	}
	return share
}

// PlacementOnMember is where a set's pods can land, as far as the hub can tell and a record can hold.
func PlacementOnMember(set pod.Set) *device.Placement {
	placement := device.PlacementOf(&set.Pod.Typed.Spec).WithoutNodeNames()
	if encoded, _ := json.Marshal(placement); len(encoded) > maxPlacementSize {
		return nil
	}
	return placement
}

// addPlaced returns a copy of parts, in which more is combined with the one of its placement.
func addPlaced(parts []PlacedDevices, more PlacedDevices, combine func(a, b corev1.ResourceList) corev1.ResourceList) []PlacedDevices {
	parts = slices.Clone(parts)
	if i := indexOfPlacement(parts, more.Placement); i >= 0 {
		parts[i].Resources = combine(parts[i].Resources, more.Resources)
		return parts
	}
	return append(parts, more)
}

func indexOfPlacement(parts []PlacedDevices, placement *device.Placement) int {
	return slices.IndexFunc(parts, func(p PlacedDevices) bool { return equality.Semantic.DeepEqual(p.Placement, placement) })
}

// Unplaced is the part of a charge's devices that can come from any node.
func (c *Charge) Unplaced() corev1.ResourceList {
	rest := device.In(c.Resources)
	for _, part := range c.Placed {
		rest = Growth(part.Resources, rest)
	}
	return rest
}

// Charge is what the share holds by itself.
func (s WorkShare) Charge() *Charge { return &Charge{Resources: s.Resources, Placed: s.Placed} }

// larger returns a share that is at least s and other, in each resource and each class.
func (s WorkShare) larger(other WorkShare) WorkShare {
	most := WorkShare{
		Resources: quota.Max(s.Resources, other.Resources), Placed: s.Placed,
		Claims: s.Claims || other.Claims, NoMaximum: other.NoMaximum, ScaledTo: max(s.ScaledTo, other.ScaledTo),
	}
	for _, part := range other.Placed {
		most.Placed = addPlaced(most.Placed, part, quota.Max)
	}
	sum := quota.Max(s.Charge().Unplaced(), other.Charge().Unplaced())
	for _, part := range most.Placed {
		sum = quota.Add(sum, part.Resources)
	}
	// Devices that move between classes count in all, since each part would otherwise add to the total.
	if len(Growth(most.Resources, sum)) > 0 {
		most.Placed = nil
	}
	// A request covers only the pods that name it in both.
	for request, resources := range other.Consumes {
		if both := Growth(Growth(s.Consumes[request], resources), resources); len(both) > 0 {
			if most.Consumes == nil {
				most.Consumes = map[string]corev1.ResourceList{}
			}
			most.Consumes[request] = both
		}
	}
	return most
}

// Exceeds reports whether s may hold more than other of any resource or class.
func (s WorkShare) Exceeds(other WorkShare) bool {
	if s.Claims && !other.Claims || s.NoMaximum && !other.NoMaximum || len(Growth(other.Resources, s.Resources)) > 0 {
		return true
	}
	for request, resources := range other.Consumes {
		if len(s.Resources) > 0 && len(Growth(s.Consumes[request], resources)) > 0 {
			return true
		}
	}
	// Devices that other may have anywhere cover those of any placement.
	uncovered := s.Charge().Unplaced()
	for _, part := range s.Placed {
		if i := indexOfPlacement(other.Placed, part.Placement); i >= 0 {
			part.Resources = Growth(other.Placed[i].Resources, part.Resources)
		}
		uncovered = quota.Add(uncovered, part.Resources)
	}
	return len(Growth(other.Charge().Unplaced(), uncovered)) > 0
}

// less returns the share without some resources. What is left of its devices keeps a placement.
func (s WorkShare) less(taken corev1.ResourceList) WorkShare {
	if len(taken) == 0 {
		return s
	}
	rest := WorkShare{Resources: Growth(taken, s.Resources)}
	if len(s.Placed) == 1 && len(s.Charge().Unplaced()) == 0 {
		rest.Placed = []PlacedDevices{{device.In(rest.Resources), s.Placed[0].Placement}}
	}
	return rest
}

func (s WorkShare) anywhere() WorkShare {
	if s.Placed = nil; s.Earlier != nil {
		s.Earlier = new(s.Earlier.anywhere())
	}
	return s
}
