package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/provider"
	rules "github.com/usher-k8s/usher/internal/egress/proxy"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/kube/origin"
)

// managed checks that a Managed Proxy can run, collects what its instance needs, and takes the
// instance one step further. A spec that breaks a rule leaves an existing instance as it is.
func (r *proxyReconciler) managed(ctx context.Context, p *v1alpha1.Proxy) (outcome, error) {
	var providers v1alpha1.ProxyProviderList
	if err := r.client.List(ctx, &providers); err != nil {
		return outcome{}, fmt.Errorf("listing ProxyProviders: %w", err)
	}
	if errs := validateStored(p, providers.Items); len(errs) > 0 {
		return invalidSpec(errs), nil
	}
	pp := &providers.Items[slices.IndexFunc(providers.Items, func(pp v1alpha1.ProxyProvider) bool { return pp.Name == p.Spec.Provider })]
	host, err := r.hostOf(ctx, p, pp)
	if err != nil {
		return r.providerFailure(p, err)
	}
	if err := commit.Finalizer(ctx, r.client, p, controllerutil.AddFinalizer, v1alpha1.ProxyFinalizer); err != nil {
		return outcome{}, err
	}
	if p.Status.Attempt == 0 {
		if protected, err := r.providerIsProtected(ctx, pp.Name); !protected {
			return inPhase(v1alpha1.ProxyPending, v1alpha1.ReasonProvisioning, "waiting for ProxyProvider %q", pp.Name), err
		}
	}
	credentials, err := r.ensureCredentials(ctx, p)
	if err != nil {
		problem, err := secretFailure(err)
		return withoutInstance(p, problem.reason, problem.message).after(r.options.PollInterval), err
	}
	return (&lifecycle{proxyReconciler: r, proxy: p, host: host, credentials: credentials}).advance(ctx)
}

// host is where a Proxy's current instance runs.
type host struct {
	provider *v1alpha1.ProxyProvider
	// backend shows the instances of the installation that made this one, which need not be the one here.
	backend *backend
	here    origin.Installation
}

func (r *proxyReconciler) hostOf(ctx context.Context, p *v1alpha1.Proxy, pp *v1alpha1.ProxyProvider) (h host, err error) {
	h.provider = pp
	if h.here, err = r.backends.identity.Get(ctx); err == nil {
		h.backend, err = r.backends.open(ctx, pp, installationOf(p, h.here))
	}
	return h, err
}

// validateStored applies the admission rules, except that a change to the provider does not fail
// a Proxy which was accepted before it.
func validateStored(p *v1alpha1.Proxy, providers []v1alpha1.ProxyProvider) field.ErrorList {
	providers = slices.Clone(providers)
	for i := range providers {
		if pp := &providers[i]; pp.Name == p.Spec.Provider && p.Status.Attempt > 0 {
			pp.DeletionTimestamp = nil
			if p.Status.SpecHash == specHash(&p.Spec) {
				pp.Spec = v1alpha1.ProxyProviderSpec{}
			}
		}
	}
	return rules.Validate(p, providers)
}

// providerIsProtected reports whether the provider is sure to outlast a Proxy that exists now: it has
// its finalizer, and its deletion, which looks for Proxies, has not begun. The cache cannot say.
func (r *proxyReconciler) providerIsProtected(ctx context.Context, name string) (bool, error) {
	var pp v1alpha1.ProxyProvider
	if err := r.live.Get(ctx, client.ObjectKey{Name: name}, &pp); client.IgnoreNotFound(err) != nil {
		return false, fmt.Errorf("reading ProxyProvider %q: %w", name, err)
	}
	return pp.DeletionTimestamp == nil && controllerutil.ContainsFinalizer(&pp, v1alpha1.ProxyProviderFinalizer), nil
}

// providerFailure reports that the provider could not be used. An error is returned only if
// nothing else reports it, and trying again soon may help.
func (r *proxyReconciler) providerFailure(p *v1alpha1.Proxy, err error) (outcome, error) {
	o := withoutInstance(p, failureReason(err), fmt.Sprintf("ProxyProvider %q: %v", p.Spec.Provider, err))
	if o.reason == v1alpha1.ReasonProviderError {
		return o, err
	}
	return o.after(r.options.PollInterval), nil
}

