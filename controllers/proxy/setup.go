package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/provider"
	rules "github.com/usher-k8s/usher/internal/egress/proxy"
	"github.com/usher-k8s/usher/internal/egress/proxy/guard"
	"github.com/usher-k8s/usher/internal/kube/enqueue"
	"github.com/usher-k8s/usher/internal/kube/metacache"
	"github.com/usher-k8s/usher/internal/telemetry"
)

// These keep slow probes and provider calls from holding up every other object. A probe that gets
// no answer takes a worker for all of its timeout.
const (
	workers         = 32
	providerWorkers = 4
)

// DefaultPodNamespace is the default of Options.PodNamespace.
const DefaultPodNamespace = "usher-proxies"

const (
	eventSource   = "usher.dev/proxy"
	providerIndex = "usher.dev/provider"
	secretIndex   = "usher.dev/secrets"
)

// Options configures the controllers. A zero duration or number takes its default.
type Options struct {
	// Namespace is Usher's own.
	Namespace string
	// InstallationID marks the instances that this installation may sweep. The default derives
	// from Namespace and the UID of kube-system, so it survives a reinstall.
	InstallationID string

	// Secrets is a metacache of every namespace.
	Secrets cache.Cache

	// Drivers open the cloud providers. They are handed in because their SDKs are large.
	Drivers map[v1alpha1.ProxyProviderType]provider.Driver
	// Endpoints are the only values that a ProxyProvider's spec.endpoint may take.
	Endpoints []string
	// PodNamespace holds the Kubernetes provider's instances.
	PodNamespace string

	// LocalDir is the Local provider's state directory. Empty turns that provider off.
	LocalDir string
	// LocalAllowDestinations are CIDRs that Local proxies connect to although they are not public.
	LocalAllowDestinations []string
	// An External proxy is probed only inside ProbeExternalCIDRs and, with ProbePublic, at public addresses.
	ProbeExternalCIDRs []string
	ProbePublic        bool
	// NoProxy is added to the NO_PROXY of every proxy.
	NoProxy []string

	// PollInterval is the time between looks at a settled proxy. The default is 30 seconds.
	PollInterval time.Duration

	// localMaxInstances is the Local provider's quota. The default is 64.
	localMaxInstances int
	// transitionInterval is the time between looks at an instance that is starting or going
	// away, and the first wait after a failure. The default is 1 second, or PollInterval if less.
	// A provider may ask for longer.
	transitionInterval time.Duration
	// quotaBackoff is the first wait after a quota error. The default is twice PollInterval.
	quotaBackoff time.Duration
	// sweepInterval is the time between sweeps. The default is 5 minutes.
	sweepInterval time.Duration
	// sweepMinAge is the age below which a sweep leaves an instance alone. The default is 10 minutes.
	sweepMinAge time.Duration

	// Tests use these to watch provider calls and probes, and to make them fail.
	wrapProvider func(provider.Provider) provider.Provider
	network      guard.Network
	clock        clock.Clock
}

// Setup adds the Proxy and ProxyProvider controllers and the orphan sweep to mgr.
func Setup(mgr manager.Manager, o Options) error {
	if err := o.applyDefaults(); err != nil {
		return err
	}
	probeRanges, err := guard.ParseRanges(o.ProbeExternalCIDRs)
	if err != nil {
		return fmt.Errorf("the ranges in which to probe External proxies: %w", err)
	}
	secrets := o.Secrets
	cluster := cluster{
		client: mgr.GetClient(), live: mgr.GetAPIReader(),
		secrets: metacache.NewSecretReader(mgr.GetAPIReader(), secrets), events: mgr.GetEventRecorder(eventSource),
	}
	backends, err := newBackends(cluster, o)
	if err != nil {
		return err
	}
	registerMetrics()
	proxies := newProxyReconciler(cluster, o, backends, probeRanges)
	providers := &providerReconciler{cluster: cluster, backends: backends}
	sweeper := &sweeper{cluster: cluster, options: o, backends: backends, log: mgr.GetLogger().WithName("proxy-sweep")}
	return errors.Join(addIndexes(mgr), proxies.addTo(mgr, secrets), providers.addTo(mgr, secrets), mgr.Add(sweeper))
}

