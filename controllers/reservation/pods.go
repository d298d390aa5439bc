package reservation

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/capacity/reserve/placeholder"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/kube/drain"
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
