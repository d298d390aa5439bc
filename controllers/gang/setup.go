package gang

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/usher-k8s/usher/internal/capacity/budget/usagecache"
	"github.com/usher-k8s/usher/internal/capacity/gang"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/trimcache"
)

const (
	workers = 8
	// batchPeriod merges a burst of events, such as a thousand pods being created, into a few passes.
	batchPeriod = 50 * time.Millisecond
)

// Options configures the controller. Each field is required.
type Options struct {
	// Pods is wanted once there is a gang.
	Pods          *trimcache.Cache[corev1.Pod]
	Requests      *trimcache.Cache[request]
	Usage         *usagecache.Cache
	Workloads     func() *pod.Workloads
	NewPodFactory pod.NewFactory
}

type queue = workqueue.TypedRateLimitingInterface[gang.Ref]

// Setup adds the controller to mgr.
func Setup(mgr manager.Manager, o Options) error {
	r := &reconciler{
		writer: mgr.GetClient(), live: mgr.GetAPIReader(), cached: mgr.GetCache(), mapper: mgr.GetRESTMapper(), clock: clock.RealClock{},
		workloads: o.Workloads, newPodFactory: o.NewPodFactory,
		members: newMemberStore(), requests: newRequestStore(), states: states{byKey: map[string]*state{}},
	}
	// The stores fill on every replica, and only the leader has a queue.
	var started atomic.Pointer[queue]
	r.enqueue = func(ref gang.Ref) {
		q := started.Load()
		if q == nil {
			return
		}
		s, isNew := r.states.of(ref)
		if isNew {
			r.line.setArriving(s.Ref, true)
		}
		o.Pods.Want()
		(*q).AddAfter(s.Ref, batchPeriod)
	}
	r.line = newLine(o.Usage, mgr.GetCache(), r.enqueue)
	r.members.OnChange = func(before, after *member) { r.onMember(cmp.Or(after, before)) }
	r.requests.OnChange = func(before, after *request) { r.onRequest(cmp.Or(after, before)) }
	o.Pods.Follow(r.members)
	o.Requests.Subscribe(r.requests)

	return r.addTo(mgr, o.Usage, &started)
}

// addTo adds the controller. Once that runs, it stores its queue in started, and enqueues what the stores have.
func (r *reconciler) addTo(mgr manager.Manager, usage *usagecache.Cache, started *atomic.Pointer[queue]) error {
	watches := &workloadWatches{reconciler: r}
	var discoveryErr, metadataErr error
	watches.discovery, discoveryErr = discovery.NewDiscoveryClientForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	watches.metadata, metadataErr = metadata.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	c, err := controller.NewTyped("gang", mgr, controller.TypedOptions[gang.Ref]{
		MaxConcurrentReconciles: workers,
		// Pods wait on a retry, so the back-off stays far below the default's quarter of an hour.
		RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[gang.Ref](50*time.Millisecond, recheckInterval),
		Reconciler: reconcile.TypedFunc[gang.Ref](func(ctx context.Context, ref gang.Ref) (reconcile.Result, error) {
			if !toolscache.WaitForCacheSync(ctx.Done(), r.members.HasSynced, r.requests.HasSynced) {
				return reconcile.Result{}, nil
			}
			return r.Reconcile(ctx, ref)
		}),
	})
	if err := errors.Join(err, discoveryErr, metadataErr); err != nil {
		return err
	}
	return c.Watch(source.TypedFunc[gang.Ref](func(ctx context.Context, q queue) error {
		started.Store(&q)
		for _, m := range r.members.List() {
			r.onMember(m)
		}
		for _, stored := range r.requests.List() {
			r.onRequest(stored)
		}
		usage.OnChange(func(usagecache.Change) { r.line.wake() })
		go r.line.run(ctx)
		go wait.UntilWithContext(ctx, watches.sync, discoveryInterval)
		return nil
	}))
}

func (r *reconciler) onMember(m *member) {
	if m.phase == waiting {
		r.enqueue(m.owner)
	} else if known := r.states.find(m.Namespace, m.ownerUID()); known != nil {
		r.enqueue(known.Ref)
	}
}

func (r *reconciler) onRequest(stored *request) {
	if owner := gang.ControllerOf(stored); owner != (gang.Ref{}) {
		r.enqueue(owner)
	}
}