func failureReason(err error) string {
	switch _, isUnavailable := errors.AsType[*unavailableError](err); {
	case isUnavailable || errors.Is(err, provider.ErrCredentials):
		return v1alpha1.ReasonProviderUnavailable
	case errors.Is(err, provider.ErrThrottled):
		return v1alpha1.ReasonRateLimited
	}
	return v1alpha1.ReasonProviderError
}

// withoutInstance is the outcome of a pass that failed before it saw the instance. One that was
// created may well still run, so its Proxy keeps its phase and address.
func withoutInstance(p *v1alpha1.Proxy, reason, message string) outcome {
	o := outcome{phase: v1alpha1.ProxyPending, reason: reason, message: message}
	switch {
	case p.DeletionTimestamp != nil:
		o.phase = v1alpha1.ProxyDeleting
	case p.Status.ProviderID != "":
		o.phase, o.unknown = cmp.Or(p.Status.Phase, o.phase), true
	}
	return o
}

// removeInstance takes a step in deleting the current instance. It returns the time until the next
// is due, which is zero once the instance is gone for certain. It leaves the status as it is.
func (r *proxyReconciler) removeInstance(ctx context.Context, p *v1alpha1.Proxy, h host) (time.Duration, error) {
	// The original of a clone may be using it. If not, it is swept after the take-over.
	if !inCharge(h.here, h.provider, installationOf(p, h.here)) {
		return 0, nil
	}
	b := h.backend
	// A stale Proxy could name an earlier attempt, whose absence proves nothing.
	if err := r.confirmCurrent(ctx, p); err != nil {
		return 0, err
	}
	lag := b.lagLeft(createTime(p))
	gone, err := b.remove(ctx, instanceName(p))
	switch {
	case err != nil:
		return 0, fmt.Errorf("deleting the instance %s: %w", instanceName(p), err)
	case !gone:
		return b.step, nil
	}
	return max(lag, 0), nil
}

// finalize lets a deleted Proxy go once its provider confirms that the instance is gone.
func (r *proxyReconciler) finalize(ctx context.Context, p *v1alpha1.Proxy) (outcome, error) {
	if p.Status.Attempt > 0 {
		host, err := r.hostOfDeleted(ctx, p)
		if err != nil {
			return r.providerFailure(p, err)
		}
		wait, err := r.removeInstance(ctx, p, host)
		if err != nil {
			return r.providerFailure(p, err)
		}
		if wait > 0 {
			p.Status.IP, p.Status.Port = "", 0
			return inPhase(v1alpha1.ProxyDeleting, v1alpha1.ReasonDeleting,
				"waiting for the instance %s to go", instanceName(p)).after(wait), nil
		}
	}
	if err := r.deleteSecrets(ctx, p); err != nil {
		return outcome{}, err
	}
	if err := commit.Finalizer(ctx, r.client, p, controllerutil.RemoveFinalizer, v1alpha1.ProxyFinalizer); err != nil {
		return outcome{}, err
	}
	r.events.Eventf(p, nil, corev1.EventTypeNormal, "Deleted", "Delete", "no instance is left")
	return outcome{}, nil
}

func (r *proxyReconciler) hostOfDeleted(ctx context.Context, p *v1alpha1.Proxy) (host, error) {
	var pp v1alpha1.ProxyProvider
	err := r.client.Get(ctx, client.ObjectKey{Name: p.Spec.Provider}, &pp)
	if apierrors.IsNotFound(err) {
		return host{}, unavailable(v1alpha1.ReasonProviderUnavailable,
			"it no longer exists; create it again, or delete the instance %s yourself and remove the finalizer %s",
			instanceName(p), v1alpha1.ProxyFinalizer)
	}
	if err != nil {
		return host{}, err
	}
	return r.hostOf(ctx, p, &pp)
}
