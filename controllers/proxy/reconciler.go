package proxy

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/proxy/environment"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/kube/metacache"
)

// passTimeout keeps a provider that hangs from holding a worker for ever.
const passTimeout = 2 * time.Minute

type proxyReconciler struct {
	cluster
	options     Options
	backends    *backends
	probeRanges []netip.Prefix
	checks      *checks
	noProxy     *environment.Defaults
	// healing makes counting the replacements in progress and starting one a single step.
	healing sync.Mutex
}

func newProxyReconciler(c cluster, o Options, b *backends, probeRanges []netip.Prefix) *proxyReconciler {
	return &proxyReconciler{
		cluster: c, options: o, backends: b, probeRanges: probeRanges,
		checks: newChecks(o.PollInterval), noProxy: environment.NewDefaults(c.live, o.NoProxy),
	}
}

// Reconcile takes one step and then writes the status, once. A step that must be on record before
// the next one, such as a new attempt, therefore ends the pass; the write starts another.
func (r *proxyReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	p := &v1alpha1.Proxy{}
	if err := r.client.Get(ctx, request.NamespacedName, p); err != nil {
		if apierrors.IsNotFound(err) {
			proxyMetrics.forget(request.NamespacedName)
			r.checks.forget(request.NamespacedName)
		}
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	proxyMetrics.record(p)
	stored := p.Status.DeepCopy()
	result, err := r.step(ctx, p)
	if result.phase != "" && !errors.Is(err, commit.ErrStale) {
		err = errors.Join(err, commit.IgnoreStale(r.report(ctx, p, stored, result)))
	}
	if err != nil {
		return reconcile.Result{}, commit.IgnoreStale(err)
	}
	return reconcile.Result{RequeueAfter: result.retryAfter}, nil
}

func (r *proxyReconciler) step(ctx context.Context, p *v1alpha1.Proxy) (outcome, error) {
	switch {
	case p.DeletionTimestamp != nil && controllerutil.ContainsFinalizer(p, v1alpha1.ProxyFinalizer):
		return r.finalize(ctx, p)
	case p.DeletionTimestamp != nil:
		return outcome{}, nil
	case p.Spec.Mode == v1alpha1.ProxyModeExternal:
		return r.external(ctx, p)
	}
	return r.managed(ctx, p)
}

// confirmCurrent guards every act that a conflict on the status write could not undo. A stale
// Proxy could otherwise bring back an instance that was replaced, or delete a good one.
func (r *proxyReconciler) confirmCurrent(ctx context.Context, p *v1alpha1.Proxy) error {
	return commit.Confirm(ctx, r.live, p, &v1alpha1.Proxy{})
}

// cluster is the reconcilers' access to the API server.
type cluster struct {
	// client reads from the cache, so it must never be asked for a Secret.
	client  client.Client
	live    client.Reader
	secrets *metacache.SecretReader
	events  events.EventRecorder
}
