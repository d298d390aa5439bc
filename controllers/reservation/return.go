package reservation

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	quota "k8s.io/apiserver/pkg/quota/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	nodeutil "k8s.io/kubernetes/pkg/util/node"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/capacity/reserve/placeholder"
	"github.com/usher-k8s/usher/internal/kube/parallel"
)

// A placeholder returns to a kept place in the reverse order of a hand-over. It is created with a gate and
// nominated while the consumer is still on the node, and is ungated once that has left.

const (
	// lingerTimeout bounds a placeholder's nomination beside a consumer that runs on.
	lingerTimeout = time.Minute
	// returnTimeout bounds its tries to be bound, which such a nomination on the same node may thwart.
	returnTimeout = 2 * lingerTimeout
)

// isReturning reports whether a placeholder is on its way to the node of a kept place.
func isReturning(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" && placeholder.IsPinned(pod) }

func isNominated(pod *corev1.Pod) bool { return isReturning(pod) && pod.Status.NominatedNodeName != "" }

// mayReturn reports whether a kept place has yet to be held on its node, and still can be. It evicts the
// placeholders that have taken its room. pod and node are nil if they do not exist.
func (r *reconciler) mayReturn(ctx context.Context, p *pass, kept place, pod *corev1.Pod, node *corev1.Node) (bool, error) {
	switch {
	case node == nil || !nodeutil.IsNodeReady(node) || pod != nil && (!isReturning(pod) || !nodeFilter(ctx, pod)(node)):
		return false, nil
	case kept.vacated.IsZero() || pod != nil && unschedulableMessage(pod) == "":
		return true, nil
	}
	deadline := kept.vacated.Add(returnTimeout)
	p.wakeBy(deadline)
	if inTime := p.now.Before(deadline); !inTime || pod == nil {
		return inTime, nil
	}
	var list corev1.PodList
	if err := r.live.List(ctx, &list, client.MatchingFields{"spec.nodeName": node.Name}); err != nil {
		return false, fmt.Errorf("listing the pods on node %s: %w", node.Name, err)
	}
	isBound := func(cached *corev1.Pod) bool {
		return slices.ContainsFunc(list.Items, func(listed corev1.Pod) bool { return listed.UID == cached.UID })
	}
	if isBound(pod) {
		return true, nil // The cache is behind.
	}
	// The scheduler also counts the other places that are being kept on the node.
	asked := requestsOf(pod)
	for _, other := range r.placeholders.ByIndex(byNode, node.Name) {
		if isNominated(other) && len(other.Spec.SchedulingGates) == 0 && other.UID != pod.UID && !isBound(other) {
			asked = quota.Add(asked, requestsOf(other))
		}
	}
	intruders, fits := intrudersOn(node, list.Items, asked, func(other *corev1.Pod) bool {
		owner, ok := placeholder.OwnerOf(other)
		return ok && other.Namespace == r.pods.Namespace && owner.UID != p.request.UID && !placeholder.IsPinned(other)
	})
	return fits || len(intruders) > 0, r.release(ctx, intruders)
}

// intrudersOn returns the pods that have taken the room which asked needs on a node: the last to be bound of
// those that use what is short. It stops at one that is not evictable, and reports whether asked fits without the rest.
func intrudersOn(node *corev1.Node, pods []corev1.Pod, asked corev1.ResourceList, evictable func(*corev1.Pod) bool) (intruders []*corev1.Pod, fits bool) {
	names := quota.Intersection(quota.ResourceNames(quota.RemoveZeros(asked)), quota.ResourceNames(node.Status.Allocatable))
	lack := quota.Subtract(asked, node.Status.Allocatable)
	var present []*corev1.Pod
	for i := range pods {
		if pod := &pods[i]; !podutil.IsPodTerminal(pod) {
			present, lack = append(present, pod), quota.Add(lack, requestsOf(pod))
		}
	}
	// The times have whole seconds, and within one the doubt goes against a placeholder.
	slices.SortFunc(present, func(a, b *corev1.Pod) int {
		return cmp.Or(boundAt(b).Compare(boundAt(a)), compareBools(evictable(b), evictable(a)), b.CreationTimestamp.Compare(a.CreationTimestamp.Time))
	})
	isShort := func(name corev1.ResourceName) bool { return new(lack[name]).Sign() > 0 }
	for _, pod := range present {
		requests := requestsOf(pod)
		if !slices.ContainsFunc(names, func(name corev1.ResourceName) bool { return isShort(name) && new(requests[name]).Sign() > 0 }) {
			continue
		}
		if !evictable(pod) {
			break
		}
		intruders, lack = append(intruders, pod), quota.Subtract(lack, requests)
	}
	return intruders, !slices.ContainsFunc(names, isShort)
}

func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

func boundAt(pod *corev1.Pod) time.Time {
	if _, scheduled := podutil.GetPodCondition(&pod.Status, corev1.PodScheduled); scheduled != nil {
		return scheduled.LastTransitionTime.Time
	}
	return pod.CreationTimestamp.Time
}

// advanceReturns takes the next step with each returning placeholder that the cache shows.
func (r *reconciler) advanceReturns(ctx context.Context, p *pass) error {
	if len(p.returning) == 0 {
		return nil
	}
	record := handOverRecordOf(p.request)
	var steps []func() error
	for index, pod := range p.keptPlaceholders(record) {
		if pod == nil || !isReturning(pod) || len(pod.Spec.SchedulingGates) == 0 || r.inFlight.has(ungatingOf(pod)) {
			continue
		}
		node, leaving := p.returning[index].Name, p.occupants[record.places[index].pod]
		// While both are counted, no hand-over on the node can end. So a pod that lingers does not keep that up.
		if until := pod.CreationTimestamp.Add(lingerTimeout); p.now.Before(until) {
			p.wakeBy(until)
		} else if leaving.holdsRoom() && !leaving.stopped {
			node = ""
		}
		if pod.Status.NominatedNodeName != node {
			p.wakeBy(p.now.Add(turnRetry))
			steps = append(steps, func() error { return r.nominatePlaceholder(ctx, pod, node) })
		} else if !leaving.holdsRoom() {
			steps = append(steps, func() error { return r.removeGate(ctx, pod, placeholder.GateKeptPlace, func() {}) })
		}
	}
	return parallel.WriteAll(firstWrites(steps), func(step func() error) error { return step() })
}

// discountClaimedNodes keeps a request from relying on a new placeholder that may be in another request's kept
// place. A consumer can go with no earlier sign, and then the scheduler is quicker than the nomination.
func (r *reconciler) discountClaimedNodes(ctx context.Context, p *pass, s *observed) error {
	if stored, _ := strconv.Atoi(string(p.request.Status.ProvisioningClassDetails[detailPlaced])); s.placed <= stored {
		return nil
	}
	claimed, err := r.claimedNodes(ctx, p)
	if len(claimed) == 0 {
		return err
	}
	for i := range s.podSets {
		set := &s.podSets[i]
		set.free = slices.DeleteFunc(set.free, func(slot freeSlot) bool {
			if !claimed.Has(tokenOf(slot.node.Name)) {
				return false
			}
			set.pending++
			s.placed--
			p.wakeBy(p.now.Add(time.Second))
			return true
		})
	}
	return nil
}

// claimedNodes returns the nodes on which another request has a kept place that nothing holds.
func (r *reconciler) claimedNodes(ctx context.Context, p *pass) (sets.Set[token], error) {
	keeping, err := r.requestsIn(ctx, stateKeeping)
	claimed := sets.New[token]()
	for i := range keeping {
		other := &keeping[i]
		if other.UID == p.request.UID {
			continue
		}
		record := handOverRecordOf(other)
		record.follow(other, r.occupantsOf(client.ObjectKeyFromObject(other)), p.now)
		for _, place := range record.places {
			if place.node != "" && !place.vacated.IsZero() {
				claimed.Insert(place.node)
			}
		}
	}
	return claimed, err
}