func (o *Options) applyDefaults() error {
	if min(o.PollInterval, o.transitionInterval, o.quotaBackoff, o.sweepInterval, o.sweepMinAge) < 0 {
		return errors.New("a proxy interval is negative; use a positive duration, or zero for the default")
	}
	if len(validation.IsValidLabelValue(o.InstallationID)) > 0 {
		return fmt.Errorf("the installation ID %q is not a label value; use up to 63 letters, digits and inner dashes", o.InstallationID)
	}
	if errs := rules.ValidateNoProxy(field.NewPath("--no-proxy"), o.NoProxy); len(errs) > 0 {
		return errors.New(describe(errs))
	}
	o.PodNamespace = cmp.Or(o.PodNamespace, DefaultPodNamespace)
	if len(validation.IsDNS1123Label(o.PodNamespace)) > 0 {
		return fmt.Errorf("%q is not the name of a namespace; use one such as %s", o.PodNamespace, DefaultPodNamespace)
	}
	o.clock = cmp.Or[clock.Clock](o.clock, clock.RealClock{})
	o.PollInterval = cmp.Or(o.PollInterval, 30*time.Second)
	o.transitionInterval = cmp.Or(o.transitionInterval, min(time.Second, o.PollInterval))
	o.quotaBackoff = cmp.Or(o.quotaBackoff, 2*o.PollInterval)
	o.sweepInterval = cmp.Or(o.sweepInterval, 5*time.Minute)
	o.sweepMinAge = cmp.Or(o.sweepMinAge, 10*time.Minute)
	return nil
}

// controller retries an error at the pace of a transition, and at worst at that of a poll.
func (o *Options) controller(workers int) controller.Options {
	return controller.Options{
		MaxConcurrentReconciles: workers,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](o.transitionInterval, o.PollInterval),
	}
}

func addIndexes(mgr manager.Manager) error {
	ctx, indexer := context.Background(), mgr.GetFieldIndexer()
	err := indexer.IndexField(ctx, &v1alpha1.Proxy{}, providerIndex, func(o client.Object) []string {
		return []string{o.(*v1alpha1.Proxy).Spec.Provider}
	})
	if err != nil {
		return fmt.Errorf("watching Proxies, which needs Usher's CRDs installed: %w", err)
	}
	return indexer.IndexField(ctx, &v1alpha1.Proxy{}, secretIndex, func(o client.Object) []string {
		return secretNames(o.(*v1alpha1.Proxy))
	})
}

func (r *proxyReconciler) addTo(mgr manager.Manager, secrets cache.Cache) error {
	users := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, secret client.Object) []reconcile.Request {
		return enqueue.All(ctx, r.client, &v1alpha1.ProxyList{}, client.InNamespace(secret.GetNamespace()), client.MatchingFields{secretIndex: secret.GetName()})
	})
	// No predicate may drop a Proxy's own updates: a pass that finds its Proxy stale just ends,
	// and relies on them.
	return builder.ControllerManagedBy(mgr).
		For(&v1alpha1.Proxy{}).
		Watches(&v1alpha1.ProxyProvider{}, handler.EnqueueRequestsFromMapFunc(
			func(ctx context.Context, pp client.Object) []reconcile.Request {
				return enqueue.All(ctx, r.client, &v1alpha1.ProxyList{}, client.MatchingFields{providerIndex: pp.GetName()})
			})).
		WatchesRawSource(source.Kind[client.Object](secrets, metacache.Secret(), users)).
		WatchesRawSource(r.checks).
		WithOptions(r.options.controller(workers)).
		Complete(telemetry.Reconciler("proxy", &v1alpha1.Proxy{}, r))
}
