package reservation

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/parallel"
)

// podSetState is what one pod set has to hand over.
type podSetState struct {
	// size is one placeholder's requests. It means nothing unless sized.
	size  corev1.ResourceList
	sized bool
	// labels are the template's.
	labels labels.Set
	// free are the slots whose placeholders are on Ready nodes.
	free []freeSlot
	// pending counts the slots whose placeholders are being replaced, or are on nodes that are not Ready.
	pending int
}

type freeSlot struct {
	index int
	node  *corev1.Node
	// pod names the only consumer that may have the slot. It is empty if any may.
	pod string
}

// assign gives each waiting pod a slot in record, or ungates it if it will never get one.
func (r *reconciler) assign(ctx context.Context, p *pass, s *observed, record *handOverRecord) error {
	// This reads the stored record, because s does not reflect a slot that this pass took back.
	stored := handOverRecordOf(p.request).open
	served := sets.New(slices.Collect(maps.Values(stored))...)
	waiting := slices.DeleteFunc(slices.Clone(p.consumers), func(pod *corev1.Pod) bool {
		return served.Has(pod.UID) || !r.awaitsUsher(pod) || pod.DeletionTimestamp != nil || noReservationMessage(p.request) != ""
	})
	if len(waiting) == 0 || len(record.open) >= maxOpenHandOvers {
		return nil
	}
	if len(s.podSets) > 1 {
		if err := r.addTemplateDetails(ctx, p, s.podSets); err != nil {
			return err
		}
	}
	var unmatched []*corev1.Pod
	for _, pod := range waiting {
		if len(record.open) >= maxOpenHandOvers || len(unmatched) >= maxWrites {
			break
		}
		if slot, outcome := pick(ctx, pod, s.podSets); outcome == picked {
			record.give(slot.index, pod.UID, slot.node.Name)
		} else if outcome == noFit {
			unmatched = append(unmatched, pod)
		}
	}
	// Ungate nobody while the record has changes: they may fail to be stored, or have freed a slot.
	// The write starts another pass.
	if !maps.Equal(record.open, stored) {
		return nil
	}
	why := "has no placeholder left that covers this pod's requests on a node that it may use"
	if s.handedOver == s.requested {
		why = "is used up"
	}
	return parallel.WriteAll(firstWrites(unmatched), func(pod *corev1.Pod) error { return r.ungateWithWarning(ctx, pod, reasonNoPlaceholder, why) })
}

// addTemplateDetails reads the pod sets' labels, and the sizes of those that have no placeholder.
func (r *reconciler) addTemplateDetails(ctx context.Context, p *pass, podSets []podSetState) error {
	shapes, err := r.shapesOf(ctx, p.request)
	if _, terminal := errors.AsType[*terminalError](err); terminal {
		return nil // The placeholders that exist are good without their templates.
	}
	if err != nil {
		return err
	}
	for i := range podSets {
		podSets[i].labels = shapes[i].labels
		if !podSets[i].sized {
			podSets[i].size, podSets[i].sized = requestsOf(shapes[i].pod), true
		}
	}
	return nil
}

type outcome int

const (
	noFit outcome = iota
	picked
	mustWait
)

// pick takes from podSets the smallest placeholder that a consumer fits. A pod whose own
// size has run out gets no larger one: that is some other pod's place.
func pick(ctx context.Context, consumer *corev1.Pod, podSets []podSetState) (freeSlot, outcome) {
	requests, mayUse := requestsOf(consumer), nodeFilter(ctx, consumer)
	var candidates []*podSetState
	result := noFit
	for i := range podSets {
		if s := &podSets[i]; s.sized && pod.Covers(s.size, requests) {
			candidates = append(candidates, s)
		} else if !s.sized && s.pending > 0 {
			result = mustWait
		}
	}
	// Among equals, a pod's own template has the affinity rules that it will be held to.
	slices.SortStableFunc(candidates, func(a, b *podSetState) int {
		return cmp.Or(compareSize(a.size, b.size), cmp.Compare(matchingLabelCount(b.labels, consumer), matchingLabelCount(a.labels, consumer)))
	})
	var ceiling *podSetState
	for _, s := range candidates {
		if ceiling != nil && compareSize(s.size, ceiling.size) > 0 {
			break
		}
		if i := slices.IndexFunc(s.free, func(v freeSlot) bool { return (v.pod == "" || v.pod == consumer.Name) && mayUse(v.node) }); i >= 0 {
			slot := s.free[i]
			s.free = slices.Delete(s.free, i, i+1)
			return slot, picked
		}
		if s.pending > 0 {
			result = mustWait
		}
		if s.pending > 0 || len(s.free) == 0 {
			ceiling = s
		}
	}
	return freeSlot{}, result
}

// matchingLabelCount is the number of a template's labels if pod has them all, and otherwise negative.
func matchingLabelCount(template labels.Set, pod *corev1.Pod) int {
	if !labels.SelectorFromValidatedSet(template).Matches(labels.Set(pod.Labels)) {
		return -1
	}
	return len(template)
}

// compareSize orders by devices first, as they are the scarcest, then by the other resources.
func compareSize(a, b corev1.ResourceList) int {
	names := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.SortFunc(names, func(x, y corev1.ResourceName) int {
		return cmp.Or(cmp.Compare(strings.Count(string(y), "/"), strings.Count(string(x), "/")), cmp.Compare(x, y))
	})
	for _, name := range names {
		if q := a[name].DeepCopy(); q.Cmp(b[name].DeepCopy()) != 0 {
			return q.Cmp(b[name].DeepCopy())
		}
	}
	return 0
}

func requestsOf(p *corev1.Pod) corev1.ResourceList { return pod.Requests(&p.Spec) }

func nodeFilter(ctx context.Context, p *corev1.Pod) func(*corev1.Node) bool {
	return pod.NodeFilter(ctx, &p.Spec)
}

func fitsEmpty(ctx context.Context, placeholder *corev1.Pod, node *corev1.Node) bool {
	return nodeFilter(ctx, placeholder)(node) && pod.Covers(node.Status.Allocatable, requestsOf(placeholder))
}
