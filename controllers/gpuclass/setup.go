package gpuclass

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	resourcev1client "k8s.io/client-go/kubernetes/typed/resource/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/inventory"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/kube/metacache"
	"github.com/usher-k8s/usher/internal/kube/trimcache"
	"github.com/usher-k8s/usher/internal/telemetry"
)

const controllerName = "gpuclass"

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// allClasses is the only key in the queue.
var allClasses = reconcile.Request{NamespacedName: client.ObjectKey{Name: "all"}}

// Options configures the controller.
type Options struct {
	// Namespace is Usher's own, which holds the licence Secrets.
	Namespace string
	// Pods is subscribed to once a class exists.
	Pods *trimcache.Cache[corev1.Pod]

	// batchPeriod is how long changes to nodes and pods collect before a pass. Tests shorten it.
	batchPeriod time.Duration
}

// Setup adds the controller to mgr.
func Setup(mgr manager.Manager, o Options) error {
	if o.Namespace == "" {
		return errors.New("the GPUClass controller needs Usher's namespace")
	}
	core, err := corev1client.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return fmt.Errorf("creating the client for nodes: %w", err)
	}
	nodes := trimcache.New[corev1.Node](core.Nodes())
	resources, err := resourcev1client.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return fmt.Errorf("creating the client for DRA: %w", err)
	}
	dra := inventory.NewDRACaches(resources)
	secrets, err := metacache.New(mgr, metacache.In(o.Namespace))
	if err != nil {
		return err
	}
	registerMetrics()
	changed, changes := batched(cmp.Or(o.batchPeriod, 500*time.Millisecond))
	r := &reconciler{
		client:    mgr.GetClient(),
		events:    mgr.GetEventRecorder("usher.dev/" + controllerName),
		inventory: inventory.New(inventory.Caches{Nodes: nodes, Pods: o.Pods, DRA: dra}, changed),
		licenses:  &licenses{namespace: o.Namespace, cached: secrets, live: mgr.GetAPIReader()},
	}
	err = builder.ControllerManagedBy(mgr).
		Named(controllerName).
		Watches(&v1alpha1.GPUClass{}, classHandler(changed)).
		WatchesRawSource(source.Kind[client.Object](secrets, metacache.Secret(), handler.EnqueueRequestsFromMapFunc(r.forSecret))).
		WatchesRawSource(changes).
		Complete(telemetry.Reconciler(controllerName, &v1alpha1.GPUClass{}, r))
	return errors.Join(err, mgr.Add(nodes), mgr.Add(dra.Classes), mgr.Add(dra.Slices), mgr.Add(dra.Claims), mgr.Add(dra.TaintRules))
}

// classHandler starts a pass at once for a new spec. A new status needs one too, since the last
// may have read a stale class, but it waits: else each write would start the next while pods churn.
func classHandler(later func()) handler.EventHandler {
	return handler.Funcs{
		CreateFunc: func(_ context.Context, _ event.CreateEvent, q queue) { q.Add(allClasses) },
		DeleteFunc: func(_ context.Context, _ event.DeleteEvent, q queue) { q.Add(allClasses) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) {
			if commit.SpecChanged(e) {
				q.Add(allClasses)
			} else {
				later()
			}
		},
	}
}

// batched returns a function that asks for a pass after the delay, and the source that delivers
// it. The queue keeps a key's earliest time, so a steady stream of changes cannot put a pass off.
func batched(delay time.Duration) (func(), source.Source) {
	pending := make(chan event.TypedGenericEvent[struct{}], 1)
	ask := func() {
		select {
		case pending <- event.TypedGenericEvent[struct{}]{}:
		default:
		}
	}
	return ask, source.Channel(pending, handler.TypedFuncs[struct{}, reconcile.Request]{
		GenericFunc: func(_ context.Context, _ event.TypedGenericEvent[struct{}], q queue) {
			q.AddAfter(allClasses, delay)
		},
	})
}
