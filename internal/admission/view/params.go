package view

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/kube/footprint"
	"github.com/usher-k8s/usher/internal/kube/paged"
)

const (
	// maxParamWatches bounds the watches. The one that was used longest ago makes room.
	maxParamWatches = 512
	// maxParamBytes bounds the JSON of what one selector finds, and maxParamCacheBytes the memory of all watches.
	maxParamBytes      = 8 << 20
	maxParamCacheBytes = 96 << 20
	// oversizePause is how long a watch for which there was no room stays off.
	oversizePause = time.Minute
)

var errParamsTooLarge = fmt.Errorf("together they are larger than %d MiB; narrow paramRef.selector, or take its labels off some objects", maxParamBytes>>20)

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
	// informer is dropped when it ends, and its objects with it.
	informer atomic.Pointer[toolscache.SharedIndexInformer]
	stop     context.CancelFunc
	stopped  <-chan struct{}
	// outgrewAt is set if the watch was stopped for want of room.
	outgrewAt atomic.Pointer[time.Time]
}

func (w *paramWatch) isStopped() bool {
	select {
	case <-w.stopped:
		return true
	default:
		return false
	}
}

func (w *paramWatch) isPaused() bool {
	at := w.outgrewAt.Load()
	return at != nil && time.Since(*at) < oversizePause
}

func (w *paramWatch) outgrow() {
	w.outgrewAt.Store(new(time.Now()))
	w.stop()
}

func newParamCache(ctx context.Context, c client.WithWatch) *paramCache {
	allowance := &footprint.Allowance{Bytes: maxParamCacheBytes}
	return &paramCache{
		start:   func(query paramQuery) *paramWatch { return startWatch(ctx, c, query, allowance.Open()) },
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
	informer := w.informer.Load()
	if informer == nil || !(*informer).HasSynced() {
		return nil
	}
	var found []unstructured.Unstructured
	for _, item := range (*informer).GetStore().List() {
		found = append(found, *item.(*unstructured.Unstructured))
	}
	if w.isStopped() {
		return nil
	}
	return found
}

func (c *paramCache) watch(query paramQuery) *paramWatch {
	c.mu.Lock()
	defer c.mu.Unlock()
	if value, ok := c.watches.Get(query); ok {
		if w := value.(*paramWatch); !w.isStopped() || w.isPaused() {
			return w
		}
	}
	w := c.start(query)
	c.watches.Add(query, w)
	return w
}

func startWatch(ctx context.Context, c client.WithWatch, query paramQuery, account *footprint.Account) *paramWatch {
	ctx, stop := context.WithCancel(ctx)
	started := &paramWatch{stop: stop, stopped: ctx.Done()}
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
			err := c.List(paged.WithLimit(ctx, maxParamBytes), list, options)
			if errors.Is(err, paged.ErrTooLarge) {
				started.outgrow()
			}
			return list, err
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
	go started.run(ctx, informer, account)
	return started
}

// run ends at the first error, or when the watch's objects pass a limit.
func (w *paramWatch) run(ctx context.Context, informer toolscache.SharedIndexInformer, account *footprint.Account) {
	defer account.Close()
	// These fail only for an informer that has started.
	_ = informer.SetWatchErrorHandler(func(*toolscache.Reflector, error) { w.stop() })
	_, _ = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{DeleteFunc: account.Forget})
	_ = informer.SetTransform(func(item any) (any, error) {
		object, ok := item.(*unstructured.Unstructured)
		if ok && (!account.Hold(object.GetUID(), footprint.Of(object.Object)) || account.Encoded() > maxParamBytes) {
			w.outgrow()
		}
		return item, nil
	})
	w.informer.Store(&informer)
	defer w.informer.Store(nil)
	informer.RunWithContext(ctx)
}
