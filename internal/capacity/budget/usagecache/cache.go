// Package usagecache keeps a budget.Usage current. Each process has one, which its webhooks and its
// controller share.
//
// Reflectors feed it directly, with no informer between, so it knows exactly which version it has
// reached and holds a few words for each object.
package usagecache

import (
	"cmp"
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/paged"
	"github.com/usher-k8s/usher/internal/kube/trimcache"
)

// Options configures a Cache.
type Options struct {
	// Client has no cache.
	Client client.WithWatch
	Pods   *trimcache.Cache[corev1.Pod]
	// ExemptNamespaces are those whose pods are not charged.
	ExemptNamespaces []string
	// NewPodFactory, if set, sizes a request that was stored before Usher saw it, which is then given
	// its record. Otherwise such a request is sized with none of Usher's defaults, and left alone.
	NewPodFactory pod.NewFactory
	// Clock times the deletions. The default is the real one.
	Clock clock.PassiveClock
}

// Cache implements budget.View. It watches nothing until it is wanted.
type Cache struct {
	Options
	wanted chan struct{}
	want   func()

	mu        sync.Mutex
	usage     *budget.Usage
	listeners []func(Change)
}

// Change says which budgets may have to be counted again.
type Change struct {
	// Namespace has the labels of the namespace that changed. It is nil if any may have.
	Namespace labels.Set
	Resource  string
	// Added means that the change frees nothing, so a pending charge covers it until it is counted.
	Added bool
}

// New returns a Cache, for a manager to start.
func New(o Options) *Cache {
	o.Clock = cmp.Or[clock.PassiveClock](o.Clock, clock.RealClock{})
	c := &Cache{Options: o, wanted: make(chan struct{}), usage: budget.NewUsage(o.ExemptNamespaces...)}
	c.want = sync.OnceFunc(func() { close(c.wanted) })
	return c
}

// Want implements budget.View.
func (c *Cache) Want() { c.want() }

// With implements budget.View.
func (c *Cache) With(use func(*budget.Usage)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	use(c.usage)
}

// OnChange has notify called, under the cache's lock, for each change from now on.
func (c *Cache) OnChange(notify func(Change)) {
	c.With(func(*budget.Usage) { c.listeners = append(c.listeners, notify) })
}

func (c *Cache) notify(change Change) {
	for _, listener := range c.listeners {
		listener(change)
	}
}

// WaitUntilListed returns once a cache that is wanted has listed every resource, or ctx ends.
func (c *Cache) WaitUntilListed(ctx context.Context) {
	select {
	case <-c.wanted:
		_ = c.waitFor(ctx, (*budget.Usage).HasListed)
	default:
	}
}

func (c *Cache) waitFor(ctx context.Context, holds func(*budget.Usage) bool) error {
	return wait.PollUntilContextCancel(ctx, 5*time.Millisecond, true, func(context.Context) (done bool, _ error) {
		c.With(func(u *budget.Usage) { done = holds(u) })
		return done, nil
	})
}

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (*Cache) NeedLeaderElection() bool { return false }

// Start implements manager.Runnable.
func (c *Cache) Start(ctx context.Context) error {
	select {
	case <-c.wanted:
	case <-ctx.Done():
		return nil
	}
	var group sync.WaitGroup
	for _, kind := range budget.Watched {
		group.Go(func() { c.watch(ctx, kind) })
	}
	wait.Until(c.ForgetOldDeletions, budget.LandingTime, ctx.Done())
	group.Wait()
	return nil
}

// ForgetOldDeletions drops the deletions that no pending charge can still be about.
func (c *Cache) ForgetOldDeletions() {
	c.With(func(u *budget.Usage) { u.ForgetDeletions(c.Clock.Now().Add(-2 * budget.LandingTime)) })
}

const (
	catchUpTime = 5 * time.Second
	listPage    = 500
	// FewNamespaces is the most that CatchUp lists one by one. For more it lists the whole cluster.
	FewNamespaces = 8
)

// CatchUp lists some kinds in some namespaces, and reports whether the cache has all that it found
// within a few seconds. The version of a listing would not do: a quiet watch never reaches it.
func (c *Cache) CatchUp(ctx context.Context, kinds []budget.Kind, namespaces []string) (bool, error) {
	if len(namespaces) > FewNamespaces {
		namespaces = []string{metav1.NamespaceAll}
	}
	newest := make([]v1alpha1.ResourceVersion, len(kinds))
	var group errgroup.Group
	for i, kind := range kinds {
		in := namespaces
		if kind.ClusterScoped {
			in = []string{metav1.NamespaceAll}
		}
		group.Go(func() (err error) {
			newest[i], err = c.newestIn(ctx, kind, in)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, catchUpTime)
	defer cancel()
	return c.waitFor(ctx, func(u *budget.Usage) bool {
		for i, kind := range kinds {
			if !u.Has(kind.Resource, newest[i]) {
				return false
			}
		}
		return true
	}) == nil, nil
}

func (c *Cache) newestIn(ctx context.Context, kind budget.Kind, namespaces []string) (newest v1alpha1.ResourceVersion, _ error) {
	for _, namespace := range namespaces {
		if err := paged.Each(ctx, c.Client, namespace, metadataList(kind), listPage, func(object runtime.Object) error {
			newest = budget.Newest(newest, v1alpha1.ResourceVersion(object.(client.Object).GetResourceVersion()))
			return nil
		}); err != nil && !budget.IsUnserved(err) {
			return "", err
		}
	}
	return newest, nil
}

func metadataList(kind budget.Kind) *metav1.PartialObjectMetadataList {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	return list
}
