package usagecache

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/kube/paged"
)

// watch feeds one kind into the cache until ctx ends. A cluster may get the kind's CRD later, or lose
// it, and has none of its objects meanwhile.
func (c *Cache) watch(ctx context.Context, kind budget.Kind) {
	store := c.StoreFor(ctx, kind)
	if kind.Resource == budget.Pods {
		c.Pods.Subscribe(store)
		return
	}
	served := true
	_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		switch err := c.Client.List(ctx, metadataList(kind), client.Limit(1)); {
		case !budget.IsUnserved(err) && (served || err == nil):
			served = true
			c.With(func(u *budget.Usage) { u.Unlist(kind.Resource) })
			c.reflect(ctx, store)
		case served:
			served = false
			_ = store.Replace(nil, "")
		}
		return false, nil
	})
}

// reflect returns when ctx ends, or the cluster does not serve the store's kind.
func (c *Cache) reflect(ctx context.Context, store *Store) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	request := func(raw metav1.ListOptions, send func(client.ObjectList, *client.ListOptions) error) error {
		list := store.kind.NewList()
		if store.kind.MetadataOnly {
			list = metadataList(store.kind)
		}
		err := send(list, &client.ListOptions{Limit: raw.Limit, Continue: raw.Continue, Raw: &raw})
		if budget.IsUnserved(err) {
			stop()
		}
		return err
	}
	source := paged.Trimmed(&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, raw metav1.ListOptions) (page runtime.Object, err error) {
			err = request(raw, func(list client.ObjectList, options *client.ListOptions) error {
				page = list
				return c.Client.List(ctx, list, options)
			})
			return page, err
		},
		WatchFuncWithContext: func(ctx context.Context, raw metav1.ListOptions) (events watch.Interface, err error) {
			err = request(raw, func(list client.ObjectList, options *client.ListOptions) (err error) {
				events, err = c.Client.Watch(ctx, list, options)
				return err
			})
			return events, err
		},
	}, store.Transformer())
	toolscache.NewReflectorWithOptions(source, nil, store, toolscache.ReflectorOptions{
		Name: "budget-" + store.kind.Resource, TypeDescription: store.kind.Kind,
	}).RunWithContext(ctx)
}
