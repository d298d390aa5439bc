package reservation

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	quota "k8s.io/apiserver/pkg/quota/v1"

	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/device"
)

// displace gives up placeholders for the consumers that were bound with no hand-over, and reports whether it did.
// A budget charges a request and its consumers once, so the two may not both take up room.
func (r *reconciler) displace(ctx context.Context, p *pass, s *observed) (bool, error) {
	if len(p.occupants) == 0 || s.handedOver == s.requested || budget.RecordOf(p.request) == nil {
		return false, nil
	}
	record := handOverRecordOf(p.request)
	excess, placeless := record.usage(p.occupants)
	if quota.IsZero(excess) {
		return false, nil
	}
	if slices.ContainsFunc(s.podSets, func(set podSetState) bool { return !set.sized }) {
		if err := r.addTemplateDetails(ctx, p, s.podSets); err != nil {
			return false, err
		}
	}
	var held []slot
	for slot := range slotsOf(p.request) {
		if set := s.podSets[slot.podSet]; !record.isHandedOver(slot.index) {
			held = append(held, slot)
		} else if set.sized {
			excess = quota.SubtractWithNonNegativeResult(excess, set.size)
		} else {
			return false, nil // Its template is gone, and with it the size of what was handed over.
		}
	}
	if quota.IsZero(excess) {
		return false, nil
	}
	displaced := 0
	for _, slot := range cheapestFirst(held, s.podSets) {
		if size := s.podSets[slot.podSet].size; displaces(excess, size) {
			if record.giveUp(slot.index); len(placeless) > 0 {
				record.occupy(slot.index, placeless[displaced%len(placeless)])
			}
			excess, displaced = quota.SubtractWithNonNegativeResult(excess, size), displaced+1
		}
	}
	if displaced > 0 {
		p.setHandOverRecord(record)
	}
	return displaced > 0, nil
}

// usage adds up what consumers take on their nodes, but for those on their way out. It also returns a place for
// each running one that the record lacks.
func (record *handOverRecord) usage(occupants map[token]*occupant) (used corev1.ResourceList, placeless []place) {
	slots := make(map[token]int, len(record.places))
	for index, place := range record.places {
		slots[place.pod] = index
	}
	for _, o := range occupants {
		index, recorded := slots[o.token]
		if !o.holdsRoom() || o.deleting || recorded && !record.isHandedOver(index) {
			continue
		}
		used = quota.Add(used, o.requests)
		if !recorded && o.fate == running {
			placeless = append(placeless, place{pod: o.token, node: tokenOf(o.node)})
		}
	}
	slices.SortFunc(placeless, func(a, b place) int { return cmp.Compare(a.pod, b.pod) })
	return used, placeless
}

// cheapestFirst sorts slots by size, and puts those whose placeholder has found a node last among equals.
func cheapestFirst(slots []slot, podSets []podSetState) []slot {
	placed := sets.New[int]()
	for _, set := range podSets {
		for _, free := range set.free {
			placed.Insert(free.index)
		}
	}
	slices.SortStableFunc(slots, func(a, b slot) int {
		return cmp.Or(compareSize(podSets[a.podSet].size, podSets[b.podSet].size), compareBools(placed.Has(a.index), placed.Has(b.index)))
	})
	return slots
}

// displaces reports whether excess has any of a placeholder's devices, or all that it asks of another resource.
// A little spare CPU does not cost a worker its place.
func displaces(excess, size corev1.ResourceList) bool {
	for name, asked := range size {
		if used := excess[name]; asked.Sign() > 0 && used.Sign() > 0 && (device.Is(name) || used.Cmp(asked) >= 0) {
			return true
		}
	}
	return false
}
