package proxy

import (
	"context"

	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/metacache"
)

// cluster is the reconcilers' access to the API server.
type cluster struct {
	// client reads from the cache, so it must never be asked for a Secret.
	client  client.Client
	live    client.Reader
	secrets *metacache.SecretReader
	events  events.EventRecorder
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
