package inventory

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	resourcev1client "k8s.io/client-go/kubernetes/typed/resource/v1"
	"k8s.io/client-go/rest"

	"github.com/usher-k8s/usher/internal/kube/paged"
	"github.com/usher-k8s/usher/internal/kube/trimcache"
)

// Reads are the resources that an Inventory lists and watches, in all namespaces.
var Reads = []schema.GroupResource{
	corev1.Resource("nodes"), corev1.Resource("pods"),
	resourcev1.Resource("deviceclasses"), resourcev1.Resource("devicetaintrules"),
	resourcev1.Resource("resourceclaims"), resourcev1.Resource("resourceslices"),
}

// The most objects of one resource that are watched on another cluster. Kubernetes supports 5,000 nodes and 150,000 pods.
const (
	maxNodes   = 20_000
	maxObjects = 200_000
)

// ErrTooMany says that a cluster is too large to count.
var ErrTooMany = errors.New("it has more objects of one kind than Usher watches")

// holdingPods selects the pods that can take up devices.
const holdingPods = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"

// Watch returns the Inventory of another cluster, and runs its watches until ctx ends. A watch that
// fails would leave its last numbers standing, so it calls fail, after which the Inventory is of no use.
func Watch(ctx context.Context, config *rest.Config, httpClient *http.Client, changed func(), fail func(error)) (*Inventory, error) {
	core, err := corev1client.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	dra, err := resourcev1client.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	c := Caches{
		Nodes: remoteCache[corev1.Node](ctx, core.Nodes(), "", maxNodes, fail),
		Pods:  remoteCache[corev1.Pod](ctx, core.Pods(metav1.NamespaceAll), holdingPods, maxObjects, fail),
		DRA: DRACaches{
			Classes:    remoteCache[resourcev1.DeviceClass](ctx, dra.DeviceClasses(), "", maxNodes, fail),
			Slices:     remoteCache[resourcev1.ResourceSlice](ctx, dra.ResourceSlices(), "", maxObjects, fail),
			Claims:     remoteCache[resourcev1.ResourceClaim](ctx, dra.ResourceClaims(metav1.NamespaceAll), "", maxObjects, fail),
			TaintRules: remoteCache[resourcev1.DeviceTaintRule](ctx, dra.DeviceTaintRules(), "", maxNodes, fail),
		},
	}
	return New(c, changed), nil
}

func remoteCache[O any, L runtime.Object](ctx context.Context, client trimcache.Client[L], fields string, limit int64, fail func(error)) *trimcache.Cache[O] {
	cache := trimcache.NewOptional[O](&guardedClient[L]{client: client, fields: fields, limit: limit, fail: fail}, unservedInterval)
	go cache.Start(ctx) //nolint:errcheck // It has no error to return.
	return cache
}

// guardedClient calls fail when a request fails, or the resource has more objects than the limit.
type guardedClient[L runtime.Object] struct {
	client  trimcache.Client[L]
	fields  string
	limit   int64
	fail    func(error)
	objects atomic.Int64
}

func (g *guardedClient[L]) List(ctx context.Context, o metav1.ListOptions) (L, error) {
	o.FieldSelector = g.fields
	if o.Continue == "" {
		g.objects.Store(0)
	}
	page, err := g.client.List(ctx, o)
	// A page that is too large is asked for again, with fewer objects.
	if err == nil {
		g.add(meta.LenList(page))
	} else if !errors.Is(err, paged.ErrTooLarge) || o.Limit == 1 {
		g.report(ctx, err)
	}
	return page, err
}

func (g *guardedClient[L]) Watch(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
	o.FieldSelector = g.fields
	events, err := g.client.Watch(ctx, o)
	// A server that cannot stream a listing is asked for a list next.
	switch isListing := o.SendInitialEvents != nil; {
	case err != nil && isListing:
		return nil, err
	case err != nil:
		g.report(ctx, err)
		return nil, err
	case isListing:
		g.objects.Store(0)
	}
	out := make(chan watch.Event)
	counted := watch.NewProxyWatcher(out)
	go func() {
		<-counted.StopChan()
		events.Stop()
	}()
	go g.relay(events.ResultChan(), out, counted.StopChan())
	return counted, nil
}

func (g *guardedClient[L]) relay(in <-chan watch.Event, out chan<- watch.Event, stop <-chan struct{}) {
	defer close(out)
	for event := range in {
		switch event.Type {
		case watch.Added:
			g.add(1)
		case watch.Deleted:
			g.add(-1)
		}
		select {
		case out <- event:
		case <-stop:
			return
		}
	}
}

func (g *guardedClient[L]) add(objects int) {
	if g.objects.Add(int64(objects)) > g.limit {
		g.fail(fmt.Errorf("%w, which is %d", ErrTooMany, g.limit))
	}
}

// report leaves out what a cache gets over at once: its own relisting, a resource that is not served, and a version that is too old.
func (g *guardedClient[L]) report(ctx context.Context, err error) {
	if ctx.Err() == nil && !apierrors.IsNotFound(err) && !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err) {
		g.fail(err)
	}
}
