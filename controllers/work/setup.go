package work

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/kube/metacache"
	"github.com/usher-k8s/usher/internal/kube/origin"
	rules "github.com/usher-k8s/usher/internal/multicluster/work"
	"github.com/usher-k8s/usher/internal/telemetry"
)

const (
	// workers is far more than the machine has cores, because they wait on members: it takes 64
	// clusters that hang at the same moment to use them up, and only until their probes fail.
	workers = 64 * slotsPerCluster

	// byCluster indexes the cached Works by the member that they are on.
	byCluster = "cluster"
)

// Options configures the controllers.
type Options struct {
	// Namespace is Usher's own, which holds the kubeconfigs.
	Namespace string
	// InstallationID is the one that the proxies have. It may be empty.
	InstallationID string
	// ProbeInterval is the time between probes of a member.
	ProbeInterval time.Duration
	// ProbeTimeout is how long a probe may take. Two failures in a row make a member unreachable.
	ProbeTimeout time.Duration
	// Workloads returns the workload kinds, once WaitForWorkloads has returned true.
	Workloads        func() *pod.Workloads
	WaitForWorkloads func(context.Context) bool
}

// Setup adds the Work and MemberCluster controllers to mgr.
func Setup(mgr manager.Manager, o Options) error {
	if o.Namespace == "" || o.ProbeInterval <= 0 || o.ProbeTimeout <= 0 {
		return errors.New("the Work controllers need Usher's namespace, and a positive probe interval and timeout")
	}
	err := mgr.GetFieldIndexer().IndexField(context.Background(), &v1alpha1.Work{}, byCluster, func(w client.Object) []string {
		return []string{rules.ClusterOf(w.(*v1alpha1.Work))}
	})
	if err != nil {
		return fmt.Errorf("watching Works, which needs Usher's CRDs installed: %w", err)
	}
	hub := hub{client: mgr.GetClient(), live: mgr.GetAPIReader(), events: mgr.GetEventRecorder("usher.dev/work")}
	hub.identity = &origin.Identity{Reader: hub.live, Namespace: o.Namespace, ID: o.InstallationID}
	fleet := newFleet()
	works := &workReconciler{hub: hub, fleet: fleet, slots: newSlots(fleet.wake), placer: &placer{fleet: fleet, promises: map[string][]promise{}}, options: o}
	clusters := &clusterReconciler{hub: hub, fleet: fleet, options: o, devices: newDeviceReconciler(hub.client)}
	return errors.Join(works.addTo(mgr), clusters.addTo(mgr), clusters.devices.addTo(mgr), mgr.Add(fleet), metrics.Registry.Register(fleet))
}

func (r *workReconciler) addTo(mgr manager.Manager) error {
	// No predicate may drop a Work's own updates: a pass that finds its Work stale just ends,
	// and relies on them.
	return builder.ControllerManagedBy(mgr).
		For(&v1alpha1.Work{}).
		Watches(&v1alpha1.MemberCluster{}, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, c client.Object) []reconcile.Request {
			return r.works(ctx, client.MatchingFields{byCluster: c.GetName()})
		}), builder.WithPredicates(clusterChanged)).
		// Any change to a member may be the room that an unplaced Work waits for.
		Watches(&v1alpha1.MemberCluster{}, handler.Funcs{
			UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q queue) {
				r.placer.observe(e.ObjectNew.(*v1alpha1.MemberCluster))
				for _, request := range r.works(ctx, client.MatchingFields{byCluster: ""}) {
					q.Add(request)
				}
			},
		}).
		Watches(&corev1.Namespace{}, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, n client.Object) []reconcile.Request {
			return r.works(ctx, client.InNamespace(n.GetName()))
		}), builder.WithPredicates(predicate.LabelChangedPredicate{})).
		WatchesRawSource(source.Func(r.fleet.useQueue)).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
		Complete(telemetry.Reconciler("work", &v1alpha1.Work{}, r))
}

// clusterChanged passes annotations too, since a take-over is asked for and recorded there.
var clusterChanged = predicate.Or[client.Object](predicate.Funcs{UpdateFunc: commit.SpecChanged}, predicate.AnnotationChangedPredicate{})

func (r *clusterReconciler) addTo(mgr manager.Manager) error {
	secrets, err := metacache.New(mgr, metacache.In(r.options.Namespace))
	if err != nil {
		return err
	}
	return builder.ControllerManagedBy(mgr).
		For(&v1alpha1.MemberCluster{}, builder.WithPredicates(clusterChanged)).
		Watches(&v1alpha1.Work{}, handler.Funcs{DeleteFunc: r.workDeleted}).
		WatchesRawSource(source.Kind[client.Object](secrets, metacache.Secret(), handler.EnqueueRequestsFromMapFunc(r.usersOf))).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
		Complete(telemetry.Reconciler("membercluster", &v1alpha1.MemberCluster{}, r))
}
