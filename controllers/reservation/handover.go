package reservation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// bindTimeout bounds the wait for the scheduler to bind an ungated pod. A
// gang scheduler binds none until the next on the same node are ungated too.
const bindTimeout = 10 * time.Second

// handOver is a hand-over under way. Its placeholder is nil once that is gone.
type handOver struct {
	consumer, placeholder *corev1.Pod
}

// nodeHandOvers are the hand-overs on one node, by their next step.
//
// Between nomination and deletion the scheduler counts a pod and its placeholder
// both. A neighbour that it tried just then would not fit, and would lose its
// own nomination. So on one node, vacating and scheduling take turns.
type nodeHandOvers struct {
	toVacate, toUngate []handOver
	scheduling         bool
}

// handOver advances the hand-overs that are stored, and records new ones for a later
// pass. The next step follows from the state of the two pods, so a restart resumes it.
func (r *reconciler) handOver(ctx context.Context, p *pass, s *observed) error {
	record := handOverRecordOf(p.request)
	nodes, groupErr := r.groupByNode(ctx, p, s, record)
	var due []handOver
	for _, node := range nodes {
		if len(node.toVacate) == 0 {
			due = append(due, node.toUngate...)
		} else if !node.scheduling {
			due = append(due, node.toVacate...)
		}
	}
	advanceErr := tryAllInParallel(due, func(t handOver) error { return r.advance(ctx, t) })
	assignErr := r.assign(ctx, p, s, record)
	p.setHandOverRecord(record)
	return errors.Join(groupErr, advanceErr, assignErr)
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
				node.scheduling = true
			} else if !isGated(t.consumer) {
				delete(record.open, index)
			}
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
func (r *reconciler) advance(ctx context.Context, t handOver) error {
	if t.placeholder == nil {
		return r.ungate(ctx, t.consumer, corev1.EventTypeNormal, reasonHandedOver, fmt.Sprintf(
			"takes the room that ProvisioningRequest %q held on node %s", requestOf(t.consumer).Name, t.consumer.Status.NominatedNodeName))
	}
	if node := t.placeholder.Spec.NodeName; t.consumer.Status.NominatedNodeName != node {
		patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"status":{"nominatedNodeName":%q}}`, t.consumer.ResourceVersion, node)
		err := r.writer.Status().Patch(ctx, &corev1.Pod{ObjectMeta: identity(t.consumer)}, client.RawPatch(types.MergePatchType, patch))
		if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
			return nil // The cache is behind, and its next event brings another pass.
		}
		if err != nil {
			return fmt.Errorf("nominating pod %s for node %s: %w", t.consumer.Name, node, err)
		}
	}
	return r.release(ctx, []*corev1.Pod{t.placeholder})
}

// These keep each part of the record within the 32,768 characters of a status detail.
const (
	bitmapBase       = 36
	maxSlots         = 150_000
	maxOpenHandOvers = 500
)

// handOverRecord says which slots of a request were given to pods. It lives in the request's status, where
// a write succeeds only against the latest version, so no slot is given twice.
type handOverRecord struct {
	// handedOver has a bit for each slot that was given to a pod.
	handedOver big.Int
	// open maps each slot whose hand-over has not ended to its pod.
	open map[int]types.UID
}

func handOverRecordOf(pr *provreqv1.ProvisioningRequest) *handOverRecord {
	record := &handOverRecord{open: map[int]types.UID{}}
	details := pr.Status.ProvisioningClassDetails
	if _, ok := record.handedOver.SetString(string(details[detailHandedOverSlots]), bitmapBase); !ok {
		record.handedOver.SetInt64(0)
	}
	for entry := range strings.FieldsSeq(string(details[detailHandingOver])) {
		number, uid, _ := strings.Cut(entry, "=")
		if index, err := strconv.Atoi(number); err == nil && index >= 0 {
			record.open[index] = types.UID(uid)
		}
	}
	return record
}

func (record *handOverRecord) isHandedOver(index int) bool { return record.handedOver.Bit(index) == 1 }

func (record *handOverRecord) give(index int, pod types.UID) {
	record.handedOver.SetBit(&record.handedOver, index, 1)
	record.open[index] = pod
}

// giveUp ends a slot with no hand-over, since a pod has found room without it.
func (record *handOverRecord) giveUp(index int) {
	record.handedOver.SetBit(&record.handedOver, index, 1)
}

func (record *handOverRecord) takeBack(index int) {
	record.handedOver.SetBit(&record.handedOver, index, 0)
	delete(record.open, index)
}

// handedOverSets says of each pod set whether any of its slots was handed over.
func (record *handOverRecord) handedOverSets(pr *provreqv1.ProvisioningRequest) []bool {
	sets := make([]bool, len(pr.Spec.PodSets))
	if record.handedOver.Sign() == 0 {
		return sets
	}
	for slot := range slotsOf(pr) {
		sets[slot.podSet] = sets[slot.podSet] || record.isHandedOver(slot.index)
	}
	return sets
}

func (p *pass) setHandOverRecord(record *handOverRecord) {
	count := 0
	for index := range record.handedOver.BitLen() {
		count += int(record.handedOver.Bit(index))
	}
	var entries []string
	for _, index := range slices.Sorted(maps.Keys(record.open)) {
		entries = append(entries, fmt.Sprintf("%d=%s", index, record.open[index]))
	}
	p.setDetail(detailHandedOver, count)
	p.setDetail(detailHandedOverSlots, record.handedOver.Text(bitmapBase))
	p.setDetail(detailHandingOver, strings.Join(entries, " "))
	if count == 0 {
		delete(p.request.Status.ProvisioningClassDetails, detailHandedOverSlots)
	}
	if len(entries) == 0 {
		delete(p.request.Status.ProvisioningClassDetails, detailHandingOver)
	}
}
