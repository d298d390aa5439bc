package reservation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/kube/parallel"
)

// bindTimeout bounds the wait for the scheduler to bind an ungated pod. A
// gang scheduler binds none until the next on the same node are ungated too.
const bindTimeout = 10 * time.Second

// maxPodsWithEvents is the largest request whose consumers each get an Event, which is a fourth write for a hand-over.
const maxPodsWithEvents = 100

// handOver is a hand-over under way. Its placeholder is nil once that is gone.
type handOver struct {
	consumer, placeholder *corev1.Pod
}

// nodeHandOvers are the hand-overs on one node, by their next step.
type nodeHandOvers struct {
	toVacate, toUngate []handOver
}

// handOver advances the hand-overs that are stored, and records new ones for a later
// pass. The next step follows from the state of the two pods, so a restart resumes it.
func (r *reconciler) handOver(ctx context.Context, p *pass, s *observed) error {
	record := handOverRecordOf(p.request)
	nodes, groupErr := r.groupByNode(ctx, p, s, record)
	fenceErr := r.syncFences(ctx, p, nodes)
	due, endTurns := r.dueHandOvers(ctx, p, nodes)
	if fenceErr != nil {
		due = slices.DeleteFunc(due, func(t handOver) bool { return t.placeholder != nil && t.isOutranked() })
	}
	advanceErr := parallel.WriteAll(firstWrites(due), func(t handOver) error { return r.advance(ctx, t, s.requested <= maxPodsWithEvents) })
	for _, end := range endTurns {
		end()
	}
	assignErr := r.assign(ctx, p, s, record)
	p.setHandOverRecord(record)
	return errors.Join(groupErr, fenceErr, advanceErr, assignErr)
}

// dueHandOvers returns those whose node has its turn for their next step, and the functions that end the turns.
func (r *reconciler) dueHandOvers(ctx context.Context, p *pass, nodes map[string]nodeHandOvers) (due []handOver, endTurns []func()) {
	vacating := map[types.NamespacedName]map[types.UID]string{}
	for name, node := range nodes {
		var end func()
		next := node.toVacate
		if len(next) > 0 {
			end = r.turnToNominate(name)
		} else if next = node.toUngate; len(next) > 0 {
			end = r.turnToUngate(ctx, name, vacating)
		}
		if end != nil {
			due, endTurns = append(due, next...), append(endTurns, end)
		} else if len(next) > 0 {
			p.wakeBy(p.now.Add(turnRetry))
		}
	}
	return due, endTurns
}

// groupByNode groups the open hand-overs by node, and removes those that have ended from record.
func (r *reconciler) groupByNode(ctx context.Context, p *pass, s *observed, record *handOverRecord) (map[string]nodeHandOvers, error) {
	consumers := make(map[types.UID]*corev1.Pod, len(p.consumers))
	for _, pod := range p.consumers {
		consumers[pod.UID] = pod
	}
	nodes := map[string]nodeHandOvers{}
	var errs []error
	for index, uid := range record.open {
		t := handOver{consumers[uid], s.toVacate[index]}
		if t.consumer == nil {
			delete(record.open, index)
			continue
		}
		name := t.consumer.Status.NominatedNodeName
		if t.placeholder != nil {
			name = t.placeholder.Spec.NodeName
		}
		node := nodes[name]
		switch {
		case !r.isStillGated(t.consumer):
			if until := r.inFlight.since(ungatingOf(t.consumer)).Add(bindTimeout); p.now.Before(until) {
				p.wakeBy(until)
			} else if !isGated(t.consumer) {
				delete(record.open, index)
			}
		case t.placeholder != nil && r.isCutOff(ctx, t):
			record.takeBack(index)
		case t.placeholder != nil:
			node.toVacate = append(node.toVacate, t)
		case name != "":
			node.toUngate = append(node.toUngate, t)
		default:
			errs = append(errs, r.undoIfLost(ctx, record, index, t.consumer))
		}
		nodes[name] = node
	}
	return nodes, errors.Join(errs...)
}

// isCutOff reports whether a hand-over has yet to begin, on a node that its consumer may no longer use.
func (r *reconciler) isCutOff(ctx context.Context, t handOver) bool {
	var node corev1.Node
	return t.consumer.Status.NominatedNodeName == "" && !r.inFlight.has(deletionOf(t.placeholder)) &&
		r.cached.Get(ctx, client.ObjectKey{Name: t.placeholder.Spec.NodeName}, &node, client.UnsafeDisableDeepCopy) == nil &&
		!nodeFilter(ctx, t.consumer)(&node)
}

// undoIfLost reopens a slot whose placeholder went before its consumer was
// nominated. The cache alone cannot tell: it may just not show the nomination yet.
func (r *reconciler) undoIfLost(ctx context.Context, record *handOverRecord, index int, consumer *corev1.Pod) error {
	var current corev1.Pod
	if err := r.live.Get(ctx, client.ObjectKeyFromObject(consumer), &current); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("reading pod %s: %w", consumer.Name, err)
	}
	if current.UID == consumer.UID && isGated(&current) && current.Status.NominatedNodeName == "" {
		record.takeBack(index)
	}
	return nil
}

// advance keeps the one order in which no pending pod of equal priority can take
// the room: nominate, delete the placeholder, and ungate only when that is gone.
func (r *reconciler) advance(ctx context.Context, t handOver, withEvent bool) error {
	if t.placeholder == nil && !withEvent {
		return r.removeGate(ctx, t.consumer, v1alpha1.GateReservation, func() {})
	} else if t.placeholder == nil {
		return r.ungate(ctx, t.consumer, corev1.EventTypeNormal, reasonHandedOver, fmt.Sprintf(
			"takes the room that ProvisioningRequest %q held on node %s", requestOf(t.consumer).Name, t.consumer.Status.NominatedNodeName))
	}
	if node := t.placeholder.Spec.NodeName; t.consumer.Status.NominatedNodeName != node {
		if done, err := r.nominate(ctx, t.consumer, node); !done {
			return err
		}
	}
	return r.release(ctx, []*corev1.Pod{t.placeholder})
}

// nominate sets a pod's nomination, or withdraws it if node is empty. It reports false with no error if pod is out of
// date, and then its next event brings another pass.
func (r *reconciler) nominate(ctx context.Context, pod *corev1.Pod, node string) (bool, error) {
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"status":{"nominatedNodeName":%q}}`, pod.ResourceVersion, node)
	err := r.writer.Status().Patch(ctx, &corev1.Pod{ObjectMeta: identity(pod)}, client.RawPatch(types.MergePatchType, patch))
	if commit.IgnoreOutdated(err) != nil {
		return false, fmt.Errorf("nominating pod %s for node %s: %w", pod.Name, node, err)
	}
	return err == nil, nil
}
