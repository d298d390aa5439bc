package proxypool

import (
	"cmp"
	"context"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/gateway/runner"
	"github.com/usher-k8s/usher/internal/egress/pool"
	"github.com/usher-k8s/usher/internal/egress/proxy/environment"
	"github.com/usher-k8s/usher/internal/kube/enqueue"
	"github.com/usher-k8s/usher/internal/kube/metacache"
	"github.com/usher-k8s/usher/internal/telemetry"
)

const (
	workers       = 8
	sweepInterval = 5 * time.Minute
	firstRetry    = 100 * time.Millisecond
)

// Options configures the controller.
type Options struct {
	// Namespace is Usher's own, and keeps the pools' logins.
	Namespace string
	Gateways  runner.Runner
	// Secrets is a metacache of every namespace.
	Secrets cache.Cache
	// NoProxy is added to every pool's NO_PROXY.
	NoProxy []string
	// PollInterval is the time between looks at a settled pool. The default is 30 seconds.
	PollInterval time.Duration

	clock clock.Clock
}

func newReconciler(o Options, cached client.Client, live, secretVersions client.Reader, recorder events.EventRecorder) *reconciler {
	o.PollInterval, o.clock = cmp.Or(o.PollInterval, 30*time.Second), cmp.Or[clock.Clock](o.clock, clock.RealClock{})
	return &reconciler{
		Options: o, client: cached, live: live, secrets: metacache.NewSecretReader(live, secretVersions), events: recorder,
		noProxy:  environment.NewDefaults(live, o.NoProxy).NoProxy,
		retries:  workqueue.NewTypedItemExponentialFailureRateLimiter[client.ObjectKey](firstRetry, o.PollInterval),
		refusals: utilcache.NewExpiringWithClock(o.clock),
	}
}

// Setup adds the ProxyPool controller and the sweep of gateways to mgr. They start once pools can be read,
// so that an installation which got a new image before its CRDs and roles goes on with everything else.
func Setup(mgr manager.Manager, o Options) error {
	r := newReconciler(o, mgr.GetClient(), mgr.GetAPIReader(), o.Secrets, mgr.GetEventRecorder("usher.dev/proxypool"))
	logger := mgr.GetLogger().WithName("proxypool")
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		if !r.awaitKind(log.IntoContext(ctx, logger)) {
			return nil
		}
		if err := r.addTo(mgr); err != nil && ctx.Err() == nil {
			return err
		}
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if err := r.sweep(ctx); err != nil && ctx.Err() == nil {
				logger.Error(err, "The sweep for gateways without a pool left some")
			}
		}, sweepInterval)
		return nil
	}))
}

func (r *reconciler) awaitKind(ctx context.Context) bool {
	logged := false
	return wait.PollUntilContextCancel(ctx, 5*time.Second, true, func(ctx context.Context) (bool, error) {
		err := r.live.List(ctx, &v1alpha1.ProxyPoolList{}, client.Limit(1))
		if !logged && (meta.IsNoMatchError(err) || apierrors.IsNotFound(err) || apierrors.IsForbidden(err)) {
			log.FromContext(ctx).Error(err, "ProxyPools cannot be read, so none is provisioned; upgrade Usher's CRDs and roles along with its image")
			logged = true
		}
		return err == nil, nil
	}) == nil
}

func (r *reconciler) addTo(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).
		For(&v1alpha1.ProxyPool{}).
		Watches(&v1alpha1.Proxy{}, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, m client.Object) []reconcile.Request {
			if name := cmp.Or(pool.ControllerName(m), m.GetLabels()[v1alpha1.LabelPool]); name != "" {
				return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: m.GetNamespace(), Name: name}}}
			}
			return nil
		})).
		WatchesRawSource(source.Kind[client.Object](r.Secrets, metacache.Secret(), handler.EnqueueRequestsFromMapFunc(r.poolsThatMayUse))).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: workers,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](firstRetry, r.PollInterval),
		}).
		Complete(telemetry.Reconciler("proxypool", &v1alpha1.ProxyPool{}, r))
}

// poolsThatMayUse goes by a Secret's name, which is all that the watch has.
func (r *reconciler) poolsThatMayUse(ctx context.Context, secret client.Object) []reconcile.Request {
	return enqueue.Listed(ctx, r.client, &v1alpha1.ProxyPoolList{}, func(p *v1alpha1.ProxyPool) bool {
		ref := p.Spec.ExternalSecretRef
		return strings.HasPrefix(secret.GetName(), p.Name+"-") || ref != nil && ref.Name == secret.GetName()
	}, client.InNamespace(secret.GetNamespace()))
}
