package budget

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
)

const (
	// expiryInterval is how often a budget with pending charges is looked at for lost writes.
	expiryInterval = time.Second
	// providerInterval is the time between looks at the ProxyProviders that a budget names, which are not watched.
	providerInterval = 30 * time.Second
	// conflictDelay yields to the webhooks, whose callers are waiting.
	conflictDelay = 25 * time.Millisecond
	// maxLag is how long the view may lag behind a ledger before the ledger is doubted.
	maxLag = 3 * time.Second
)

type reconciler struct {
	Options
	// client has no cache: a busy ledger changes faster than a cache could follow.
	client client.Client
	// maxDeferral is how long it leaves a busy ledger to the webhooks.
	maxDeferral time.Duration
	// states maps a budget's name to its *state, which only one worker uses at a time.
	states sync.Map
}

// state is what the controller remembers of a budget.
type state struct {
	generation
	expiry budget.Expiry
	// version is the one that it last read or wrote, and settled when it last wrote or had nothing to.
	version string
	settled time.Time
	// behindSince is when the view was first found to lag behind the ledger, and zero while it does not.
	behindSince time.Time
	// voidVersions are the ledger's versions that belong to no write of this cluster.
	voidVersions map[string]v1alpha1.ResourceVersion
}

// generation is what has been found out about one. It outlives an update that met a conflict: to find
// it out again would take so long that, on a busy ledger, the next would meet one too.
type generation struct {
	uid       types.UID
	number    int64
	firstSeen time.Time
	// counted means that the view has caught up for it, and namespaces is for those up to which version.
	counted    bool
	namespaces v1alpha1.ResourceVersion
	// enforced is the message of a Ready condition that is true, and yet to be written.
	enforced string
}

func (r *reconciler) stateOf(b *v1alpha1.Budget) *state {
	stored, _ := r.states.LoadOrStore(b.Name, &state{})
	s := stored.(*state)
	if s.firstSeen.IsZero() || s.uid != b.UID || s.number != b.Generation {
		s.generation = generation{uid: b.UID, number: b.Generation, firstSeen: r.Usage.Clock.Now()}
	}
	return s
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	b := &v1alpha1.Budget{}
	if err := r.client.Get(ctx, request.NamespacedName, b); err != nil {
		if apierrors.IsNotFound(err) {
			r.states.Delete(request.Name)
			forgetMetrics(request.Name)
		}
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	before, s := b.Status.DeepCopy(), r.stateOf(b)
	if current, err := r.viewIsCurrent(ctx, b, s); err != nil {
		return reconcile.Result{}, fmt.Errorf("counting what exists: %w", err)
	} else if !current {
		return reconcile.Result{RequeueAfter: batchPeriod}, nil
	}
	lost, err := r.lostWrites(ctx, b, s)
	if err != nil {
		return reconcile.Result{}, err
	}
	final, err := r.setReady(ctx, b, s)
	if err != nil {
		return reconcile.Result{}, fmt.Errorf("counting what exists: %w", err)
	}

	if final && r.leavesToWebhooks(b, s) {
		return reconcile.Result{RequeueAfter: batchPeriod}, nil
	}

	providers, err := budget.UnmatchedProviders(ctx, r.client, b)
	if err != nil {
		return reconcile.Result{}, err
	}
	if r.settle(b, before, s.namespaces, lost, providers) {
		if err := r.client.Status().Update(ctx, b); apierrors.IsConflict(err) {
			return reconcile.Result{RequeueAfter: conflictDelay}, nil
		} else if err != nil {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
	}
	s.version, s.settled, s.enforced, s.voidVersions = b.ResourceVersion, time.Now(), "", nil
	exportMetrics(b, r.Usage)

	return reconcile.Result{RequeueAfter: r.nextPass(b, final)}, nil
}

// settle brings a budget's status up to the view, and reports whether that differs from the stored one.
func (r *reconciler) settle(
	b *v1alpha1.Budget, stored *v1alpha1.BudgetStatus, namespaces v1alpha1.ResourceVersion, lost map[string]bool, unmatchedProviders field.ErrorList,
) (changed bool) {
	r.MarkWidened(b, &b.Status.Conditions)
	r.Usage.With(func(u *budget.Usage) {
		u.Settle(b, lost)
		budget.MarkCounted(b, namespaces)
		budget.SummarizeHours(b, time.Now())
		setMatching(b, u, unmatchedProviders)
		if changed = !equality.Semantic.DeepEqual(stored, &b.Status); changed {
			u.Stamp(b)
		}
	})
	return changed
}

// nextPass is the time until a budget must be looked at again, or zero if an event will say so.
func (r *reconciler) nextPass(b *v1alpha1.Budget, readyIsFinal bool) time.Duration {
	switch {
	case !readyIsFinal && !r.SwitchedOff():
		return batchPeriod
	case !readyIsFinal, len(b.Status.PendingCharges) > 0:
		return expiryInterval
	case budget.LimitsProviders(b):
		return providerInterval
	}
	return 0
}

// leavesToWebhooks reports whether the webhooks are busy with a ledger, and settle it themselves. A
// write now would only cost them a conflict.
func (r *reconciler) leavesToWebhooks(b *v1alpha1.Budget, s *state) bool {
	busy := b.ResourceVersion != s.version && len(b.Status.PendingCharges) > 0
	s.version = b.ResourceVersion
	return busy && time.Since(s.settled) < r.maxDeferral && isCounted(b, s.namespaces) && s.enforced == ""
}

func isCounted(b *v1alpha1.Budget, namespaces v1alpha1.ResourceVersion) bool {
	counted := b.Status.CountedVersions[budget.Namespaces]
	return b.Status.ObservedGeneration == b.Generation && budget.Newest(counted, namespaces) == counted
}

// lostWrites finds the pending charges that are too old to land, and that the API server shows did not.
func (r *reconciler) lostWrites(ctx context.Context, b *v1alpha1.Budget, s *state) (map[string]bool, error) {
	return s.expiry.Lost(b.Status.PendingCharges, r.Usage.Clock.Now(), func(pending *v1alpha1.PendingCharge) (over bool, _ error) {
		stored := &metav1.PartialObjectMetadata{}
		stored.SetGroupVersionKind(budget.KindOf(pending.Resource).GroupVersionKind)
		err := r.client.Get(ctx, client.ObjectKey{Namespace: pending.Namespace, Name: pending.Name}, stored)
		if budget.IsUnserved(err) {
			return true, nil
		} else if err != nil {
			return false, fmt.Errorf("looking for %s %s/%s: %w", pending.Resource, pending.Namespace, pending.Name, err)
		}
		r.Usage.With(func(u *budget.Usage) { over = u.MayExpire(pending, new(budget.NewHolder(pending.Resource, stored))) })
		return over, nil
	})
}
