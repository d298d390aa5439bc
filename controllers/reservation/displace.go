package reservation

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	quota "k8s.io/apiserver/pkg/quota/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/device"
	"github.com/usher-k8s/usher/internal/kube/trimcache"
)

// boundConsumer is what a consumer takes up on a node.
type boundConsumer struct {
	request  client.ObjectKey
	requests corev1.ResourceList
}

func newBoundConsumerStore() *trimcache.Store[corev1.Pod, boundConsumer] {
	return trimcache.NewStore(func(pod *corev1.Pod) *boundConsumer {
		if pod.Spec.NodeName == "" || podutil.IsPodTerminal(pod) || pod.DeletionTimestamp != nil || requestOf(pod).Name == "" {
			return nil
		}
		return &boundConsumer{request: requestOf(pod), requests: requestsOf(pod)}
	}, trimcache.Indexes[boundConsumer]{
		byRequest: func(consumer *boundConsumer) string { return consumer.request.String() },
	})
}

// displace gives up placeholders for the consumers that were bound with no hand-over, and reports whether it did.
// A budget charges a request and its consumers once, so the two may not both take up room.
func (r *reconciler) displace(ctx context.Context, p *pass, s *observed) (bool, error) {
	consumers := r.boundConsumers.ByIndex(byRequest, client.ObjectKeyFromObject(p.request).String())
	if len(consumers) == 0 || s.handedOver == s.requested || budget.RecordOf(p.request) == nil {
		return false, nil
	}
	if slices.ContainsFunc(s.podSets, func(set podSetState) bool { return !set.sized }) {
		if err := r.addTemplateDetails(ctx, p, s.podSets); err != nil {
			return false, err
		}
	}
	var excess corev1.ResourceList
	for _, consumer := range consumers {
		excess = quota.Add(excess, consumer.requests)
	}
	record := handOverRecordOf(p.request)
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
	displaced := false
	for _, slot := range cheapestFirst(held, s.podSets) {
		if size := s.podSets[slot.podSet].size; displaces(excess, size) {
			record.giveUp(slot.index)
			excess, displaced = quota.SubtractWithNonNegativeResult(excess, size), true
		}
	}
	if displaced {
		p.setHandOverRecord(record)
	}
	return displaced, nil
}

// cheapestFirst sorts slots by size, and puts those whose placeholder has found a node last among equals.
func cheapestFirst(slots []slot, podSets []podSetState) []slot {
	placed := sets.New[int]()
	for _, set := range podSets {
		for _, free := range set.free {
			placed.Insert(free.index)
		}
	}
	rank := func(s slot) int {
		if placed.Has(s.index) {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(slots, func(a, b slot) int {
		return cmp.Or(compareSize(podSets[a.podSet].size, podSets[b.podSet].size), cmp.Compare(rank(a), rank(b)))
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
