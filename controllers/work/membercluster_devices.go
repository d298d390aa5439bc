package work

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/usher-k8s/usher/api/v1alpha1"
	deviceinventory "github.com/usher-k8s/usher/internal/capacity/inventory"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/multicluster/member"
	"github.com/usher-k8s/usher/internal/telemetry"
)

const (
	// countDelay is how long changes on a member collect before its devices are counted again.
	countDelay = 500 * time.Millisecond
	// listingPatience is how long the stored numbers stand while new watches list, so that a restart changes no status.
	listingPatience = 30 * time.Second
	// The pauses before watches that have failed start again.
	pauseAfterFailure = 5 * time.Second
	pauseAfterTooMany = 10 * time.Minute

	// The limits of the fields of a MemberCluster's status.
	maxCountedClasses = 256
	maxSummary        = 256
)

// deviceReconciler keeps the numbers of devices in each MemberCluster's status. It is apart from
// the clusterReconciler, so that a pod's coming or going costs no probe.
type deviceReconciler struct {
	client client.Client

	mu    sync.Mutex
	queue queue
	// counters has an entry for each cluster from the end of its first probe.
	counters map[string]*counter
}

// counter counts one member's devices over one connection. Only the cluster's pass changes it.
type counter struct {
	// connection is nil for a member that is lost, or does not let Usher count.
	connection *member.Connection
	lifetime   context.Context //nolint:containedctx // The watches outlast a pass.
	stop       context.CancelFunc

	// inventory is nil while no watch runs. failure returns why its watches have ended, if they have.
	inventory          *deviceinventory.Inventory
	failure            func() error
	fail               context.CancelCauseFunc
	listingSince, next time.Time
}

func newDeviceReconciler(c client.Client) *deviceReconciler {
	return &deviceReconciler{client: c, counters: map[string]*counter{}}
}

func (r *deviceReconciler) addTo(mgr manager.Manager) error {
	// A pass may have read a stale cluster, so each update starts another.
	later := func(_ context.Context, e event.UpdateEvent, _ queue) { r.wake(e.ObjectNew.GetName()) }
	return builder.ControllerManagedBy(mgr).
		Named("memberdevices").
		Watches(&v1alpha1.MemberCluster{}, handler.Funcs{UpdateFunc: later}).
		Watches(&v1alpha1.GPUClass{}, handler.EnqueueRequestsFromMapFunc(r.allClusters), builder.WithPredicates(predicate.Funcs{UpdateFunc: commit.SpecChanged})).
		WatchesRawSource(source.Func(r.useQueue)).
		Complete(telemetry.Reconciler("memberdevices", &v1alpha1.MemberCluster{}, r))
}

func (r *deviceReconciler) useQueue(_ context.Context, q queue) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.queue = q
	for name := range r.counters {
		q.Add(requestFor(name))
	}
	return nil
}

func requestFor(cluster string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Name: cluster}}
}

func (r *deviceReconciler) allClusters(context.Context, client.Object) (requests []reconcile.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name := range r.counters {
		requests = append(requests, requestFor(name))
	}
	return requests
}

// wake asks for a pass soon. The queue keeps a key's earliest time, so a steady stream of changes cannot put it off.
func (r *deviceReconciler) wake(cluster string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.queue != nil {
		r.queue.AddAfter(requestFor(cluster), countDelay)
	}
}

// follow has a cluster's devices counted over a connection, or its numbers removed if that is nil.
func (r *deviceReconciler) follow(cluster string, c *member.Connection) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if present := r.counters[cluster]; present != nil && present.connection == c {
		return
	} else if present != nil {
		present.stop()
	}
	next := &counter{connection: c, stop: func() {}}
	if c != nil {
		next.lifetime, next.stop = c.Bind(context.Background())
	}
	r.counters[cluster] = next
	if r.queue != nil {
		r.queue.Add(requestFor(cluster))
	}
}

// forget lets go of a cluster that is gone. Its watches have ended with its connection.
func (r *deviceReconciler) forget(cluster string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.counters, cluster)
}

func (r *deviceReconciler) counter(cluster string) *counter {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.counters[cluster]
}

