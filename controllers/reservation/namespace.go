package reservation

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/kube/managed"
)

// ensureNamespaceAndPriorityClass creates the two for placeholders. One that
// exists is used as it is, so the operator can supply either. It returns the namespace.
func (r *reconciler) ensureNamespaceAndPriorityClass(ctx context.Context) (*corev1.Namespace, error) {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: r.pods.Namespace,
		// Placeholders meet the restricted level, but only this one admits their host ports.
		Labels: map[string]string{managed.Label: managed.ByUsher, "pod-security.kubernetes.io/enforce": "privileged"},
	}}
	stored := &corev1.Namespace{}
	if err := r.getOrCreate(ctx, namespace, stored); err != nil {
		return nil, fmt.Errorf("preparing namespace %s: %w", namespace.Name, err)
	}

	// The value is zero, as for pods with no class. So those cannot preempt a
	// placeholder, and autoscalers do not treat it as expendable.
	priority := &schedulingv1.PriorityClass{
		ObjectMeta:       metav1.ObjectMeta{Name: r.pods.PriorityClass, Labels: managed.Labels()},
		PreemptionPolicy: ptr.To(corev1.PreemptNever),
		Description:      "Usher's placeholder pods, which hold capacity for ProvisioningRequests and never preempt.",
	}
	var found schedulingv1.PriorityClass
	if err := r.getOrCreate(ctx, priority, &found); err != nil {
		return nil, fmt.Errorf("preparing PriorityClass %s: %w", priority.Name, err)
	}
	if ptr.Deref(found.PreemptionPolicy, "") != corev1.PreemptNever {
		return nil, fmt.Errorf("PriorityClass %s would let placeholders preempt other pods; "+
			"delete it, or re-create it with preemptionPolicy: Never", found.Name)
	}
	return stored, nil
}

// getOrCreate fills found with the stored object, and first creates wanted if there is none.
func (r *reconciler) getOrCreate(ctx context.Context, wanted, found client.Object) error {
	if err := r.live.Get(ctx, client.ObjectKeyFromObject(wanted), found); !apierrors.IsNotFound(err) {
		return err
	}
	if err := client.IgnoreAlreadyExists(r.writer.Create(ctx, wanted)); err != nil {
		return err
	}
	return r.live.Get(ctx, client.ObjectKeyFromObject(wanted), found)
}
