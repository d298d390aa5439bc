package reservation

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/client-go/util/workqueue"
	nodeutil "k8s.io/kubernetes/pkg/util/node"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/usher-k8s/usher/internal/capacity/reserve"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/internal/kube/trimcache"
)

// batchPeriod merges a burst of events, such as a thousand pods being bound, into
// a few passes and status writes.
const batchPeriod = 100 * time.Millisecond

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

func (r *reconciler) sources(objects cache.Cache) []source.Source {
	usabilityChanged := predicate.TypedFuncs[*corev1.Node]{
		UpdateFunc: func(e event.TypedUpdateEvent[*corev1.Node]) bool {
			before, after := e.ObjectOld, e.ObjectNew
			return nodeutil.IsNodeReady(before) != nodeutil.IsNodeReady(after) || !reflect.DeepEqual(before.Spec, after.Spec) || !maps.Equal(before.Labels, after.Labels) ||
				!quota.Equals(before.Status.Allocatable.DeepCopy(), after.Status.Allocatable.DeepCopy())
		},
	}
	return []source.Source{
		source.Kind(objects, &provreqv1.ProvisioningRequest{}, enqueue(r.onRequest)),
		source.Func(r.enqueueOwners),
		source.Kind(objects, &corev1.Node{}, enqueue(r.onNode), usabilityChanged),
		source.Kind(objects, &corev1.ResourceQuota{}, enqueue(r.onQuota)),
	}
}

// watchPods enqueues the request of each consumer or placeholder that changes, or stops being one.
func (r *reconciler) watchPods(pods *trimcache.Cache[corev1.Pod]) source.Source {
	return source.Func(func(_ context.Context, q queue) error {
		r.consumers.OnChange = func(before, after *corev1.Pod) {
			// A change may move a consumer from one request to another.
			enqueueSoon(q, requestOf(cmp.Or(before, after)))
			enqueueSoon(q, requestOf(cmp.Or(after, before)))
			if after == nil {
				r.enqueueNeighbours(q, nodeOf(before))
			}
		}
		r.occupants.OnChange = func(before, after *occupant) { onOccupant(q, before, after) }
		r.placeholders.OnChange = func(before, after *corev1.Pod) {
			pod := cmp.Or(after, before)
			r.inFlight.end(creationOf(pod.Name))
			enqueueSoon(q, ownerOf(pod))
			if after != nil && isNominated(after) {
				r.inFlight.end(nominationOn(nodeOf(after)))
			}
			if before != nil && (isNominated(before) || after == nil) {
				r.enqueueNeighbours(q, nodeOf(before))
			}
		}
		r.unschedulable.OnChange = func(before, after *stuckConsumer) { enqueueSoon(q, cmp.Or(after, before).request) }
		// Occupants come first, so that a pass which sees a consumer also sees its occupant.
		pods.Subscribe(r.occupants, r.consumers, r.placeholders, r.unschedulable)
		return nil
	})
}

// onOccupant does not delay the first sign of a consumer's end, since a rival may take the room that follows.
func onOccupant(q queue, before, after *occupant) {
	if before != nil && before.fate == running && (after == nil || after.fate != running) {
		q.Add(reconcile.Request{NamespacedName: before.request})
	}
	if !reflect.DeepEqual(before, after) {
		enqueueSoon(q, cmp.Or(before, after).request)
		enqueueSoon(q, cmp.Or(after, before).request)
	}
}

// enqueueOwners finds, at start-up, the placeholders whose request was deleted in the meantime, and the
// consumers whose request has changed.
func (r *reconciler) enqueueOwners(_ context.Context, q queue) error {
	for _, pod := range r.placeholders.List() {
		enqueueSoon(q, ownerOf(pod))
	}
	for _, pod := range r.consumers.List() {
		enqueueSoon(q, requestOf(pod))
	}
	return nil
}

func enqueueSoon(q queue, key types.NamespacedName) {
	q.AddAfter(reconcile.Request{NamespacedName: key}, batchPeriod)
}

func enqueue[T client.Object](affected func(context.Context, T) ([]types.NamespacedName, error)) handler.TypedEventHandler[T, reconcile.Request] {
	add := func(ctx context.Context, object T, q queue) {
		keys, err := affected(ctx, object)
		if err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Cannot tell which reservations an event affects")
		}
		for _, key := range keys {
			enqueueSoon(q, key)
		}
	}
	return handler.TypedFuncs[T, reconcile.Request]{
		CreateFunc: func(ctx context.Context, e event.TypedCreateEvent[T], q queue) { add(ctx, e.Object, q) },
		UpdateFunc: func(ctx context.Context, e event.TypedUpdateEvent[T], q queue) { add(ctx, e.ObjectNew, q) },
		DeleteFunc: func(ctx context.Context, e event.TypedDeleteEvent[T], q queue) { add(ctx, e.Object, q) },
	}
}

// onRequest also wakes the requests that may have to give way to this one, or be waiting for it.
func (r *reconciler) onRequest(ctx context.Context, pr *provreqv1.ProvisioningRequest) ([]types.NamespacedName, error) {
	keys := []types.NamespacedName{client.ObjectKeyFromObject(pr)}
	if !isReserveClass(pr) {
		// A pod that came before it may be gated.
		return keys[:min(1, len(r.consumers.ByIndex(byRequest, keys[0].String())))], nil
	}
	others, err := r.waitingKeys(ctx, func(waiting *provreqv1.ProvisioningRequest) bool { return mayDependOn(waiting, pr) })
	return append(keys, others...), err
}

func mayDependOn(waiting, other *provreqv1.ProvisioningRequest) bool {
	if phaseOf(waiting) == phaseAwaitingQuota {
		return waiting.Namespace == other.Namespace
	}
	// One with no unschedulable placeholder may wait for a place that the other keeps.
	return compareAge(other, waiting) < 0 || isLargerThanPool(waiting) ||
		reserve.KeepsPlaces(other) && provisioned(waiting).Reason != reserve.ReasonUnschedulable
}

// onNode also wakes the requests whose pool may have become large enough, or too small.
func (r *reconciler) onNode(ctx context.Context, node *corev1.Node) ([]types.NamespacedName, error) {
	keys, err := r.waitingKeys(ctx, func(pr *provreqv1.ProvisioningRequest) bool { return phaseOf(pr) != phaseAwaitingQuota })
	for _, pod := range r.placeholders.ByIndex(byNode, node.Name) {
		keys = append(keys, ownerOf(pod))
	}
	return keys, err
}

func (r *reconciler) onQuota(ctx context.Context, q *corev1.ResourceQuota) ([]types.NamespacedName, error) {
	return r.waitingKeys(ctx, func(pr *provreqv1.ProvisioningRequest) bool {
		return pr.Namespace == q.Namespace && phaseOf(pr) == phaseAwaitingQuota
	})
}

func (r *reconciler) waitingKeys(ctx context.Context, affected func(*provreqv1.ProvisioningRequest) bool) (keys []types.NamespacedName, _ error) {
	waiting, err := r.waitingRequests(ctx)
	for i := range waiting {
		if affected(&waiting[i]) {
			keys = append(keys, client.ObjectKeyFromObject(&waiting[i]))
		}
	}
	return keys, err
}
