package reservation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"k8s.io/utils/keymutex"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
	"github.com/usher-k8s/usher/internal/capacity/reserve/placeholder"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/internal/kube/trimcache"
	"github.com/usher-k8s/usher/internal/telemetry"
)

const (
	controllerName = "reservation"
	workers        = 4

	rememberedWorkloads = 4096
)

// Options configures the controller. A zero field means its default, but Pods is required.
type Options struct {
	// Pods is subscribed to once there is a request, or a pod that needs an answer without one.
	Pods *trimcache.Cache[corev1.Pod]
	// StrayPodInterval is the longest time between looks for such a pod until then. The default is a minute.
	StrayPodInterval time.Duration

	// NewPodFactory works out the pods that placeholders stand in for.
	NewPodFactory pod.NewFactory
	// Namespace holds the placeholders. The default is usher-reservations.
	Namespace string
	// Image is what placeholders run. The default is Kubernetes' pause image.
	Image string
	// PriorityClass names the placeholders' class, which must never preempt.
	// The default is usher-placeholder.
	PriorityClass string

	// MaxPods caps the pods of one request.
	MaxPods int64
	// MaxValidUntil caps how long a request waits for capacity.
	MaxValidUntil time.Duration
	// MaxBooking caps how long a request holds capacity.
	MaxBooking time.Duration

	// Clock times both durations. The default is the real one.
	Clock clock.WithDelayedExecution
}

// Setup adds the controller to mgr, whose scheme must have ProvisioningRequest
// v1. The controller starts once the cluster serves that kind.
func Setup(mgr manager.Manager, o Options) error {
	pods := placeholder.Options{
		Namespace:     cmp.Or(o.Namespace, "usher-reservations"),
		Image:         cmp.Or(o.Image, "registry.k8s.io/pause:3.10"),
		PriorityClass: cmp.Or(o.PriorityClass, "usher-placeholder"),
	}
	if problems := validation.IsDNS1123Label(pods.Namespace); len(problems) > 0 {
		return fmt.Errorf("the reservation namespace %q is not a valid name: %s", pods.Namespace, strings.Join(problems, "; "))
	}
	if o.MaxPods < 0 || o.MaxValidUntil < 0 || o.MaxBooking < 0 {
		return errors.New("a reservation cap is negative; give a positive value, or zero for the default")
	}
	if o.MaxPods > maxSlots {
		return fmt.Errorf("the cap on a reservation's pods is %d and may be %d at most", o.MaxPods, maxSlots)
	}
	if _, err := apiutil.GVKForObject(&provreqv1.ProvisioningRequest{}, mgr.GetScheme()); err != nil {
		return fmt.Errorf("add ProvisioningRequest v1 to the manager's scheme: %w", err)
	}
	if o.Clock == nil {
		o.Clock = clock.RealClock{}
	}
	r := &reconciler{
		newPodFactory: o.NewPodFactory,
		writer:        mgr.GetClient(),
		live:          mgr.GetAPIReader(),
		recorder:      mgr.GetEventRecorder("usher.dev/" + controllerName),
		clock:         o.Clock,
		pods:          pods,
		caps:          reserve.Caps{MaxPods: o.MaxPods, MaxValidUntil: o.MaxValidUntil, MaxBooking: o.MaxBooking},
		shapes:        lru.New(rememberedShapes),
		quotaLocks:    keymutex.NewHashed(16 * workers),
		inFlight:      newInFlight(o.Clock),
		deadlines:     newDeadlines(o.Clock),

		placeholders: newPlaceholderStore(pods.Namespace),
		consumers:    newConsumerStore(),
		occupants:    newOccupantStore(),

		unschedulable: newUnschedulableStore(),
		history:       &history{live: mgr.GetAPIReader(), writer: mgr.GetClient(), clock: o.Clock, namespace: pods.Namespace},
		workloadAges:  lru.New(rememberedWorkloads),
	}
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		// Being stopped half way through the start is no failure.
		if err := r.run(ctx, mgr, o); err != nil && ctx.Err() == nil {
			return fmt.Errorf("running the reservation controller: %w", err)
		}
		return nil
	}))
}

// run is called only on the leader, so no other replica caches Nodes.
func (r *reconciler) run(ctx context.Context, mgr manager.Manager, o Options) error {
	options := controller.Options{
		Reconciler: telemetry.Reconciler(controllerName, &provreqv1.ProvisioningRequest{}, r), MaxConcurrentReconciles: workers,
		// Pods wait on a retry, so the back-off stays far below the default's quarter of an hour.
		RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](5*time.Millisecond, 30*time.Second),
	}
	options.DefaultFromConfig(mgr.GetControllerOptions())
	c, err := controller.NewUnmanaged(controllerName, options)
	if err != nil {
		return err
	}
	if err := c.Watch(source.Func(r.deadlines.start)); err != nil {
		return err
	}
	defer r.deadlines.stop()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.Start(ctx) })
	group.Go(func() error {
		r.noteDeletions(ctx)
		return nil
	})
	idle, wake := context.WithCancel(ctx)
	defer wake()
	group.Go(func() error {
		r.awaitStrayPod(idle, cmp.Or(o.StrayPodInterval, time.Minute))
		return c.Watch(r.watchPods(o.Pods))
	})
	group.Go(func() error { return r.watchRequests(ctx, mgr, c, group, wake) })
	return group.Wait()
}

// watchRequests adds to c all that needs the ProvisioningRequest CRD, once that exists. It calls wake when there is a request.
func (r *reconciler) watchRequests(ctx context.Context, mgr manager.Manager, c controller.Controller, group *errgroup.Group, wake func()) error {
	if err := waitForCRD(ctx, mgr); err != nil {
		return err
	}
	if _, err := r.ensureNamespaceAndPriorityClass(ctx); err != nil {
		mgr.GetLogger().Error(err, "Cannot hold placeholders yet; each reservation will try again")
	}
	objects, err := newCache(ctx, mgr)
	if err != nil {
		return err
	}
	if err := onReserveRequest(ctx, objects, wake); err != nil {
		return err
	}
	group.Go(func() error { return objects.Start(ctx) })
	if !objects.WaitForCacheSync(ctx) || !toolscache.WaitForCacheSync(ctx.Done(), r.consumers.HasSynced, r.occupants.HasSynced, r.placeholders.HasSynced) {
		return ctx.Err()
	}
	r.cached = objects
	r.serving.Store(true)
	for _, source := range r.sources(objects) {
		if err := c.Watch(source); err != nil {
			return err
		}
	}
	return nil
}

// waitForCRD lets Usher run in a cluster that has no ProvisioningRequest CRD.
func waitForCRD(ctx context.Context, mgr manager.Manager) error {
	kind := provreqv1.SchemeGroupVersion.WithKind("ProvisioningRequest")
	backoff := wait.Backoff{Duration: 250 * time.Millisecond, Factor: 1.5, Steps: math.MaxInt, Cap: 30 * time.Second}
	logged := false
	return backoff.DelayFunc().Until(ctx, true, true, func(context.Context) (bool, error) {
		_, err := mgr.GetRESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
		if err != nil && !logged {
			logged = true
			mgr.GetLogger().Info("Reservations start once the ProvisioningRequest CRD is installed", "cause", err.Error())
		}
		return err == nil, nil
	})
}
