package proxypool

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/pool"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/kube/metacache"
)

const (
	passTimeout = 2 * time.Minute
	// soon is the time until the next look at what no watch reports.
	soon = time.Second
)

type reconciler struct {
	Options
	// client reads from the cache, so it must never be asked for a Secret.
	client  client.Client
	live    client.Reader
	secrets *metacache.SecretReader
	events  events.EventRecorder
	// noProxy gives what every NO_PROXY has.
	noProxy func(context.Context) ([]string, error)
	// retries spaces out the creates of a pool whose Managed members are refused.
	retries workqueue.TypedRateLimiter[client.ObjectKey]
	// refusals maps a refusalKey to why an External member was refused, for one poll.
	refusals *cache.Expiring
}

// pass is one look at a pool, and what that has found so far.
type pass struct {
	*reconciler
	pool *v1alpha1.ProxyPool
	now  time.Time
	// next is when the next pass is due, unless an event starts one sooner.
	next time.Time

	login   login
	list    vendorList
	members []member
	plan    plan
	// retiring has the names of the members that are to leave.
	retiring map[string]bool
	// refusal is why a Managed member could not be created.
	refusal *refusal
	// refusedLines maps a line of the list to who refused its member.
	refusedLines map[int]string
	// fault is the first other write for a member that failed.
	fault finding
	// unusable is why the pool's URL cannot be used, whatever its members do.
	unusable finding
}

// Reconcile takes a pool one step further, and then writes its status, once.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	p := &pass{reconciler: r, pool: &v1alpha1.ProxyPool{}, now: r.clock.Now()}
	p.next = p.now.Add(r.PollInterval)
	if err := r.client.Get(ctx, request.NamespacedName, p.pool); err != nil {
		if apierrors.IsNotFound(err) {
			r.retries.Forget(request.NamespacedName)
		}
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	stored := p.pool.Status.DeepCopy()
	var err error
	switch {
	case p.pool.DeletionTimestamp == nil:
		err = p.advance(ctx)
	case controllerutil.ContainsFinalizer(p.pool, v1alpha1.ProxyPoolFinalizer):
		err = p.finalize(ctx)
	default:
		return reconcile.Result{}, nil
	}
	if stop, ok := errors.AsType[*stopError](err); ok {
		p.setConditions(stop.finding, stop.finding)
		err = nil
	}
	if !errors.Is(err, commit.ErrStale) {
		err = errors.Join(err, p.report(ctx, stored))
	}
	switch {
	case errors.Is(err, commit.ErrStale):
		// Not every such change has a watch.
		return reconcile.Result{RequeueAfter: soon}, nil
	case err != nil:
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: max(p.next.Sub(r.clock.Now()), time.Millisecond)}, nil
}

func (p *pass) advance(ctx context.Context) error {
	if err := p.checkSpec(ctx); err != nil {
		return err
	}
	if err := commit.Finalizer(ctx, p.client, p.pool, controllerutil.AddFinalizer, v1alpha1.ProxyPoolFinalizer); err != nil {
		return err
	}
	for _, step := range []func(context.Context) error{p.ensureLogin, p.readList, p.addMembers, p.recordOrigin} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	err := p.serve(ctx)
	p.summarize()
	return err
}

// checkSpec stops at a spec that was stored while the webhook was off. What already runs is left as it is.
func (p *pass) checkSpec(ctx context.Context) error {
	if errs := pool.Validate(p.pool); len(errs) > 0 {
		return stopFor(v1alpha1.ReasonInvalidSpec, "%s", describe(errs))
	}
	if p.pool.Status.Address != "" {
		return nil
	}
	var pools v1alpha1.ProxyPoolList
	if err := p.client.List(ctx, &pools, client.InNamespace(p.pool.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return fmt.Errorf("listing ProxyPools: %w", err)
	}
	ahead := 0
	for i := range pools.Items {
		other := &pools.Items[i]
		if order := other.CreationTimestamp.Compare(p.pool.CreationTimestamp.Time); other.Status.Address != "" || order < 0 || order == 0 && other.Name < p.pool.Name {
			ahead++
		}
	}
	if ahead >= pool.MaxInNamespace {
		return stopFor(v1alpha1.ReasonQuotaExceeded, "%v", pool.ErrTooMany)
	}
	return nil
}

func (p *pass) key() client.ObjectKey { return client.ObjectKeyFromObject(p.pool) }

// wakeAt asks for a pass no later than a time, unless that is zero.
func (p *pass) wakeAt(at time.Time) { p.next = earliest(p.next, at) }

// confirmCurrent guards every act that a conflict on the status write could not undo.
func (p *pass) confirmCurrent(ctx context.Context) error {
	return commit.Confirm(ctx, p.live, p.pool, &v1alpha1.ProxyPool{})
}
