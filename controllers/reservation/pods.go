package reservation

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// maxWrites ends a pass, so that a large request reports its progress, meets
	// its deadline and frees its worker. The writes' own events bring the next.
	maxWrites = 500
	// parallelWrites is how many calls one request has open at a time.
	parallelWrites = 16
)

// syncPlaceholders deletes unusable placeholders and creates missing ones.
func (r *reconciler) syncPlaceholders(ctx context.Context, p *pass, s *observed) error {
	if err := r.release(ctx, s.toDelete); err != nil || len(s.missing) == 0 {
		return err
	}
	plan, err := r.plan(ctx, p.request)
	if err != nil {
		return err
	}
	if err := r.ensureNamespaceAndPriorityClass(ctx); err != nil {
		return err
	}
	create := func(slot slot) error { return r.create(ctx, plan.pods[slot.podSet], slot) }
	// What refuses one pod usually refuses all, so the first goes alone. That also
	// keeps the error, and so the status, the same from one try to the next.
	if err := create(s.missing[0]); err != nil {
		return err
	}
	return inParallel(s.missing[1:], create)
}

func (r *reconciler) create(ctx context.Context, model *corev1.Pod, slot slot) error {
	pod := model.DeepCopy()
	pod.Name = slot.name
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
		onlyFinalizers := pod.DeletionTimestamp != nil && ptr.Deref(pod.DeletionGracePeriodSeconds, 0) == 0
		return onlyFinalizers || r.inFlight.has(deletionOf(pod))
	})
	return inParallel(remaining, func(pod *corev1.Pod) error {
		// The UID protects a replacement that the cache does not show yet.
		err := r.writer.Delete(ctx, pod.DeepCopy(), client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID})
		if client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
			return fmt.Errorf("deleting placeholder %s: %w", pod.Name, err)
		}
		r.inFlight.begin(deletionOf(pod))
		return nil
	})
}

// tryAllInParallel calls do for the first maxWrites items, and returns the first error.
// It goes on after one: a tenant's pod that cannot be written must not hold up the rest.
func tryAllInParallel[T any](items []T, do func(T) error) error {
	var group errgroup.Group
	group.SetLimit(parallelWrites)
	for _, item := range items[:min(len(items), maxWrites)] {
		group.Go(func() error { return do(item) })
	}
	return group.Wait()
}

// inParallel is like tryAllInParallel, but after an error it starts no more calls.
// It lets the open ones finish, so that their outcome is known.
func inParallel[T any](items []T, do func(T) error) error {
	var failed atomic.Bool
	return tryAllInParallel(items, func(item T) error {
		if failed.Load() {
			return nil
		}
		err := do(item)
		if err != nil {
			failed.Store(true)
		}
		return err
	})
}
