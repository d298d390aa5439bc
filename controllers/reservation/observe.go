package reservation

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/capacity/reserve"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// minLifetime slows the replacement of a placeholder that a kubelet rejects
// each time that it is bound.
const minLifetime = 10 * time.Second

// slot is the place of one placeholder in a request.
type slot struct {
	podSet int
	// index counts through all pod sets.
	index int
	name  string
}

func slotsOf(pr *provreqv1.ProvisioningRequest) iter.Seq[slot] {
	return func(yield func(slot) bool) {
		owner, index := ownerFor(pr), 0
		for podSet, set := range pr.Spec.PodSets {
			for ordinal := range int(set.Count) {
				if !yield(slot{podSet: podSet, index: index, name: owner.PodName(podSet, ordinal)}) {
					return
				}
				index++
			}
		}
	}
}

// survey compares the placeholders that a request should have with those it has.
type survey struct {
	requested int
	// placed counts the placeholders that are bound to Ready nodes, and the spent slots.
	placed int
	// spent counts the slots that were given to pods.
	spent int
	// promised has, by slot, the placeholders that an open hand-over has yet to delete.
	promised map[int]*corev1.Pod
	// stocks has an entry for each pod set.
	stocks []stock
	// missing need creating, and dead need deleting first.
	missing []slot
	dead    []*corev1.Pod
	// nodes are those that the request holds a part of, by name.
	nodes map[string]*corev1.Node
	// unschedulable is the scheduler's reason for the first pod that it could not place.
	unschedulable string
	// notReady is the first of nodes that is not Ready.
	notReady string
}

func (r *reconciler) survey(ctx context.Context, p *pass) (*survey, error) {
	s := &survey{
		requested: podCount(p.request),
		nodes:     map[string]*corev1.Node{},
		promised:  map[int]*corev1.Pod{},
		stocks:    make([]stock, len(p.request.Spec.PodSets)),
	}
	existing := make(map[string]*corev1.Pod, len(p.pods))
	for _, pod := range p.pods {
		existing[pod.Name] = pod
	}
	l := ledgerOf(p.request)
	for slot := range slotsOf(p.request) {
		pod, stock, placed := existing[slot.name], &s.stocks[slot.podSet], s.placed
		if pod != nil && !stock.sized {
			stock.size, stock.sized = requestsOf(pod), true
		}
		switch {
		case l.isSpent(slot.index):
			s.addSpent(slot, pod, l)
			continue
		case pod != nil:
			if err := r.surveyPod(ctx, p, s, pod); err != nil {
				return nil, err
			}
		case r.inFlight.has(creationOf(slot.name)):
			p.wakeBy(p.now.Add(inFlightFor))
		default:
			s.missing = append(s.missing, slot)
		}
		if s.placed > placed {
			stock.free = append(stock.free, vacancy{slot.index, s.nodes[pod.Spec.NodeName]})
		} else {
			stock.awaited++
		}
	}
	return s, nil
}

// addSpent counts a slot that needs no placeholder any more. It may still have one.
func (s *survey) addSpent(slot slot, pod *corev1.Pod, l *ledger) {
	s.placed++
	s.spent++
	if _, open := l.transfers[slot.index]; open && pod != nil && pod.Spec.NodeName != "" {
		s.promised[slot.index] = pod
	} else if pod != nil {
		s.dead = append(s.dead, pod)
	}
}

func (r *reconciler) surveyPod(ctx context.Context, p *pass, s *survey, pod *corev1.Pod) error {
	switch {
	case pod.DeletionTimestamp != nil || r.inFlight.has(deletionOf(pod)):
		s.dead = append(s.dead, pod)
	case pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded:
		if due := pod.CreationTimestamp.Add(minLifetime); p.now.Before(due) {
			p.wakeBy(due)
		} else {
			s.dead = append(s.dead, pod)
		}
	case pod.Spec.NodeName == "":
		if s.unschedulable == "" {
			s.unschedulable = whyUnschedulable(pod)
		}
	default:
		return r.surveyBound(ctx, s, pod)
	}
	return nil
}

func (r *reconciler) surveyBound(ctx context.Context, s *survey, pod *corev1.Pod) error {
	node, known := s.nodes[pod.Spec.NodeName]
	if !known {
		node = &corev1.Node{}
		key := client.ObjectKey{Name: pod.Spec.NodeName}
		err := r.cached.Get(ctx, key, node, client.UnsafeDisableDeepCopy)
		if apierrors.IsNotFound(err) {
			// The scheduler may have seen a new node before this cache did.
			err = r.live.Get(ctx, key, node)
		}
		if apierrors.IsNotFound(err) {
			s.dead = append(s.dead, pod)
			return nil
		}
		if err != nil {
			return fmt.Errorf("reading node %s: %w", key.Name, err)
		}
		s.nodes[node.Name] = node
	}
	if isReady(node) {
		s.placed++
	} else if s.notReady == "" {
		s.notReady = node.Name
	}
	return nil
}

// whyUnschedulable returns "" unless the scheduler has tried pod and found no node.
func whyUnschedulable(pod *corev1.Pod) string {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse && c.Reason == corev1.PodReasonUnschedulable {
			// The later sentences are about preemption, which a placeholder never tries.
			first, _, _ := strings.Cut(c.Message, ". ")
			return strings.TrimSuffix(first, ".")
		}
	}
	return ""
}

// describe gives the progress and what most holds it up.
func (s *survey) describe(createErr error) (reason, message string) {
	message = progress(s.placed, s.requested)
	if s.spent > 0 {
		message += fmt.Sprintf(", %d handed over", s.spent)
	}
	switch {
	case createErr != nil:
		return reserve.ReasonCreateFailed, message + ": " + createErr.Error()
	case s.unschedulable != "":
		return reasonUnschedulable, message + ": " + s.unschedulable
	case s.notReady != "":
		return reserve.ReasonNodeNotReady, message + ": node " + s.notReady + " is not Ready"
	}
	return reasonPlacing, message
}

func progress(placed, requested int) string {
	return fmt.Sprintf("%d of %d pods placed", placed, requested)
}
