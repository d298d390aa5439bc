package member

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/paged"
)

const (
	// syncTimeout is how long a watch may take to start before its Works are told that it is failing.
	syncTimeout  = 15 * time.Second
	firstRetry   = 500 * time.Millisecond
	longestRetry = 30 * time.Second
)

var errNotSynced = errors.New("the member has not finished listing them")

// watch follows the objects of one resource that any Work owns. Each has its own informer and
// its own retries, so one that fails leaves the others alone. The Connection's lock guards it.
type watch struct {
	works map[types.UID]types.NamespacedName
	stop  context.CancelFunc
	// store is nil while the informer starts, and after it has failed with err.
	store cache.Store
	err   error
}

// Watch has c notify a Work of each change to its objects of a resource, and when that watch
// starts or fails. The first Work to ask starts the informer.
func (c *Connection) Watch(w *v1alpha1.Work, r Resource) {
	key := types.NamespacedName{Namespace: w.Namespace, Name: w.Name}
	c.mu.Lock()
	defer c.mu.Unlock()
	if uid, known := c.owners[key]; known && uid != w.UID {
		c.retain(key, nil)
	}
	c.owners[key] = w.UID
	if c.watches[r.GroupVersionResource] == nil {
		ctx, stop := context.WithCancel(c.lifetime)
		started := &watch{works: map[types.UID]types.NamespacedName{}, stop: stop}
		c.watches[r.GroupVersionResource] = started
		go c.keepWatching(ctx, r, started)
	}
	c.watches[r.GroupVersionResource].works[w.UID] = key
}

// Retain stops notifying a Work about all resources but those in keep, and stops the informers that nobody
// needs any more.
func (c *Connection) Retain(work types.NamespacedName, keep sets.Set[schema.GroupVersionResource]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.retain(work, keep)
}

func (c *Connection) retain(work types.NamespacedName, keep sets.Set[schema.GroupVersionResource]) {
	for resource, w := range c.watches {
		if !keep.Has(resource) {
			delete(w.works, c.owners[work])
		}
		if len(w.works) == 0 {
			w.stop()
			delete(c.watches, resource)
		}
	}
	if len(keep) == 0 {
		delete(c.owners, work)
	}
}

// Informers counts the resources being watched.
func (c *Connection) Informers() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.watches)
}

// Watched returns the watch's copy of an object, which must not be changed, or else why the
// watch has failed, if it has. All Works share the watch, so it shows each only its own objects.
// It has no copy of an object that is too large to keep.
func (c *Connection) Watched(work types.UID, r Resource, namespace, name string) (*unstructured.Unstructured, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w := c.watches[r.GroupVersionResource]
	if w == nil {
		return nil, nil
	} else if w.store == nil {
		return nil, w.err
	}
	stored, _, err := w.store.GetByKey(cache.NewObjectName(namespace, name).String())
	if object, ok := stored.(*unstructured.Unstructured); ok && !isStub(object) && Owner(object) == work {
		return object, nil
	}
	return nil, err
}

// Owner returns the UID of the Work whose label an object has, or "".
func Owner(object *unstructured.Unstructured) types.UID {
	uid, _, _ := unstructured.NestedString(object.Object, "metadata", "labels", v1alpha1.LabelWorkUID)
	return types.UID(uid)
}

// keepWatching replaces an informer that has failed. Left to retry by itself, it would go on
// serving its last copies as if they were current.
func (c *Connection) keepWatching(ctx context.Context, r Resource, w *watch) {
	for wait := firstRetry; ; wait = min(2*wait, longestRetry) {
		began := time.Now()
		err := c.runInformer(ctx, r, w)
		if ctx.Err() != nil {
			return
		}
		if apierrors.IsNotFound(err) {
			c.resources.Delete(r.GroupVersion().WithKind(r.Kind))
		}
		c.setState(w, nil, err)
		if time.Since(began) > longestRetry {
			wait = firstRetry
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}

// runInformer runs one informer until it fails.
func (c *Connection) runInformer(ctx context.Context, r Resource, w *watch) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	source, opened := c.listWatch(r)
	account := copyAllowance.Open()
	defer account.Close()
	keep := keepWithin(account)
	informer := cache.NewSharedInformer(paged.Trimmed(source, keep), &unstructured.Unstructured{}, 0)
	changed := func(object any) { c.notifyOwner(w, object) }
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: changed, UpdateFunc: func(before, after any) { changed(before); changed(after) },
		DeleteFunc: func(object any) { account.Forget(object); c.keepLastCopy(object); changed(object) },
	})
	if err := errors.Join(err,
		informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) { fail(err) }),
		informer.SetTransform(keep),
	); err != nil {
		return err
	}
	go informer.RunWithContext(ctx)

	// A member that allows the list and forbids the watch must not seem to work in between.
	slow := time.After(syncTimeout)
	for pending := []<-chan struct{}{informer.HasSyncedChecker().Done(), opened}; len(pending) > 0; {
		select {
		case <-pending[0]:
			pending = pending[1:]
		case <-slow:
			c.setState(w, nil, errNotSynced)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	c.setState(w, informer.GetStore(), nil)
	<-ctx.Done()
	return context.Cause(ctx)
}

// listWatch selects the objects that have a Work's label, and closes opened once a watch is open.
func (c *Connection) listWatch(r Resource) (source *cache.ListWatch, opened <-chan struct{}) {
	client, open := c.watcher.Resource(r.GroupVersionResource), make(chan struct{})
	once := sync.OnceFunc(func() { close(open) })
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
			o.LabelSelector = v1alpha1.LabelWorkUID
			return client.List(ctx, o)
		},
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (apiwatch.Interface, error) {
			o.LabelSelector = v1alpha1.LabelWorkUID
			events, err := client.Watch(ctx, o)
			if err == nil {
				once()
			}
			return events, err
		},
	}, open
}

func (c *Connection) setState(w *watch, store cache.Store, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	repeated := err != nil && w.err != nil && Describe(err) == Describe(w.err)
	w.store, w.err = store, err
	if repeated {
		return
	}
	for _, work := range w.works {
		c.notify(work)
	}
}

func (c *Connection) notifyOwner(w *watch, object any) {
	if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = tombstone.Obj
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if object, ok := object.(*unstructured.Unstructured); ok {
		if work, known := w.works[Owner(object)]; known {
			c.notify(work)
		}
	}
}
