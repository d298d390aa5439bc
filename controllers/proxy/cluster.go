package proxy

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// maxMessage is the most that an Event's note may hold.
const maxMessage = 1024

// errStale ends a pass whose cached object has since changed. The watch starts the next.
var errStale = errors.New("the cached object is out of date")

// cluster is the reconcilers' access to the API server.
type cluster struct {
	// client reads from the cache, so it must never be asked for a Secret.
	client  client.Client
	live    client.Reader
	secrets *secretReader
	events  events.EventRecorder
}

// storeStatus fails with errStale unless o is the current version.
func (c cluster) storeStatus(ctx context.Context, o client.Object) error {
	return writeError("storing the status", c.client.Status().Update(ctx, o))
}

// editFinalizers applies controllerutil's AddFinalizer or RemoveFinalizer, and stores any change.
func (c cluster) editFinalizers(ctx context.Context, o client.Object, edit func(client.Object, string) bool, name string) error {
	patch := client.MergeFromWithOptions(o.DeepCopyObject().(client.Object), client.MergeFromWithOptimisticLock{})
	if !edit(o, name) {
		return nil
	}
	return writeError("storing the finalizers", c.client.Patch(ctx, o, patch))
}

// requests lists the cached Proxies that match, for a watch on something that they depend on.
func (c cluster) requests(ctx context.Context, match ...client.ListOption) []reconcile.Request {
	var proxies v1alpha1.ProxyList
	if err := c.client.List(ctx, &proxies, match...); err != nil {
		log.FromContext(ctx).Error(err, "Cannot list the Proxies that a change affects")
	}
	requests := make([]reconcile.Request, len(proxies.Items))
	for i := range proxies.Items {
		requests[i].NamespacedName = client.ObjectKeyFromObject(&proxies.Items[i])
	}
	return requests
}

// writeError interprets the error of a write to the object being reconciled.
func writeError(action string, err error) error {
	switch {
	case err == nil:
		return nil
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err):
		return errStale
	}
	return fmt.Errorf("%s: %w", action, err)
}

func ignoreStale(err error) error {
	if errors.Is(err, errStale) {
		return nil
	}
	return err
}

func truncate(message string) string {
	const ellipsis = "..."
	if len(message) <= maxMessage {
		return message
	}
	return strings.ToValidUTF8(message[:maxMessage-len(ellipsis)], "") + ellipsis
}