func (r *deviceReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	c, cluster := r.counter(request.Name), &v1alpha1.MemberCluster{}
	if err := r.client.Get(ctx, request.NamespacedName, cluster); err != nil || c == nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	var classes v1alpha1.GPUClassList
	if err := r.client.List(ctx, &classes); err != nil {
		return reconcile.Result{}, fmt.Errorf("listing GPUClasses: %w", err)
	}
	counts, keep, retry := c.count(ctx, classes.Items, func() { r.wake(request.Name) })
	before := cluster.Status.DeepCopy()
	if !keep {
		setCounts(&cluster.Status, counts)
	}
	var err error
	if !equality.Semantic.DeepEqual(before, &cluster.Status) {
		err = commit.IgnoreStale(commit.Status(ctx, r.client, cluster))
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: retry}, nil
}

// count returns the numbers to store, unless the stored ones are to be kept, and when to count again if nothing changes.
func (c *counter) count(ctx context.Context, classes []v1alpha1.GPUClass, changed func()) (_ []v1alpha1.MemberGPUClass, keep bool, retry time.Duration) {
	switch {
	case c.connection == nil:
		return nil, false, 0
	case c.lifetime.Err() != nil:
		// Another counter is about to take this one's place.
		return nil, true, 0
	case len(classes) == 0:
		c.stopWatches()
		return nil, false, 0
	case c.inventory == nil && time.Now().Before(c.next):
		return nil, false, max(time.Until(c.next), time.Millisecond)
	case c.inventory == nil:
		c.startWatches(changed)
	}
	if err := c.failure(); err != nil {
		log.FromContext(ctx).Error(err, "Cannot count a member's devices")
		pause := pauseAfterFailure
		if errors.Is(err, deviceinventory.ErrTooMany) {
			pause = pauseAfterTooMany
		}
		c.stopWatches()
		c.next = time.Now().Add(pause)
		return nil, false, pause
	}
	counts, listed := c.inventory.Count(classes)
	if listed {
		c.listingSince = time.Time{}
		return memberClassesOf(classes, counts), false, 0
	} else if c.listingSince.IsZero() {
		c.listingSince = time.Now()
	}
	return nil, time.Since(c.listingSince) < listingPatience, firstPause
}

func (c *counter) startWatches(changed func()) {
	ctx, fail := context.WithCancelCause(c.lifetime)
	c.fail, c.failure = fail, func() error { return context.Cause(ctx) }
	context.AfterFunc(ctx, changed)
	config, httpClient := c.connection.Account()
	var err error
	if c.inventory, err = deviceinventory.Watch(ctx, config, httpClient, changed, fail); err != nil {
		fail(err)
	}
}

func (c *counter) stopWatches() {
	if c.inventory != nil {
		c.fail(nil)
	}
	c.inventory, c.listingSince = nil, time.Time{}
}

// memberClassesOf puts the classes in the order of their names. If the status has no room for all, those with no devices go first.
func memberClassesOf(classes []v1alpha1.GPUClass, counts []deviceinventory.Counts) (all []v1alpha1.MemberGPUClass) {
	for i, c := range counts {
		if c.Total > 0 || len(counts) <= maxCountedClasses {
			all = append(all, v1alpha1.MemberGPUClass{Name: classes[i].Name, Total: c.Total, Free: c.Free, MaxFreePerNode: c.MaxFreePerNode})
		}
	}
	slices.SortFunc(all, func(a, b v1alpha1.MemberGPUClass) int { return strings.Compare(a.Name, b.Name) })
	return all[:min(len(all), maxCountedClasses)]
}

func setCounts(status *v1alpha1.MemberClusterStatus, classes []v1alpha1.MemberGPUClass) {
	const more = "..."
	var parts []string
	length := len(more)
	for _, c := range classes {
		if c.Total == 0 {
			continue
		}
		part := fmt.Sprintf("%s %d/%d", c.Name, c.Free, c.Total)
		if length += len(part) + len(", "); length > maxSummary {
			parts = append(parts, more)
			break
		}
		parts = append(parts, part)
	}
	status.GPUClasses, status.Summary = classes, strings.Join(parts, ", ")
}
