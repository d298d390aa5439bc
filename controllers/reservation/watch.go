package reservation

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/usher-k8s/usher/internal/capacity/reserve/placeholder"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// coalesce gathers a burst of events, such as a thousand pods being bound, into
// a few passes and status writes.
const coalesce = 100 * time.Millisecond

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

func (r *reconciler) sources(objects cache.Cache) []source.Source {
	readinessChanged := predicate.TypedFuncs[*corev1.Node]{
		UpdateFunc: func(e event.TypedUpdateEvent[*corev1.Node]) bool { return isReady(e.ObjectOld) != isReady(e.ObjectNew) },
	}
	return []source.Source{
		source.Kind(objects, &provreqv1.ProvisioningRequest{}, enqueue(r.onRequest)),
		source.Kind(objects, &corev1.Pod{}, enqueue(r.onPod)),
		source.Kind(objects, &corev1.Node{}, enqueue(r.onNode), readinessChanged),
	}
}

// onConsumer also sees the last state of a pod that stops being one.
func onConsumer() handler.TypedEventHandler[*corev1.Pod, reconcile.Request] {
	add := func(q queue, pods ...*corev1.Pod) {
		for _, pod := range pods {
			if isConsumer(pod) {
				q.AddAfter(reconcile.Request{NamespacedName: requestOf(pod)}, coalesce)
			}
		}
	}
	return handler.TypedFuncs[*corev1.Pod, reconcile.Request]{
		CreateFunc: func(_ context.Context, e event.TypedCreateEvent[*corev1.Pod], q queue) { add(q, e.Object) },
		UpdateFunc: func(_ context.Context, e event.TypedUpdateEvent[*corev1.Pod], q queue) {
			add(q, e.ObjectOld, e.ObjectNew)
		},
		DeleteFunc: func(_ context.Context, e event.TypedDeleteEvent[*corev1.Pod], q queue) { add(q, e.Object) },
	}
}

func enqueue[T client.Object](affected func(context.Context, T) ([]types.NamespacedName, error)) handler.TypedEventHandler[T, reconcile.Request] {
	add := func(ctx context.Context, object T, q queue) {
		keys, err := affected(ctx, object)
		if err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Cannot tell which reservations an event affects")
		}
		for _, key := range keys {
			q.AddAfter(reconcile.Request{NamespacedName: key}, coalesce)
		}
	}
	return handler.TypedFuncs[T, reconcile.Request]{
		CreateFunc: func(ctx context.Context, e event.TypedCreateEvent[T], q queue) { add(ctx, e.Object, q) },
		UpdateFunc: func(ctx context.Context, e event.TypedUpdateEvent[T], q queue) { add(ctx, e.ObjectNew, q) },
		DeleteFunc: func(ctx context.Context, e event.TypedDeleteEvent[T], q queue) { add(ctx, e.Object, q) },
	}
}

// onRequest also wakes the younger requests, which may have to give way to
// this one or be waiting for it.
func (r *reconciler) onRequest(ctx context.Context, pr *provreqv1.ProvisioningRequest) ([]types.NamespacedName, error) {
	if !isOurs(pr) {
		return nil, nil
	}
	keys := []types.NamespacedName{client.ObjectKeyFromObject(pr)}
	waiting, err := r.waitingRequests(ctx)
	for i := range waiting {
		if other := &waiting[i]; compareAge(pr, other) < 0 {
			keys = append(keys, client.ObjectKeyFromObject(other))
		}
	}
	return keys, err
}

// onPod also sees every placeholder at start-up, which finds those whose
// request was deleted in the meantime.
func (r *reconciler) onPod(_ context.Context, pod *corev1.Pod) ([]types.NamespacedName, error) {
	owner, ok := placeholder.OwnerOf(pod)
	if !ok {
		return nil, nil
	}
	r.inFlight.end(creationOf(pod.Name))
	return []types.NamespacedName{owner.Key}, nil
}

func (r *reconciler) onNode(ctx context.Context, node *corev1.Node) ([]types.NamespacedName, error) {
	pods, err := r.placeholders(ctx, byNode, node.Name)
	var keys []types.NamespacedName
	for _, pod := range pods {
		if owner, ok := placeholder.OwnerOf(pod); ok {
			keys = append(keys, owner.Key)
		}
	}
	return keys, err
}
