package webhooks

import (
	"context"
	"errors"
	"maps"
	"sync/atomic"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	crhandler "sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/kube/pathsecret"
	"github.com/usher-k8s/usher/internal/telemetry"
)

// RegistrarOptions configures the keeper of the webhook configurations.
type RegistrarOptions struct {
	review.Settings
	// Name names both configurations.
	Name string
	// Lease is where the replicas ask for a new secret, and say that they accept it.
	Lease client.ObjectKey
	// Address is where the API server finds the webhooks, without a path or a CA bundle.
	Address admissionregistrationv1.WebhookClientConfig
	// CABundle is used for a configuration that has none. It gives nil until there is one.
	CABundle func() []byte
	// Screens lets the API server pass what a policy would admit unchanged, without a call.
	Screens bool
}

// Registrar keeps the webhook configurations equal to what the policies need.
type Registrar struct {
	client    client.Client
	policies  *policyWatch
	budgets   *budgetWatch
	workloads *workloadWatch
	screens   bool

	// Only reconcile uses the keepers, and lastPaths, which outlasts configurations that are emptied.
	validating, mutating *keeper
	lastPaths            paths
	// proposed is the step of a rotation that is to be stored.
	proposed atomic.Pointer[move]

	// registered is what the stored configurations were last found or made to be, and writeErr is
	// why the latest attempt at that failed.
	registered atomic.Pointer[registration]
	writeErr   atomic.Pointer[error]
	listeners  []signal
}

// signal holds one event, which stands for any number.
type signal chan event.GenericEvent

func (s signal) send() {
	select {
	case s <- event.GenericEvent{Object: &metav1.PartialObjectMetadata{}}:
	default:
	}
}

// SwitchedOff reports whether a configuration is gone, and the registrar may not create it.
func (r *Registrar) SwitchedOff() bool {
	failure := r.writeErr.Load()
	return failure != nil && errors.Is(*failure, errSwitchedOff)
}

// Changes returns a new channel, which gets an event each time SwitchedOff becomes true, or the answer
// of Refuses, MarkWidened or MarkScreened changes. Call it before the manager starts.
func (r *Registrar) Changes() <-chan event.GenericEvent {
	events := make(signal, 1)
	r.listeners = append(r.listeners, events)
	return events
}

func (r *Registrar) notifyListeners() {
	for _, events := range r.listeners {
		events.send()
	}
}

// registration is a pair of stored configurations.
type registration struct {
	inputs
	paths                paths
	validating, mutating configuration
	// These are those of both.
	widened    widenings
	refused    refusals
	unscreened map[owner]bool
}

// SetupRegistrar adds a Registrar to mgr. It acts only while the process is the leader.
func SetupRegistrar(ctx context.Context, mgr manager.Manager, o RegistrarOptions) (*Registrar, error) {
	stored, err := cacheOf(mgr, client.ObjectKey{Name: o.Name})
	if err != nil {
		return nil, err
	}
	registerRegistrarMetrics()
	keeperOf := func(path string) *keeper {
		return &keeper{
			configurer: configurer{o.Address, o.Settings, o.Lease}, client: mgr.GetClient(), live: mgr.GetAPIReader(), name: o.Name, path: path, caBundle: o.CABundle,
		}
	}
	r := &Registrar{
		client: mgr.GetClient(), policies: &policyWatch{Store: policy.Store{Outlines: true}}, screens: o.Screens,
		validating: keeperOf(validatePath), mutating: keeperOf(mutatePath), lastPaths: paths{current: pathsecret.New()},
	}

	changed := make(signal, 1)
	changed.send()
	notify := func(string) { changed.send() }
	if err := r.policies.follow(ctx, mgr, notify, notify); err != nil {
		return nil, err
	}
	if r.budgets, err = watchBudgets(ctx, mgr, notify); err != nil {
		return nil, err
	}
	if r.workloads, err = watchWorkloads(mgr, changed.send); err != nil {
		return nil, err
	}

	enqueue := crhandler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Name: o.Name}}}
	})
	return r, errors.Join(r.addRotator(mgr, o, changed), builder.ControllerManagedBy(mgr).Named("webhook-configurations").
		WatchesRawSource(source.Channel(changed, enqueue)).
		WatchesRawSource(source.Kind[client.Object](stored, emptyMetadata(mutatePath), enqueue)).
		WatchesRawSource(source.Kind[client.Object](stored, emptyMetadata(validatePath), enqueue)).
		WithOptions(controller.Options{
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](10*time.Millisecond, 5*time.Second),
		}).
		Complete(telemetry.Reconciler("webhook-configurations", &admissionregistrationv1.ValidatingWebhookConfiguration{}, reconcile.Func(r.reconcile))))
}

func (r *Registrar) addRotator(mgr manager.Manager, o RegistrarOptions, changed signal) error {
	lease, err := cacheOf(mgr, o.Lease)
	if err != nil {
		return err
	}
	return mgr.Add(&rotator{
		client: mgr.GetClient(), cached: lease, live: mgr.GetAPIReader(), lease: o.Lease, service: o.Address.Service,
		stored: func() *paths {
			// A step that is not stored yet would only be decided again.
			if registered := r.registered.Load(); registered != nil && r.proposed.Load() == nil {
				return &registered.paths
			}
			return nil
		},
		propose: func(m move) {
			r.proposed.Store(&m)
			changed.send()
		},
	})
}

