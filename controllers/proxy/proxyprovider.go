package proxy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/provider"
	rules "github.com/usher-k8s/usher/internal/egress/proxy"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/kube/condition"
	"github.com/usher-k8s/usher/internal/kube/enqueue"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/kube/metacache"
	"github.com/usher-k8s/usher/internal/kube/origin"
	"github.com/usher-k8s/usher/internal/telemetry"
)

// sweepingInterval is the time between the sweeps of a provider that is being deleted.
const sweepingInterval = 5 * time.Second

// providerReconciler reports whether a ProxyProvider works, and holds one that is in use.
type providerReconciler struct {
	cluster
	backends *backends
}

func (r *providerReconciler) addTo(mgr manager.Manager, secrets cache.Cache) error {
	restoresAndDeletes := predicate.Funcs{
		CreateFunc: func(e event.CreateEvent) bool { return origin.Of(e.Object).IsRestoredAs(e.Object) },
		UpdateFunc: func(event.UpdateEvent) bool { return false },
	}
	return builder.ControllerManagedBy(mgr).
		For(&v1alpha1.ProxyProvider{}).
		// Whether one may be the default depends on the others.
		Watches(&v1alpha1.ProxyProvider{}, handler.EnqueueRequestsFromMapFunc(r.defaults)).
		Watches(&v1alpha1.Proxy{}, handler.EnqueueRequestsFromMapFunc(providerOf), builder.WithPredicates(restoresAndDeletes)).
		WatchesRawSource(source.Kind[client.Object](secrets, metacache.Secret(), handler.EnqueueRequestsFromMapFunc(r.usersOf))).
		WithOptions(r.backends.options.controller(providerWorkers)).
		Complete(telemetry.Reconciler("proxyprovider", &v1alpha1.ProxyProvider{}, r))
}

func providerOf(_ context.Context, o client.Object) []reconcile.Request {
	if name := o.(*v1alpha1.Proxy).Spec.Provider; name != "" {
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Name: name}}}
	}
	return nil
}

func (r *providerReconciler) defaults(ctx context.Context, _ client.Object) []reconcile.Request {
	return enqueue.Listed(ctx, r.client, &v1alpha1.ProxyProviderList{}, func(pp *v1alpha1.ProxyProvider) bool { return pp.Spec.Default })
}

func (r *providerReconciler) usersOf(ctx context.Context, secret client.Object) []reconcile.Request {
	if secret.GetNamespace() != r.backends.options.Namespace {
		return nil
	}
	return enqueue.Listed(ctx, r.client, &v1alpha1.ProxyProviderList{}, func(pp *v1alpha1.ProxyProvider) bool {
		return pp.Spec.CredentialsSecretRef != nil && pp.Spec.CredentialsSecretRef.Name == secret.GetName()
	})
}

