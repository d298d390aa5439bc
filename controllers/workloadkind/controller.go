// Package workloadkind keeps the Ready condition of WorkloadKinds.
package workloadkind

// +kubebuilder:rbac:groups=usher.dev,resources=workloadkinds/status,verbs=patch

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/kube/condition"
	"github.com/usher-k8s/usher/internal/telemetry"
)

// Options configures the controller.
type Options struct {
	// Informer has the WorkloadKinds. The controller does not wait for it, since their CRD may be missing.
	Informer toolscache.SharedIndexInformer
	// Readiness gives the reason and message of a kind's Ready condition.
	Readiness func(context.Context, *v1alpha1.WorkloadKind) (reason, message string)
	// SwitchedOff reports whether the webhooks are known to be unregistered, and Changes
	// delivers an event each time that, or anything else about their registration, changes.
	SwitchedOff func() bool
	Changes     <-chan event.GenericEvent
}

// Setup adds the controller to mgr.
func Setup(mgr manager.Manager, o Options) error {
	r := &reconciler{
		Options:      o,
		client:       mgr.GetClient(),
		probeBackoff: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](10*time.Millisecond, time.Second),
	}
	return builder.ControllerManagedBy(mgr).Named("workloadkind").
		WatchesRawSource(&source.Informer{Informer: o.Informer, Handler: &handler.EnqueueRequestForObject{}}).
		WatchesRawSource(source.Channel(o.Changes, handler.EnqueueRequestsFromMapFunc(r.allKinds))).
		Complete(telemetry.Reconciler("workloadkind", &v1alpha1.WorkloadKind{}, r))
}

type reconciler struct {
	Options
	client       client.Client
	probeBackoff workqueue.TypedRateLimiter[reconcile.Request]
}

func (r *reconciler) allKinds(context.Context, client.Object) (requests []reconcile.Request) {
	for _, name := range r.Informer.GetStore().ListKeys() {
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKey{Name: name}})
	}
	return requests
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	stored, found, err := r.Informer.GetStore().GetByKey(request.Name)
	if !found {
		r.probeBackoff.Forget(request)
		return reconcile.Result{}, err
	}
	kind := stored.(*v1alpha1.WorkloadKind)
	ready := condition.Get(kind.Status.Conditions, v1alpha1.ConditionReady)
	if ready.ObservedGeneration == kind.Generation && ready.Reason == v1alpha1.ReasonEnforced && !r.SwitchedOff() {
		return reconcile.Result{}, nil
	}

	telemetry.RecordAction(ctx, "probe")
	reason, message := r.Readiness(ctx, kind)
	var result reconcile.Result
	if reason == v1alpha1.ReasonRegistering {
		result.RequeueAfter = r.probeBackoff.When(request)
	} else {
		r.probeBackoff.Forget(request)
	}
	return result, r.writeStatus(ctx, kind, reason, message)
}

func (r *reconciler) writeStatus(ctx context.Context, before *v1alpha1.WorkloadKind, reason, message string) error {
	kind := before.DeepCopy()
	conditions := condition.Setter{Conditions: &kind.Status.Conditions, Generation: kind.Generation}
	conditions.Set(v1alpha1.ConditionReady, condition.Status(reason == v1alpha1.ReasonEnforced), reason, message)
	kind.Status.ObservedGeneration = kind.Generation
	if equality.Semantic.DeepEqual(before.Status, kind.Status) {
		return nil
	}
	return commit.IgnoreStale(commit.StatusPatch(ctx, r.client, before, kind))
}
