package policy

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/kube/condition"
	"github.com/usher-k8s/usher/internal/kube/enqueue"
	"github.com/usher-k8s/usher/internal/telemetry"
)

const (
	// probesBeforeReporting is how often a new generation is probed before its wait shows in the status.
	probesBeforeReporting = 5
	// Parameters and look-ups can be of any kind, so they are polled at these intervals instead of watched.
	missingParamsInterval = 2 * time.Second
	recheckInterval       = 15 * time.Second
	maxMessage            = 4096
)

// Options configures the controller.
type Options struct {
	// Readiness gives the reason and message of a policy's Ready condition.
	Readiness func(context.Context, *v1alpha1.Policy) (reason, message string)
	// Refuses reports whether the cluster refuses a webhook for a policy.
	Refuses func(*v1alpha1.Policy) bool
	// MarkWidened sets or removes the condition Widened.
	MarkWidened func(client.Object, *[]metav1.Condition)
	// MarkScreened sets the condition Screened.
	MarkScreened func(*v1alpha1.Policy)
	// SwitchedOff reports whether the webhooks are known to be unregistered, and Changes
	// delivers an event each time that, or anything else about their registration, changes.
	SwitchedOff func() bool
	Changes     <-chan event.GenericEvent
}

// Setup adds the controller to mgr.
func Setup(mgr manager.Manager, o Options) error {
	r := newReconciler(mgr.GetClient(), o)
	return builder.ControllerManagedBy(mgr).For(&v1alpha1.Policy{}).
		WatchesRawSource(source.Channel(o.Changes, handler.EnqueueRequestsFromMapFunc(r.allPolicies))).
		WithOptions(controller.Options{MaxConcurrentReconciles: 4}).
		Complete(telemetry.Reconciler("policy", &v1alpha1.Policy{}, r))
}

type reconciler struct {
	Options
	client client.Client
	// probeBackoff spaces out the probes of a policy that is not registered yet. Unlike a
	// flowcontrol.Backoff, it also counts them.
	probeBackoff workqueue.TypedRateLimiter[reconcile.Request]
}

func newReconciler(c client.Client, o Options) *reconciler {
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](10*time.Millisecond, time.Second)
	return &reconciler{Options: o, client: c, probeBackoff: backoff}
}

func (r *reconciler) allPolicies(ctx context.Context, _ client.Object) []reconcile.Request {
	return enqueue.All(ctx, r.client, &v1alpha1.PolicyList{})
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	p := &v1alpha1.Policy{}
	if err := r.client.Get(ctx, request.NamespacedName, p); err != nil {
		r.probeBackoff.Forget(request)
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	before := p.DeepCopy()
	r.MarkWidened(p, &p.Status.Conditions)
	ready := meta.FindStatusCondition(p.Status.Conditions, v1alpha1.ConditionReady)
	observed := ready != nil && ready.ObservedGeneration == p.Generation && ready.Reason != v1alpha1.ReasonRegistering && !r.SwitchedOff()
	if observed && ready.Reason == v1alpha1.ReasonEnforced && p.Spec.ParamRef == nil && len(p.Spec.Lookups) == 0 && !r.Refuses(p) {
		return reconcile.Result{}, r.writeStatus(ctx, before, p)
	}

	telemetry.RecordAction(ctx, "probe")
	reason, message := r.Readiness(ctx, p)
	result := reconcile.Result{RequeueAfter: recheckInterval}
	switch reason {
	case v1alpha1.ReasonRegistering:
		result.RequeueAfter = r.probeBackoff.When(request)
		// A change to some other policy makes a probe go unanswered too. A Ready that is left from
		// an earlier generation must go at once, for clients that do not look at generations.
		if observed || ready == nil && r.probeBackoff.NumRequeues(request) <= probesBeforeReporting {
			return result, nil
		}
	case v1alpha1.ReasonParamsUnavailable, v1alpha1.ReasonLookupsUnavailable, v1alpha1.ReasonWorkloadUnreadable:
		result.RequeueAfter = missingParamsInterval
	}
	if reason != v1alpha1.ReasonRegistering {
		r.probeBackoff.Forget(request)
	}
	setReady(p, reason, message)
	return result, r.writeStatus(ctx, before, p)
}

func setReady(p *v1alpha1.Policy, reason, message string) {
	conditions := condition.Setter{Conditions: &p.Status.Conditions, Generation: p.Generation, Limit: maxMessage}
	conditions.Set(v1alpha1.ConditionReady, condition.Status(reason == v1alpha1.ReasonEnforced), reason, message)
	p.Status.ObservedGeneration = p.Generation
	if failure := p.Status.LastFailure; failure != nil && failure.Generation < p.Generation {
		p.Status.LastFailure = nil
	}
}

func (r *reconciler) writeStatus(ctx context.Context, before, p *v1alpha1.Policy) error {
	r.MarkScreened(p)
	if equality.Semantic.DeepEqual(before.Status, p.Status) {
		return nil
	}
	return commit.IgnoreStale(commit.StatusPatch(ctx, r.client, before, p))
}
