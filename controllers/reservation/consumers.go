package reservation

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/kube/trimcache"
)

func newConsumerStore() *trimcache.Store[corev1.Pod, corev1.Pod] {
	return trimcache.NewStore(trimConsumer, trimcache.Indexes[corev1.Pod]{
		byRequest: func(pod *corev1.Pod) string { return requestOf(pod).String() },
		byNode:    nodeOf,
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
	trimmed.Annotations = map[string]string{budget.ConsumeAnnotations[0]: requestOf(pod).Name}
	trimmed.Spec = placement(pod)
	trimmed.Spec.SchedulingGates, trimmed.Spec.RestartPolicy = pod.Spec.SchedulingGates, pod.Spec.RestartPolicy
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		trimmed.OwnerReferences = []metav1.OwnerReference{*owner}
	}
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

// Reasons of Events on a consumer.
const (
	reasonHandedOver    = "HandedOver"
	reasonNoReservation = "NoReservation"
	reasonNoPlaceholder = "NoPlaceholder"
)

// isStillGated reports whether pod has the gate, and no removal of it is on its way to the cache.
func (r *reconciler) isStillGated(pod *corev1.Pod) bool {
	return isGated(pod) && !r.inFlight.has(ungatingOf(pod))
}

// awaitsUsher reports whether Usher's gate is the last that holds pod. Until then the pod is left alone, because
// whoever lifts the other gate may name a request in the same update, and a gate cannot be put back.
func (r *reconciler) awaitsUsher(pod *corev1.Pod) bool {
	return len(pod.Spec.SchedulingGates) == 1 && r.isStillGated(pod)
}

func (r *reconciler) ungateWithWarning(ctx context.Context, pod *corev1.Pod, reason, why string) error {
	cause := "no ProvisioningRequest is named"
	if name := requestOf(pod).Name; name != "" {
		cause = fmt.Sprintf("ProvisioningRequest %.253q %s", name, why)
	}
	return r.ungate(ctx, pod, corev1.EventTypeWarning, reason, cause+", so the pod goes to the scheduler with no room reserved")
}

func (r *reconciler) ungate(ctx context.Context, pod *corev1.Pod, eventType, reason, message string) error {
	return r.removeGate(ctx, pod, v1alpha1.GateReservation, func() {
		r.recorder.Eventf(&corev1.Pod{ObjectMeta: identity(pod)}, nil, eventType, reason, "Ungate", "%s", message)
	})
}

// removeGate leaves other gates alone, and calls removed unless the pod is gone. The UID keeps the patch off a new pod of the same name.
func (r *reconciler) removeGate(ctx context.Context, pod *corev1.Pod, gate string, removed func()) error {
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{"schedulingGates":[{"$patch":"delete","name":%q}]}}`, pod.UID, gate)
	if err := r.writer.Patch(ctx, &corev1.Pod{ObjectMeta: identity(pod)}, client.RawPatch(types.StrategicMergePatchType, patch)); apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("removing the scheduling gate of pod %s: %w", pod.Name, err)
	}
	r.inFlight.begin(ungatingOf(pod))
	removed()
	return nil
}
