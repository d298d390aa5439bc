// Package podcache lists and watches the cluster's pods once for the whole process. Each subscriber
// keeps what it needs of the pods that it cares about, and no pod is ever held whole.
package podcache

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
// server's order, and a new Replace whenever the pods are listed again. So it always knows which
// resource version it has reached. All subscribers share one goroutine and the same pods: none may
// block, or change a pod.
type Subscriber interface {
	// Trim returns what Replace is to get of a listed pod, or nil to leave it out. It must have no
	// effect, because it is also called for listings that are abandoned.
	Trim(*corev1.Pod) any
	Replace(trimmed []any, resourceVersion string) error
	// Update and Delete get the whole *corev1.Pod. Update also gets a new one.
	Update(pod any) error
	Delete(pod any) error
	Bookmark(resourceVersion string) error
}

// Client is the part of a typed client that a Cache needs.
type Client interface {
	List(context.Context, metav1.ListOptions) (*corev1.PodList, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// Cache feeds its subscribers from one watch. Until it has one it makes no request, so the right to
// list and watch pods belongs in the role of each feature that subscribes.
type Cache struct {
	client Client

	mu          sync.Mutex
	subscribers fanOut
	relist      context.CancelFunc
}

// New returns a Cache that is not started.
func New(client Client) *Cache { return &Cache{client: client, relist: func() {}} }

// Setup adds a Cache to mgr, which starts it only on the leader.
func Setup(mgr manager.Manager) (*Cache, error) {
	core, err := corev1client.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, fmt.Errorf("creating the client for pods: %w", err)
	}
	c := New(core.Pods(metav1.NamespaceAll))
	return c, mgr.Add(c)
}

// Subscribe may be called at any time. Nothing has been kept for the new subscribers, so the pods
// are listed again, and the earlier subscribers get that listing too.
func (c *Cache) Subscribe(subscribers ...Subscriber) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.subscribers = append(c.subscribers, subscribers...)
	c.relist()
}

// Start implements manager.Runnable.
func (c *Cache) Start(ctx context.Context) error {
	source := &toolscache.ListWatch{
		ListWithContextFunc:  func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return c.client.List(ctx, o) },
		WatchFuncWithContext: c.client.Watch,
	}
	for ctx.Err() == nil {
		untilRelist, relist := context.WithCancel(ctx)
		c.mu.Lock()
		subscribers := c.subscribers
		c.relist = relist
		c.mu.Unlock()
		if len(subscribers) > 0 {
			pods := paged.Trimmed(source, subscribers.Transformer())
			toolscache.NewNamedReflector("pods", pods, &corev1.Pod{}, subscribers, 0).RunWithContext(untilRelist)
		}
		<-untilRelist.Done()
	}
	return nil
}

// fanOut is the reflector's store. It passes each call on to every subscriber.
type fanOut []Subscriber

// listedPod takes the place of a pod in a listing.
type listedPod struct {
	metav1.TypeMeta
	// trimmed has the result of each subscriber's Trim.
	trimmed []any
}

func (l *listedPod) DeepCopyObject() runtime.Object { return new(*l) }

// Transformer implements cache.TransformingStore, by which a streamed listing is trimmed too.
func (f fanOut) Transformer() toolscache.TransformFunc {
	return func(object any) (any, error) {
		listed := &listedPod{trimmed: make([]any, len(f))}
		for i, s := range f {
			listed.trimmed[i] = s.Trim(object.(*corev1.Pod))
		}
		return listed, nil
	}
}

func (f fanOut) Replace(listing []any, resourceVersion string) error {
	var errs []error
	for i, s := range f {
		var kept []any
		for _, listed := range listing {
			if trimmed := listed.(*listedPod).trimmed[i]; trimmed != nil {
				kept = append(kept, trimmed)
			}
		}
		errs = append(errs, s.Replace(kept, resourceVersion))
	}
	return errors.Join(errs...)
}

func (f fanOut) Add(pod any) error             { return send(f, Subscriber.Update, pod) }
func (f fanOut) Update(pod any) error          { return send(f, Subscriber.Update, pod) }
func (f fanOut) Delete(pod any) error          { return send(f, Subscriber.Delete, pod) }
func (f fanOut) Bookmark(version string) error { return send(f, Subscriber.Bookmark, version) }
func (fanOut) Resync() error                   { return nil }

func send[T any](f fanOut, method func(Subscriber, T) error, argument T) (err error) {
	for _, s := range f {
		err = errors.Join(err, method(s, argument))
	}
	return err
}
