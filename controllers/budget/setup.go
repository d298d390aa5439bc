package budget

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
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
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/budget/usagecache"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/telemetry"
)

const (
	// batchPeriod is how long changes that free nothing are collected before they are settled together.
	// The pending charges cover them meanwhile, and fewer writes leave the webhooks fewer conflicts.
	batchPeriod = 100 * time.Millisecond
	// nodePeriod is the same for nodes, each of which may bear on every budget.
	nodePeriod = time.Second
)

// Options configures the controller.
type Options struct {
	// Usage is wanted once a Budget exists. Its clock times the pending charges.
	Usage *usagecache.Cache
	// Workloads tells when the owner of a request has finished.
	Workloads func() *pod.Workloads
	// Readiness says whether the webhooks that guard a budget are registered, with the reason and
	// message for its Ready condition.
	Readiness func(context.Context, *v1alpha1.Budget) (reason, message string)
	// MarkWidened sets or removes the condition Widened.
	MarkWidened func(client.Object, *[]metav1.Condition)
	// SwitchedOff reports whether the webhooks are known to be unregistered, and Changes
	// delivers an event each time that, or anything else about their registration, changes.
	SwitchedOff func() bool
	Changes     <-chan event.GenericEvent
}

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Setup adds the controller to mgr. It watches nothing but Budgets until there is one.
func Setup(mgr manager.Manager, o Options) error {
	registerMetrics()
	r := &reconciler{Options: o, client: o.Usage.Client, maxDeferral: expiryInterval}
	budgets := &selectors{byName: map[string]labels.Selector{}}

	owners := &ownerChecker{Options: o, client: o.Usage.Client, isBudgeted: budgets.anyMatches}

	return errors.Join(mgr.Add(owners), builder.ControllerManagedBy(mgr).Named("budget").
		WithOptions(controller.Options{
			MaxConcurrentReconciles: 16, // A first count mostly waits for the API server.
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](10*time.Millisecond, 2*time.Second),
		}).
		Watches(&v1alpha1.Budget{}, budgets.handler()).
		WatchesRawSource(source.Func(func(_ context.Context, q queue) error {
			o.Usage.OnChange(func(change usagecache.Change) { budgets.enqueue(q, change.Namespace, delayOf(change)) })
			return nil
		})).
		WatchesRawSource(source.Channel(o.Changes, handler.Funcs{
			GenericFunc: func(_ context.Context, _ event.GenericEvent, q queue) { budgets.enqueue(q, nil, 0) },
		})).
		Complete(telemetry.Reconciler("budget", &v1alpha1.Budget{}, r)))
}

func delayOf(change usagecache.Change) time.Duration {
	switch {
	case change.Resource == budget.Nodes:
		return nodePeriod
	case change.Added:
		return batchPeriod
	}
	return 0
}
