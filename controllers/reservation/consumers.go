package reservation

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
)

// newConsumerCache watches the unbound pods of all namespaces: no selector can
// ask for a gate or an annotation.
func newConsumerCache(ctx context.Context, mgr manager.Manager) (cache.Cache, error) {
	options := cacheOptions(mgr, trimConsumer)
	options.DefaultFieldSelector = fields.OneTermEqualSelector("spec.nodeName", "")
	pods, err := cache.New(mgr.GetConfig(), options)
	if err != nil {
		return nil, fmt.Errorf("creating the cache of unbound pods: %w", err)
	}
	return pods, pods.IndexField(ctx, &corev1.Pod{}, byRequest, func(object client.Object) []string {
		if pod, ok := object.(*corev1.Pod); ok && isConsumer(pod) {
			return []string{requestOf(pod).String()}
		}
		return nil
	})
}

// isConsumer reports whether an unbound pod waits for a hand-over, or for the scheduler after one.
func isConsumer(pod *corev1.Pod) bool {
	return isGated(pod) || pod.Status.NominatedNodeName != "" && requestOf(pod).Name != "" && whyUnschedulable(pod) == ""
}

func isGated(pod *corev1.Pod) bool {
	return slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: v1alpha1.GateReservation})
}

// requestOf has no name if pod names no request.
func requestOf(pod *corev1.Pod) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.Namespace, Name: budget.Consumed(pod.Annotations)}
}

// trimConsumer leaves only the identity of a pod that is no consumer.
func trimConsumer(object any) (any, error) {
	pod, ok := object.(*corev1.Pod)
	if !ok {
		return object, nil
	}
	trimmed := &corev1.Pod{ObjectMeta: identity(pod)}
	if !isConsumer(pod) {
		return trimmed, nil
	}
	trimmed.CreationTimestamp, trimmed.DeletionTimestamp = pod.CreationTimestamp, pod.DeletionTimestamp
	trimmed.Labels = pod.Labels
	trimmed.Annotations = map[string]string{
		budget.ConsumeAnnotations[0]:  requestOf(pod).Name,
		v1alpha1.AnnotationRequestUID: pod.Annotations[v1alpha1.AnnotationRequestUID],
	}
	trimmed.Spec = placement(pod)
	trimmed.Spec.SchedulingGates = pod.Spec.SchedulingGates
	trimmed.Status.NominatedNodeName = pod.Status.NominatedNodeName
	return trimmed, nil
}

func identity(object metav1.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(), ResourceVersion: object.GetResourceVersion(),
	}
}

// consumersOf returns a request's cached consumers, oldest first. They are shared, not copies.
func (r *reconciler) consumersOf(ctx context.Context, key types.NamespacedName) ([]*corev1.Pod, error) {
	pods, err := podsBy(ctx, r.unbound, byRequest, key.String())
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return pods, err
}
