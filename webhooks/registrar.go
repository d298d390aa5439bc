package webhooks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	crhandler "sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/telemetry"
)

// RegistrarOptions configures the keeper of the webhook configurations.
type RegistrarOptions struct {
	review.Settings
	// Name names both configurations.
	Name string
	// Address is where the API server finds the webhooks, without a path or a CA bundle.
	Address admissionregistrationv1.WebhookClientConfig
	// CABundle is used for a configuration that has none. It gives nil until there is one.
	CABundle func() []byte
}

// Registrar keeps the webhook configurations equal to what the policies need.
type Registrar struct {
	options RegistrarOptions
	client  client.Client
	// live has no cache, which could hide the registrar's own last write.
	live      client.Reader
	policies  *policyWatch
	budgets   *budgetWatch
	workloads *workloadWatch

	// last is what the latest policies, budgets and workload kinds need. Only reconcile uses it.
	last *configurations
	// registered is what the stored configurations were last found or made to be, and writeErr is
	// why the latest attempt at that failed.
	registered atomic.Pointer[registration]
	writeErr   atomic.Pointer[error]
	// switchingOff are signalled once writeErr says so.
	switchingOff []signal
}

// signal holds one event, which stands for any number.
type signal chan event.GenericEvent

func (s signal) send() {
	select {
	case s <- event.GenericEvent{Object: &metav1.PartialObjectMetadata{}}:
	default:
	}
}

var errSwitchedOff = errors.New("it has been deleted, so nothing is enforced; install or upgrade Usher again to bring it back")

// SwitchedOff reports whether a configuration is gone, and the registrar may not create it.
func (r *Registrar) SwitchedOff() bool {
	failure := r.writeErr.Load()
	return failure != nil && errors.Is(*failure, errSwitchedOff)
}

// SwitchingOff returns a new channel, which gets an event each time SwitchedOff becomes true.
// Call it before the manager starts.
func (r *Registrar) SwitchingOff() <-chan event.GenericEvent {
	events := make(signal, 1)
	r.switchingOff = append(r.switchingOff, events)
	return events
}

// registration is a pair of stored configurations, with the tokens of their probes.
type registration struct {
	*configurations
	mutatingToken, validatingToken string
}

// SetupRegistrar adds a Registrar to mgr. It acts only while the process is the leader.
func SetupRegistrar(ctx context.Context, mgr manager.Manager, o RegistrarOptions) (*Registrar, error) {
	// A cache of its own, for one name, lets RBAC be limited to that name.
	stored, err := cache.New(mgr.GetConfig(), cache.Options{
		Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient(),
		DefaultFieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, o.Name),
	})
	if err != nil {
		return nil, fmt.Errorf("creating a cache for the webhook configurations: %w", err)
	}
	registerRegistrarMetrics()
	r := &Registrar{options: o, client: mgr.GetClient(), live: mgr.GetAPIReader(), policies: &policyWatch{Store: policy.Store{Outlines: true}}}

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
	return r, errors.Join(mgr.Add(stored), builder.ControllerManagedBy(mgr).Named("webhook-configurations").
		WatchesRawSource(source.Channel(changed, enqueue)).
		WatchesRawSource(source.Kind[client.Object](stored, &admissionregistrationv1.MutatingWebhookConfiguration{}, enqueue)).
		WatchesRawSource(source.Kind[client.Object](stored, &admissionregistrationv1.ValidatingWebhookConfiguration{}, enqueue)).
		WithOptions(controller.Options{
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](10*time.Millisecond, 5*time.Second),
		}).
		Complete(telemetry.Reconciler("webhook-configurations", &admissionregistrationv1.ValidatingWebhookConfiguration{}, reconcile.Func(r.reconcile))))
}

func (r *Registrar) desired() *configurations {
	policies, budgets, workloads := r.policies.Snapshot(), r.budgets.snapshot(), r.Workloads()
	if r.last == nil || r.last.policies != policies || r.last.budgets != budgets || r.last.workloads != workloads {
		r.last = configurer{r.options.Address, r.options.Settings}.configurations(policies, budgets, workloads)
	}
	return r.last
}

func (r *Registrar) reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	const soon = 50 * time.Millisecond
	// Writing before all policies are listed would switch the rest off.
	if !listed(ctx, r.policies.registration, r.budgets.registration) || !r.workloads.listed(ctx) || r.options.CABundle() == nil {
		return reconcile.Result{RequeueAfter: soon}, nil
	}
	desired := &registration{configurations: r.desired()}

	// The CA bundle belongs to the certificate issuer, which may be ahead of this process.
	mutating := &admissionregistrationv1.MutatingWebhookConfiguration{}
	validating := &admissionregistrationv1.ValidatingWebhookConfiguration{}
	err := errors.Join(
		r.write(ctx, validating, func() {
			exempt := slices.Compact(slices.Sorted(slices.Values(r.options.Exemptions.Namespaces)))
			metav1.SetMetaDataAnnotation(&validating.ObjectMeta, v1alpha1.AnnotationExemptNamespaces, strings.Join(exempt, ","))
			desired.validatingToken = desired.validating.stamp(&validating.ObjectMeta)
			validating.Webhooks = desired.validating.asValidating(desired.validatingToken, r.caBundle(len(validating.Webhooks), func(i int) []byte {
				return validating.Webhooks[i].ClientConfig.CABundle
			}))
		}),
		r.write(ctx, mutating, func() {
			desired.mutatingToken = desired.mutating.stamp(&mutating.ObjectMeta)
			mutating.Webhooks = desired.mutating.asMutating(desired.mutatingToken, r.caBundle(len(mutating.Webhooks), func(i int) []byte {
				return mutating.Webhooks[i].ClientConfig.CABundle
			}))
		}),
	)
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return reconcile.Result{RequeueAfter: soon}, nil
	}
	wasOff := r.SwitchedOff()
	r.writeErr.Store(&err)
	if err == nil {
		r.registered.Store(desired)
		configurationsMissing.Set(0)
	} else if r.SwitchedOff() && !wasOff {
		r.registered.Store(nil)
		configurationsMissing.Set(1)
		for _, events := range r.switchingOff {
			events.send()
		}
	}
	return reconcile.Result{}, err
}

func (r *Registrar) caBundle(webhooks int, bundleOf func(int) []byte) []byte {
	for i := range webhooks {
		if bundle := bundleOf(i); len(bundle) > 0 {
			return bundle
		}
	}
	return r.options.CABundle()
}

// write reads a configuration into object, has fill set its webhooks, and stores any change.
func (r *Registrar) write(ctx context.Context, object client.Object, fill func()) error {
	err := r.live.Get(ctx, client.ObjectKey{Name: r.options.Name}, object)
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	before := object.DeepCopyObject()
	fill()
	switch {
	case err != nil:
		object.SetName(r.options.Name)
		object.SetLabels(map[string]string{"app.kubernetes.io/name": "usher"})
		err = r.client.Create(ctx, object)
		if apierrors.IsForbidden(err) {
			return errSwitchedOff
		}
		return err
	case !equality.Semantic.DeepEqual(before, object):
		return r.client.Update(ctx, object)
	}
	return nil
}
