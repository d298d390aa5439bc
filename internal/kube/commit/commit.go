// Package commit stores a reconciler's changes to the object that it reconciles, and only if that
// is the current version.
package commit

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
)

// ErrStale ends a pass whose view has since changed. The change starts the next.
var ErrStale = errors.New("the pass is out of date")

// Confirm gives ErrStale unless o is the version that the API server has. empty is of o's kind.
func Confirm(ctx context.Context, live client.Reader, o, empty client.Object) error {
	if err := live.Get(ctx, client.ObjectKeyFromObject(o), empty); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("reading the current version: %w", err)
	}
	if empty.GetResourceVersion() != o.GetResourceVersion() {
		return ErrStale
	}
	return nil
}

// SpecChanged is false for the update that a reconciler's own commit causes. It is true at the start
// of a deletion, and for an object that was deleted and made again while the watch was down.
func SpecChanged(e event.UpdateEvent) bool {
	return e.ObjectOld.GetGeneration() != e.ObjectNew.GetGeneration() || e.ObjectOld.GetUID() != e.ObjectNew.GetUID()
}

// Status stores an object's status.
func Status(ctx context.Context, c client.Client, o client.Object) error {
	return result("status", c.Status().Update(ctx, o))
}

// StatusPatch stores how an object's status differs from that of before. Unlike Status, it keeps the fields that
// Usher's types lack.
func StatusPatch(ctx context.Context, c client.Client, before, o client.Object) error {
	return result("status", c.Status().Patch(ctx, o, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
}

// Finalizer applies controllerutil's AddFinalizer or RemoveFinalizer, and stores any change.
func Finalizer(ctx context.Context, c client.Client, o client.Object, edit func(client.Object, string) bool, name string) error {
	before := o.DeepCopyObject().(client.Object)
	if !edit(o, name) {
		return nil
	}
	return result("finalizers", c.Patch(ctx, o, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
}

// IgnoreStale returns nil for ErrStale, and otherwise err.
func IgnoreStale(err error) error {
	if errors.Is(err, ErrStale) {
		return nil
	}
	return err
}

// IsOutdated reports whether the API server refused a write because the object has changed or gone since it was
// read. The watch then brings another pass.
func IsOutdated(err error) bool { return apierrors.IsConflict(err) || apierrors.IsNotFound(err) }

// IgnoreOutdated returns nil for an error that IsOutdated, and otherwise err.
func IgnoreOutdated(err error) error {
	if IsOutdated(err) {
		return nil
	}
	return err
}

func result(what string, err error) error {
	if IsOutdated(err) {
		return ErrStale
	} else if err != nil {
		return fmt.Errorf("storing the %s: %w", what, err)
	}
	return nil
}
