package reservation

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/capacity/reserve/placeholder"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/kube/drain"
	"github.com/usher-k8s/usher/internal/kube/managed"
	"github.com/usher-k8s/usher/internal/kube/parallel"
)

// maxWrites ends a pass, so that a large request reports its progress, meets
// its deadline and frees its worker. The writes' own events bring the next.
const maxWrites = 500

// firstWrites returns the items that one pass writes.
func firstWrites[T any](items []T) []T { return items[:min(len(items), maxWrites)] }

// syncPlaceholders deletes unusable placeholders and creates missing ones.
func (r *reconciler) syncPlaceholders(ctx context.Context, p *pass, s *observed) error {
	if err := errors.Join(r.release(ctx, s.toDelete), r.allowDraining(ctx, p.pods)); err != nil || len(s.missing) == 0 {
		return err
	}
	plan, err := r.plan(ctx, p.request)
	if err != nil {
		return err
	}
	namespace, err := r.ensureNamespaceAndPriorityClass(ctx)
	if err != nil {
		return err
	}
	create := func(slot slot) error {
		pod, err := plan.placeholder(ctx, slot)
		if err != nil {
			return err
		}
		drain.Allow(pod, namespace)
		if node := p.returning[slot.index]; node != nil && nodeFilter(ctx, pod)(node) {
			placeholder.Pin(pod, node.Name)
			if err := r.create(ctx, pod, slot); err != nil || pod.UID == "" {
				return err
			}
			return r.nominatePlaceholder(ctx, pod, node.Name)
		}
		return r.create(ctx, pod, slot)
	}
	// What refuses one pod usually refuses all, so the first goes alone. That also
	// keeps the error, and so the status, the same from one try to the next.
	if err := create(s.missing[0]); err != nil {
		return err
	}
	return parallel.WriteUntilError(firstWrites(s.missing[1:]), create)
}

// allowDraining repairs the placeholders that have no controller.
func (r *reconciler) allowDraining(ctx context.Context, pods []*corev1.Pod) error {
	if !slices.ContainsFunc(pods, drain.Blocks) {
		return nil
	}
	namespace, err := r.ensureNamespaceAndPriorityClass(ctx)
	if err != nil {
		return err
	}
	blocking := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !drain.Blocks(pod) })
	return parallel.WriteUntilError(firstWrites(blocking), func(pod *corev1.Pod) error { return drain.Repair(ctx, r.writer, pod, namespace, nil) })
}

func (r *reconciler) create(ctx context.Context, pod *corev1.Pod, slot slot) error {
	// This comes before the call, because the pod's event may come before its reply.
	r.inFlight.begin(creationOf(slot.name))
	err := r.writer.Create(ctx, pod)
	if err == nil {
		return nil
	}
	r.inFlight.end(creationOf(slot.name))
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return fmt.Errorf("creating a placeholder for spec.podSets[%d]: %w", slot.podSet, err)
}

// release deletes pods at once: they have nothing to shut down.
func (r *reconciler) release(ctx context.Context, pods []*corev1.Pod) error {
	remaining := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool {
		// The API server first marks a pod and then removes it, and stops half way if its caller dies.
		onlyFinalizers := len(pod.Finalizers) > 0 && pod.DeletionTimestamp != nil && ptr.Deref(pod.DeletionGracePeriodSeconds, 0) == 0
		return onlyFinalizers || r.inFlight.has(deletionOf(pod))
	})
	return parallel.WriteUntilError(firstWrites(remaining), func(pod *corev1.Pod) error {
		// The UID protects a replacement that the cache does not show yet.
		err := r.writer.Delete(ctx, pod.DeepCopy(), client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID})
		if commit.IgnoreOutdated(err) != nil {
			return fmt.Errorf("deleting placeholder %s: %w", pod.Name, err)
		}
		r.inFlight.begin(deletionOf(pod))
		return nil
	})
}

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
