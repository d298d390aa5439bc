// Package trimcache shares one watch of a large resource, such as pods, between subscribers. Each
// keeps only what it needs of the objects that it cares about, and no listing is ever held whole.
package trimcache

import (
	"context"
	"errors"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/usher-k8s/usher/internal/kube/paged"
)

// Subscriber gets what a reflector's store would: first a Replace, then every event in the API
// server's order, and a new Replace with each new listing. So it always knows which resource version
// it has reached. All subscribers share one goroutine and the same objects: none may block, or change one.
type Subscriber[O any] interface {
	// Trim returns what Replace is to get of a listed object, or nil to leave it out. It must have no
	// effect, because it is also called for listings that are abandoned.
	Trim(*O) any
	Replace(trimmed []any, resourceVersion string) error
	// Update and Delete get the whole *O. Update is also called for a new object.
	Update(object any) error
	Delete(object any) error
	Bookmark(resourceVersion string) error
}

// Cache feeds its subscribers from one watch. Until it has one it makes no request, so the right to
// list and watch belongs in the role of each feature that subscribes.
type Cache[O any] struct {
	source *toolscache.ListWatch

	mu          sync.Mutex
	subscribers fanOut[O]
	wanted      bool
	relist      context.CancelFunc
}

// Client is the part of a typed client that a Cache needs.
type Client[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// New returns a Cache of the objects of type O that client lists.
func New[O any, L runtime.Object](client Client[L]) *Cache[O] {
	return &Cache[O]{relist: func() {}, source: &toolscache.ListWatch{
		ListWithContextFunc:  func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return client.List(ctx, o) },
		WatchFuncWithContext: client.Watch,
	}}
}

// SetupPods adds to mgr the cache of all pods, which the process's parts are to share.
func SetupPods(mgr manager.Manager) (*Cache[corev1.Pod], error) {
	core, err := corev1client.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, fmt.Errorf("creating the client for pods: %w", err)
	}
	pods := New[corev1.Pod](core.Pods(metav1.NamespaceAll))
	return pods, mgr.Add(pods)
}

// Subscribe may be called at any time. Nothing has been kept for the new subscribers, so the objects
// are listed again, and the earlier subscribers get that listing too.
func (c *Cache[O]) Subscribe(subscribers ...Subscriber[O]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.subscribers, c.wanted = append(c.subscribers, subscribers...), true
	c.relist()
}

// Follow is Subscribe for those that start no watch. They are fed once another subscribes, or Want is called.
func (c *Cache[O]) Follow(subscribers ...Subscriber[O]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.subscribers = append(c.subscribers, subscribers...)
	c.relist()
}

// Want starts the watch, unless it runs already.
func (c *Cache[O]) Want() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.wanted {
		c.wanted = true
		c.relist()
	}
}

// Relist lists the objects again, for a subscriber whose Trim now keeps something else.
func (c *Cache[O]) Relist() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.relist()
}

// NeedLeaderElection implements manager.LeaderElectionRunnable. A controller subscribes only once it leads.
func (*Cache[O]) NeedLeaderElection() bool { return false }

// Start implements manager.Runnable.
func (c *Cache[O]) Start(ctx context.Context) error {
	for ctx.Err() == nil {
		untilRelist, relist := context.WithCancel(ctx)
		c.mu.Lock()
		subscribers, wanted := c.subscribers, c.wanted
		c.relist = relist
		c.mu.Unlock()
		if wanted {
			toolscache.NewReflector(paged.Trimmed(c.source, subscribers.Transformer()), new(O), subscribers, 0).RunWithContext(untilRelist)
		}
		<-untilRelist.Done()
	}
	return nil
}

// fanOut is the reflector's store. It passes each call on to every subscriber.
type fanOut[O any] []Subscriber[O]

// listed takes the place of an object in a listing. It has the result of each subscriber's Trim.
type listed struct {
	metav1.TypeMeta
	trimmed []any
}

func (l *listed) DeepCopyObject() runtime.Object { return new(*l) }

// Transformer implements cache.TransformingStore, by which a streamed listing is trimmed too.
func (f fanOut[O]) Transformer() toolscache.TransformFunc {
	return func(object any) (any, error) {
		trimmed := make([]any, len(f))
		for i, s := range f {
			trimmed[i] = s.Trim(object.(*O))
		}
		return &listed{trimmed: trimmed}, nil
	}
}

func (f fanOut[O]) Replace(listing []any, resourceVersion string) (err error) {
	for i, s := range f {
		var kept []any
		for _, object := range listing {
			if trimmed := object.(*listed).trimmed[i]; trimmed != nil {
				kept = append(kept, trimmed)
			}
		}
		err = errors.Join(err, s.Replace(kept, resourceVersion))
	}
	return err
}

func (f fanOut[O]) Add(object any) error          { return f.Update(object) }
func (f fanOut[O]) Update(object any) error       { return send(f, Subscriber[O].Update, object) }
func (f fanOut[O]) Delete(object any) error       { return send(f, Subscriber[O].Delete, object) }
func (f fanOut[O]) Bookmark(version string) error { return send(f, Subscriber[O].Bookmark, version) }
func (fanOut[O]) Resync() error                   { return nil }

func send[O, A any](f fanOut[O], method func(Subscriber[O], A) error, argument A) (err error) {
	for _, s := range f {
		err = errors.Join(err, method(s, argument))
	}
	return err
}
