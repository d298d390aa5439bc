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
)

const labelManagedBy = "app.kubernetes.io/managed-by"

// ensureNamespaceAndPriorityClass creates the two for placeholders. One that
// exists is used as it is, so the operator can supply either.
func (r *reconciler) ensureNamespaceAndPriorityClass(ctx context.Context) error {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: r.pods.Namespace,
		// Placeholders meet the restricted level, but only this one admits their host ports.
		Labels: map[string]string{labelManagedBy: "usher", "pod-security.kubernetes.io/enforce": "privileged"},
	}}
	if err := r.getOrCreate(ctx, namespace, &corev1.Namespace{}); err != nil {
		return fmt.Errorf("preparing namespace %s: %w", namespace.Name, err)
	}

	// The value is zero, as for pods with no class. So those cannot preempt a
	// placeholder, and autoscalers do not treat it as expendable.
	priority := &schedulingv1.PriorityClass{
		ObjectMeta:       metav1.ObjectMeta{Name: r.pods.PriorityClass, Labels: map[string]string{labelManagedBy: "usher"}},
		PreemptionPolicy: ptr.To(corev1.PreemptNever),
		Description:      "Usher's placeholder pods, which hold capacity for ProvisioningRequests and never preempt.",
	}
	var found schedulingv1.PriorityClass
	if err := r.getOrCreate(ctx, priority, &found); err != nil {
		return fmt.Errorf("preparing PriorityClass %s: %w", priority.Name, err)
	}
	if found.Name != "" && ptr.Deref(found.PreemptionPolicy, "") != corev1.PreemptNever {
		return fmt.Errorf("PriorityClass %s would let placeholders preempt other pods; "+
			"delete it, or re-create it with preemptionPolicy: Never", found.Name)
	}
	return nil
}

// getOrCreate fills found if the object exists, and otherwise creates wanted.
func (r *reconciler) getOrCreate(ctx context.Context, wanted, found client.Object) error {
	if err := r.live.Get(ctx, client.ObjectKeyFromObject(wanted), found); !apierrors.IsNotFound(err) {
		return err
	}
	return client.IgnoreAlreadyExists(r.writer.Create(ctx, wanted))
}
