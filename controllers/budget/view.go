package budget

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/trimcache"
)

// view keeps a budget.Usage current. Reflectors feed it directly, with no informer between, so it
// knows exactly which version it has reached and holds a few words for each object.
type view struct {
	client        client.WithWatch
	pods          *trimcache.Cache[corev1.Pod]
	newPodFactory pod.NewFactory
	clock         clock.PassiveClock
	// start closes started, which lets the watches begin.
	started chan struct{}
	start   func()

	mu     sync.Mutex
	usage  *budget.Usage
	listed map[string]bool
	// notify enqueues the budgets that select a namespace with these labels, or all if they are nil.
	notify func(namespace labels.Set, after time.Duration)
}

func newView(c client.WithWatch, pods *trimcache.Cache[corev1.Pod], newPodFactory pod.NewFactory, clock clock.PassiveClock) *view {
	v := &view{
		client: c, pods: pods, newPodFactory: newPodFactory, clock: clock, started: make(chan struct{}),
		usage: budget.NewUsage(), listed: map[string]bool{}, notify: func(labels.Set, time.Duration) {},
	}
	v.start = sync.OnceFunc(func() { close(v.started) })
	return v
}

func (v *view) onChange(notify func(labels.Set, time.Duration)) {
	v.with(func(*budget.Usage) { v.notify = notify })
}

// with calls use under the view's lock.
func (v *view) with(use func(*budget.Usage)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	use(v.usage)
}

// hasSynced reports whether every resource has been listed.
func (v *view) hasSynced() (synced bool) {
	v.with(func(*budget.Usage) { synced = len(v.listed) == len(watched) })
	return synced
}

// Start implements manager.Runnable.
func (v *view) Start(ctx context.Context) error {
	select {
	case <-v.started:
	case <-ctx.Done():
		return nil
	}
	var group sync.WaitGroup
	for resource := range watched {
		group.Go(func() { v.watch(ctx, resource) })
	}
	wait.Until(v.forgetOldDeletions, budget.LandingTime, ctx.Done())
	group.Wait()
	return nil
}

// forgetOldDeletions drops the deletions that no pending charge can still be about.
func (v *view) forgetOldDeletions() {
	v.with(func(u *budget.Usage) { u.Forget(v.clock.Now().Add(-2 * budget.LandingTime)) })
}

// waitToCatchUp lists some resources, and reports whether the view reaches those versions within a few seconds.
func (v *view) waitToCatchUp(ctx context.Context, namespace string, resources ...string) (bool, error) {
	for _, resource := range resources {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(watched[resource].GroupVersion().WithKind(watched[resource].Kind.Kind + "List"))
		if err := v.client.List(ctx, list, client.InNamespace(namespace)); err != nil && !meta.IsNoMatchError(err) {
			return false, err
		}
		if wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, 5*time.Second, true, func(context.Context) (bool, error) {
			v.with(func(u *budget.Usage) {
				list.Items = slices.DeleteFunc(list.Items, func(item metav1.PartialObjectMetadata) bool {
					return u.Has(resource, v1alpha1.ResourceVersion(item.ResourceVersion))
				})
			})
			return len(list.Items) == 0, nil
		}) != nil {
			return false, nil
		}
	}
	return true, nil
}
