package reservation

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	nodeutil "k8s.io/kubernetes/pkg/util/node"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/capacity/reserve"
	"github.com/usher-k8s/usher/internal/capacity/reserve/placeholder"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// minLifetime slows the replacement of a placeholder that a kubelet rejects
// each time that it is bound.
const minLifetime = 10 * time.Second

// slot is the place of one placeholder in a request.
type slot struct {
	podSet int
	// ordinal counts within the pod set, and index through all of them.
	ordinal, index int
	name           string
}

func slotsOf(pr *provreqv1.ProvisioningRequest) iter.Seq[slot] {
	return func(yield func(slot) bool) {
		owner, index := ownerFor(pr), 0
		for podSet, set := range pr.Spec.PodSets {
			for ordinal := range int(set.Count) {
				if !yield(slot{podSet: podSet, ordinal: ordinal, index: index, name: owner.PodName(podSet, ordinal)}) {
					return
				}
				index++
			}
		}
	}
}

// observed is how the placeholders that a request has compare with those that it should have.
type observed struct {
	requested int
	// placed counts the placeholders that are bound to Ready nodes, and the slots that were handed over.
	placed int
	// handedOver counts the slots that were given to pods.
	handedOver int
	// toVacate maps a slot to the placeholder that its open hand-over has yet to delete.
	toVacate map[int]*corev1.Pod
	// podSets has an entry for each pod set.
	podSets []podSetState
	// missing are the slots that need a placeholder. Those in toDelete must go first.
	missing  []slot
	toDelete []*corev1.Pod
	// nodes maps a name to each node that has one of the placeholders.
	nodes map[string]*corev1.Node
	// unschedulable is the scheduler's reason for the first pod that it could not place.
	unschedulable string
	// notReady is the first of nodes that is not Ready.
	notReady string
	// fromDRA is the first placeholder that got its devices through DRA.
	fromDRA *corev1.Pod
}

func (r *reconciler) observe(ctx context.Context, p *pass) (*observed, error) {
	s := &observed{
		requested: podCount(p.request),
		nodes:     map[string]*corev1.Node{},
		toVacate:  map[int]*corev1.Pod{},
		podSets:   make([]podSetState, len(p.request.Spec.PodSets)),
	}
	existing := make(map[string]*corev1.Pod, len(p.pods))
	for _, pod := range p.pods {
		existing[pod.Name] = pod
	}
	record := handOverRecordOf(p.request)
	for slot := range slotsOf(p.request) {
		pod, set, placed := existing[slot.name], &s.podSets[slot.podSet], s.placed
		if pod != nil && !set.sized {
			set.size, set.sized = requestsOf(pod), true
		}
		switch {
		case record.isHandedOver(slot.index):
			s.addHandedOver(slot, pod, record)
			continue
		case pod != nil && isReturning(pod) && p.returning[slot.index] == nil:
			s.toDelete = append(s.toDelete, pod) // It can go to no other node.
		case pod != nil:
			if err := r.observePod(ctx, p, s, pod); err != nil {
				return nil, err
			}
		case r.inFlight.has(creationOf(slot.name)):
			p.wakeBy(p.now.Add(inFlightTTL))
		default:
			s.missing = append(s.missing, slot)
		}
		if s.placed > placed {
			set.free = append(set.free, freeSlot{slot.index, s.nodes[pod.Spec.NodeName], placeholder.DedicatedTo(pod)})
		} else {
			set.pending++
		}
	}
	return s, r.discountClaimedNodes(ctx, p, s)
}

// addHandedOver counts a slot that needs no placeholder any more. It may still have one.
func (s *observed) addHandedOver(slot slot, pod *corev1.Pod, record *handOverRecord) {
	s.placed++
	s.handedOver++
	if _, open := record.open[slot.index]; open && pod != nil && pod.Spec.NodeName != "" {
		s.toVacate[slot.index] = pod
	} else if pod != nil {
		s.toDelete = append(s.toDelete, pod)
	}
}

func (r *reconciler) observePod(ctx context.Context, p *pass, s *observed, pod *corev1.Pod) error {
	switch {
	case pod.DeletionTimestamp != nil || r.inFlight.has(deletionOf(pod)):
		s.toDelete = append(s.toDelete, pod)
	case podutil.IsPodTerminal(pod):
		if due := pod.CreationTimestamp.Add(minLifetime); p.now.Before(due) {
			p.wakeBy(due)
		} else {
			s.toDelete = append(s.toDelete, pod)
		}
	case pod.Spec.NodeName == "":
		if s.unschedulable == "" && !isReturning(pod) {
			s.unschedulable = unschedulableMessage(pod)
		}
	default:
		if s.fromDRA == nil && pod.Status.ExtendedResourceClaimStatus != nil {
			s.fromDRA = pod
		}
		return r.observeBoundPod(ctx, s, pod)
	}
	return nil
}

func (r *reconciler) observeBoundPod(ctx context.Context, s *observed, pod *corev1.Pod) error {
	mayUse := nodeFilter(ctx, pod)
	node, known := s.nodes[pod.Spec.NodeName]
	if !known {
		node = &corev1.Node{}
		key := client.ObjectKey{Name: pod.Spec.NodeName}
		err := r.cached.Get(ctx, key, node, client.UnsafeDisableDeepCopy)
		if apierrors.IsNotFound(err) || err == nil && !mayUse(node) {
			// The scheduler may have seen a new node, or the end of a taint, before this cache did.
			node = &corev1.Node{}
			err = r.live.Get(ctx, key, node)
		}
		if apierrors.IsNotFound(err) {
			s.toDelete = append(s.toDelete, pod)
			return nil
		}
		if err != nil {
			return fmt.Errorf("reading node %s: %w", key.Name, err)
		}
		s.nodes[node.Name] = node
	}
	switch {
	case !mayUse(node):
		s.toDelete = append(s.toDelete, pod) // No consumer could take its place.
	case nodeutil.IsNodeReady(node):
		s.placed++
	case s.notReady == "":
		s.notReady = node.Name
	}
	return nil
}

// unschedulableMessage returns "" unless the scheduler has tried pod and found no node.
func unschedulableMessage(pod *corev1.Pod) string {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse && c.Reason == corev1.PodReasonUnschedulable {
			// The later sentences are about preemption, which a placeholder never tries.
			first, _, _ := strings.Cut(c.Message, ". ")
			return strings.TrimSuffix(first, ".")
		}
	}
	return ""
}

// describe returns the reason and message of Provisioned: the progress, and the main obstacle.
func (s *observed) describe(createErr error) (reason, message string) {
	message = progress(s.placed, s.requested)
	if s.handedOver > 0 {
		message += fmt.Sprintf(", %d handed over", s.handedOver)
	}
	switch {
	case errors.Is(createErr, placeholder.ErrClaimPending):
		return reserve.ReasonWaitingForClaim, message + ": " + createErr.Error()
	case createErr != nil:
		return reserve.ReasonCreateFailed, message + ": " + createErr.Error()
	case s.unschedulable != "":
		return reserve.ReasonUnschedulable, message + ": " + s.unschedulable
	case s.notReady != "":
		return reserve.ReasonNodeNotReady, message + ": node " + s.notReady + " is not Ready"
	}
	return reserve.ReasonPlacing, message
}

func progress(placed, requested int) string {
	return fmt.Sprintf("%d of %d pods placed", placed, requested)
}
