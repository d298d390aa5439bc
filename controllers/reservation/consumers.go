package reservation

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/kube/trimcache"
)

func newConsumerStore() *trimcache.Store[corev1.Pod, corev1.Pod] {
	return trimcache.NewStore(trimConsumer, trimcache.Indexes[corev1.Pod]{
		byRequest: func(pod *corev1.Pod) string { return requestOf(pod).String() },
	})
}

// isConsumer reports whether an unbound pod waits for a hand-over, or for the scheduler after one.
func isConsumer(pod *corev1.Pod) bool {
	return isGated(pod) || pod.Status.NominatedNodeName != "" && requestOf(pod).Name != "" && unschedulableMessage(pod) == ""
}

func isGated(pod *corev1.Pod) bool {
	return slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: v1alpha1.GateReservation})
}

// requestOf has no name if pod names no request.
func requestOf(pod *corev1.Pod) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.Namespace, Name: budget.Consumed(pod.Annotations)}
}

// trimConsumer keeps what a hand-over needs of a consumer. It returns nil for any other pod.
func trimConsumer(pod *corev1.Pod) *corev1.Pod {
	if pod.Spec.NodeName != "" || !isConsumer(pod) {
		return nil
	}
	trimmed := &corev1.Pod{ObjectMeta: identity(pod)}
	trimmed.CreationTimestamp, trimmed.DeletionTimestamp = pod.CreationTimestamp, pod.DeletionTimestamp
	trimmed.Labels = pod.Labels
	trimmed.Annotations = map[string]string{
		budget.ConsumeAnnotations[0]:  requestOf(pod).Name,
		v1alpha1.AnnotationRequestUID: pod.Annotations[v1alpha1.AnnotationRequestUID],
	}
	trimmed.Spec = placement(pod)
	trimmed.Spec.SchedulingGates = pod.Spec.SchedulingGates
	trimmed.Status.NominatedNodeName = pod.Status.NominatedNodeName
	return trimmed
}

func identity(object metav1.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(), ResourceVersion: object.GetResourceVersion(),
	}
}

// consumersOf returns a request's cached consumers, oldest first. They are shared, not copies.
func (r *reconciler) consumersOf(key types.NamespacedName) []*corev1.Pod {
	pods := r.consumers.ByIndex(byRequest, key.String())
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return pods
}