// Reconcile keeps the finalizer and the Ready condition. It polls, because credentials expire
// unannounced, and the cache can miss a short-lived Proxy that a live list saw.
func (r *providerReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	pp := &v1alpha1.ProxyProvider{}
	if err := r.client.Get(ctx, request.NamespacedName, pp); err != nil {
		if apierrors.IsNotFound(err) {
			r.backends.forget(request.Name)
		}
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	here, err := r.backends.identity.Get(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	step := r.check
	if pp.DeletionTimestamp != nil {
		step = r.release
	}
	ready, err := step(ctx, pp, here)
	if ready != (finding{}) {
		err = errors.Join(err, commit.IgnoreStale(r.recordOrigin(ctx, pp, here, ready)), commit.IgnoreStale(r.report(ctx, pp, here, ready)))
	}
	if commit.IgnoreStale(err) != nil {
		return reconcile.Result{}, err
	} else if ready.reason == v1alpha1.ReasonSweeping {
		return reconcile.Result{RequeueAfter: min(r.backends.options.PollInterval, sweepingInterval)}, nil
	}
	return reconcile.Result{RequeueAfter: r.backends.options.PollInterval}, nil
}

func (r *providerReconciler) check(ctx context.Context, pp *v1alpha1.ProxyProvider, here origin.Installation) (finding, error) {
	if err := commit.Finalizer(ctx, r.client, pp, controllerutil.AddFinalizer, v1alpha1.ProxyProviderFinalizer); err != nil {
		return finding{}, err
	}
	var all v1alpha1.ProxyProviderList
	if err := r.client.List(ctx, &all); err != nil {
		return finding{}, fmt.Errorf("listing ProxyProviders: %w", err)
	}
	if errs := rules.ValidateProvider(pp, all.Items); len(errs) > 0 {
		return finding{metav1.ConditionFalse, v1alpha1.ReasonInvalidSpec, describe(errs)}, nil
	}
	backend, err := r.backends.open(ctx, pp, here)
	if cause, ok := errors.AsType[*unavailableError](err); ok {
		return finding{metav1.ConditionFalse, cause.reason, cause.message}, nil
	}
	if err == nil {
		err = backend.check(ctx, r.backends.options.PollInterval)
	}
	switch {
	case errors.Is(err, provider.ErrCredentials):
		return finding{metav1.ConditionFalse, v1alpha1.ReasonCredentialsRejected, err.Error()}, nil
	case errors.Is(err, provider.ErrThrottled):
		return finding{metav1.ConditionFalse, v1alpha1.ReasonRateLimited, err.Error()}, nil
	case err != nil:
		return finding{metav1.ConditionFalse, v1alpha1.ReasonProviderError, err.Error()}, err
	}
	return finding{metav1.ConditionTrue, v1alpha1.ReasonAvailable, "the provider takes new proxies"}, nil
}

// release lets a deleted provider go once no Proxy names it, and it has been swept. The cache can prove
// that one does, but only the API server can prove that none does.
func (r *providerReconciler) release(ctx context.Context, pp *v1alpha1.ProxyProvider, _ origin.Installation) (finding, error) {
	if !controllerutil.ContainsFinalizer(pp, v1alpha1.ProxyProviderFinalizer) {
		return finding{}, nil
	}
	for _, reader := range []client.Reader{r.client, r.live} {
		var proxies v1alpha1.ProxyList
		if err := reader.List(ctx, &proxies); err != nil {
			return finding{}, fmt.Errorf("listing Proxies: %w", err)
		}
		if slices.ContainsFunc(proxies.Items, func(p v1alpha1.Proxy) bool {
			return p.Spec.Mode == v1alpha1.ProxyModeManaged && p.Spec.Provider == pp.Name
		}) {
			// Tenants may read this status, so it names no Proxy.
			return finding{metav1.ConditionFalse, v1alpha1.ReasonInUse,
				"deletion waits for the Proxies that name this provider; find them with `kubectl get proxies.usher.dev -A`, and delete them"}, nil
		}
	}
	switch left, err := r.sweepNow(ctx, pp); {
	case len(left) > 0:
		return finding{metav1.ConditionFalse, v1alpha1.ReasonSweeping, "deletion waits for what no Proxy owns to go, such as " + left[0]}, nil
	case err != nil && origin.Of(pp).Installation != "": // One that has never worked has no instances.
		return finding{metav1.ConditionFalse, failureReason(err), fmt.Sprintf("deletion waits for a last sweep, which fails: %v; "+
			"mend that, or delete any instances yourself and remove the finalizer %s", err, v1alpha1.ProxyProviderFinalizer)}, nil
	}
	return finding{}, commit.Finalizer(ctx, r.client, pp, controllerutil.RemoveFinalizer, v1alpha1.ProxyProviderFinalizer)
}

// sweepNow sweeps a provider, and spares nothing for its youth.
func (r *providerReconciler) sweepNow(ctx context.Context, pp *v1alpha1.ProxyProvider) (left []string, _ error) {
	s := &sweeper{cluster: r.cluster, options: r.backends.options, backends: r.backends, log: log.FromContext(ctx)}
	s.options.sweepMinAge = 0
	return s.sweepProvider(ctx, pp)
}

func (r *providerReconciler) report(ctx context.Context, pp *v1alpha1.ProxyProvider, here origin.Installation, ready finding) error {
	awaited, err := awaitedOn(ctx, r.client, pp, here)
	if err != nil {
		return err
	}
	stored := pp.Status.DeepCopy()
	pp.Status.ObservedGeneration = pp.Generation
	conditions := condition.Setter{Conditions: &pp.Status.Conditions, Generation: pp.Generation, Now: r.backends.options.clock.Now()}
	ready.set(conditions, v1alpha1.ConditionReady)
	if len(awaited) == 0 {
		meta.RemoveStatusCondition(&pp.Status.Conditions, v1alpha1.ConditionAwaitingTakeOver)
	} else {
		conditions.Set(v1alpha1.ConditionAwaitingTakeOver, metav1.ConditionTrue, v1alpha1.ReasonRestored, fmt.Sprintf(
			"the provider or its Proxies were restored from %s, whose instances Usher uses but never deletes; %s",
			awaited, origin.TakeOverAdvice(kinds.ProxyProviders.Resource, pp.Name)))
	}
	if equality.Semantic.DeepEqual(&pp.Status, stored) {
		return nil
	}
	if err := commit.Status(ctx, r.client, pp); err != nil {
		return err
	}
	r.recordReady(pp, ready, stored.Conditions)
	return nil
}
