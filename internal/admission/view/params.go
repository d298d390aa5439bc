package view

import (
	"context"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// maxParamWatches bounds the watches. The one that was used longest ago makes room.
const maxParamWatches = 512

// paramCache watches the objects that policies use as parameters, and no others: a policy that
// names one ConfigMap does not make Usher hold them all. It never waits. Until a watch has
// synced, and once it has broken, it has no answer, and the caller asks the API server. So a
// kind that is missing or forbidden gives its real error, and nothing serves frozen data.
//
// Objects are shared between callers, who must not change them.
type paramCache struct {
	start func(paramQuery) *paramWatch

	mu      sync.Mutex
	watches *lru.Cache
}

type paramQuery struct {
	kind                      schema.GroupVersionKind
	namespace, name, selector string
}

type paramWatch struct {
	informer toolscache.SharedIndexInformer
	stop     context.CancelFunc
	stopped  <-chan struct{}
}

func newParamCache(ctx context.Context, c client.WithWatch) *paramCache {
	return &paramCache{
		start:   func(query paramQuery) *paramWatch { return startWatch(ctx, c, query) },
		watches: lru.NewWithEvictionFunc(maxParamWatches, func(_ lru.Key, w any) { w.(*paramWatch).stop() }),
	}
}

func (c *paramCache) get(key client.ObjectKey, into *unstructured.Unstructured) bool {
	found := c.find(paramQuery{kind: into.GroupVersionKind(), namespace: key.Namespace, name: key.Name})
	if len(found) == 0 {
		return false
	}
	*into = found[0]
	return true
}

func (c *paramCache) list(into *unstructured.UnstructuredList, options *client.ListOptions) bool {
	query := paramQuery{kind: into.GroupVersionKind(), namespace: options.Namespace}
	query.kind.Kind = strings.TrimSuffix(query.kind.Kind, "List")
	if options.LabelSelector != nil {
		query.selector = options.LabelSelector.String()
	}
	into.Items = c.find(query)
	return len(into.Items) > 0
}

func (c *paramCache) find(query paramQuery) []unstructured.Unstructured {
	w := c.watch(query)
	if !w.informer.HasSynced() {
		return nil
	}
	var found []unstructured.Unstructured
	for _, item := range w.informer.GetStore().List() {
		found = append(found, *item.(*unstructured.Unstructured))
	}
	return found
}

func (c *paramCache) watch(query paramQuery) *paramWatch {
	c.mu.Lock()
	defer c.mu.Unlock()
	if value, ok := c.watches.Get(query); ok {
		select {
		case <-value.(*paramWatch).stopped:
		default:
			return value.(*paramWatch)
		}
	}
	w := c.start(query)
	c.watches.Add(query, w)
	return w
}

func startWatch(ctx context.Context, c client.WithWatch, query paramQuery) *paramWatch {
	ctx, stop := context.WithCancel(ctx)
	request := func(raw metav1.ListOptions) (*unstructured.UnstructuredList, *client.ListOptions) {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(query.kind.GroupVersion().WithKind(query.kind.Kind + "List"))
		raw.LabelSelector = query.selector
		if query.name != "" {
			raw.FieldSelector = fields.OneTermEqualSelector(metav1.ObjectNameField, query.name).String()
		}
		return list, &client.ListOptions{Namespace: query.namespace, Limit: raw.Limit, Continue: raw.Continue, Raw: &raw}
	}
	informer := toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, raw metav1.ListOptions) (runtime.Object, error) {
			list, options := request(raw)
			return list, c.List(ctx, list, options)
		},
		WatchFuncWithContext: func(ctx context.Context, raw metav1.ListOptions) (watch.Interface, error) {
			list, options := request(raw)
			w, err := c.Watch(ctx, list, options)
			if err != nil && raw.SendInitialEvents == nil {
				stop()
			}
			return w, err
		},
	}, &unstructured.Unstructured{}, 0, nil)
	// This fails only for an informer that has started.
	_ = informer.SetWatchErrorHandler(func(*toolscache.Reflector, error) { stop() })
	go informer.RunWithContext(ctx)
	return &paramWatch{informer: informer, stop: stop, stopped: ctx.Done()}
}