func (r *Registrar) reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	const soon = 50 * time.Millisecond
	// Writing before all policies are listed would switch the rest off.
	if !listed(ctx, r.policies.registration, r.budgets.registration) || !r.workloads.listed(ctx) || r.validating.caBundle() == nil {
		return reconcile.Result{RequeueAfter: soon}, nil
	}
	proposed := r.proposed.Load()
	desired, err := r.store(ctx, proposed)
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return reconcile.Result{RequeueAfter: soon}, nil
	}
	// A step that failed is decided anew, since what was shown for it does not last.
	defer r.proposed.CompareAndSwap(proposed, nil)
	wasOff := r.SwitchedOff()
	r.writeErr.Store(&err)
	if err != nil {
		if r.SwitchedOff() && !wasOff {
			r.registered.Store(nil)
			configurationsMissing.Set(1)
			r.notifyListeners()
		}
		return reconcile.Result{}, err
	}
	configurationsMissing.Set(0)
	r.report(ctx, r.registered.Swap(desired), desired)
	r.publishExemptions(ctx)
	if r.validating.isLimited() || r.mutating.isLimited() {
		return reconcile.Result{RequeueAfter: limitsLifetime}, nil
	}
	return reconcile.Result{}, nil
}

// store writes both configurations, or the one that is left.
func (r *Registrar) store(ctx context.Context, proposed *move) (*registration, error) {
	validating, validatingErr := r.validating.read(ctx)
	mutating, mutatingErr := r.mutating.read(ctx)
	for _, err := range []error{validatingErr, mutatingErr} {
		if err != nil && !errors.Is(err, errSwitchedOff) {
			return nil, err
		}
	}
	// The validating one is written first, so it is never behind the other.
	if p, found := pathsIn(validating); found {
		r.lastPaths = p
	} else if p, found := pathsIn(mutating); found && p.current != r.lastPaths.current {
		r.lastPaths = p
	}
	desired := &registration{inputs: inputs{r.policies.Snapshot(), r.budgets.snapshot(), r.Workloads(), r.screens}, paths: r.lastPaths}
	desired.compileScreens(ctx)
	if proposed != nil && proposed.from == desired.paths && validatingErr == nil {
		desired.paths = proposed.to
	}
	if validatingErr == nil {
		desired.validating, validatingErr = r.validating.store(ctx, validating, desired.inputs, desired.paths)
	}
	if validatingErr == nil {
		r.lastPaths = desired.paths
	}
	if mutatingErr == nil {
		desired.mutating, mutatingErr = r.mutating.store(ctx, mutating, desired.inputs, r.lastPaths)
	}
	desired.widened, desired.refused, desired.unscreened = widenings{}, refusals{}, map[owner]bool{}
	for _, c := range []configuration{desired.mutating, desired.validating} {
		desired.widened.addAll(c.widened)
		maps.Copy(desired.refused, c.refused)
		maps.Copy(desired.unscreened, c.unscreened)
	}
	return desired, errors.Join(validatingErr, mutatingErr)
}

// report says what a registration has changed.
func (r *Registrar) report(ctx context.Context, before, after *registration) {
	logger := log.FromContext(ctx)
	if before != nil && before.paths.current != after.paths.current {
		logger.Info("Rotated the webhooks' path")
	}
	if before != nil && maps.Equal(before.widened, after.widened) && maps.Equal(before.refused, after.refused) && maps.Equal(before.unscreened, after.unscreened) {
		return
	}
	widenedGauge.Set(float64(len(after.widened)))
	refusedGauge.Set(float64(len(after.refused)))
	if len(after.widened) > 0 {
		logger.Info("The webhooks match more than is needed, to fit; the condition Widened says what that means", "policiesAndBudgets", len(after.widened))
	}
	for name, refused := range after.refused {
		logger.Info("A policy cannot be registered", "policy", name, "cause", refused.explain())
	}
	r.notifyListeners()
}

// publishExemptions names the exempt namespaces where tenants may read them, which is not beside the
// secret. Enforcement does not depend on it.
func (r *Registrar) publishExemptions(ctx context.Context) {
	k, stored := r.validating, &admissionregistrationv1.ValidatingWebhookConfiguration{}
	err := getOrCreate(ctx, k.live, k.client, v1alpha1.ExemptionsConfiguration, stored)
	before := maps.Clone(stored.Annotations)
	if k.annotateExemptions(&stored.ObjectMeta); err == nil && !maps.Equal(before, stored.Annotations) {
		err = k.client.Update(ctx, stored)
	}
	if err != nil && !errors.Is(err, errSwitchedOff) {
		log.FromContext(ctx).Error(err, "Could not publish the exempt namespaces", "configuration", v1alpha1.ExemptionsConfiguration)
	}
}
