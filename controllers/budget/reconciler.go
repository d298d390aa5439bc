package budget

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
)

const (
	// expiryInterval is how often a budget with pending charges is looked at for lost writes.
	expiryInterval = time.Second
	// conflictDelay yields to the webhooks, whose callers are waiting.
	conflictDelay = 25 * time.Millisecond
)

type reconciler struct {
	Options
	// client has no cache: a busy ledger changes faster than a cache could follow.
	client client.Client
	view   *view
	// expiries maps a budget's name to its *budget.Expiry, which only one worker uses at a time.
	expiries sync.Map
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	b := &v1alpha1.Budget{}
	if err := r.client.Get(ctx, request.NamespacedName, b); err != nil {
		if apierrors.IsNotFound(err) {
			r.expiries.Delete(request.Name)
			forgetMetrics(request.Name)
		}
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	newest, current, err := r.viewIsCurrent(ctx, b)
	if err != nil {
		return reconcile.Result{}, fmt.Errorf("counting what exists: %w", err)
	} else if !current {
		return reconcile.Result{RequeueAfter: batchPeriod}, nil
	}
	lost, err := r.lostWrites(ctx, b)
	if err != nil {
		return reconcile.Result{}, err
	}

	before := b.Status.DeepCopy()
	final := r.setReady(ctx, b)
	var changed bool
	r.view.with(func(u *budget.Usage) {
		u.Settle(b, lost)
		budget.MarkCounted(b, newest)
		summarize(b)
		changed = !equality.Semantic.DeepEqual(before, &b.Status)
		if changed {
			u.Stamp(b)
		}
	})
	if changed {
		if err := r.client.Status().Update(ctx, b); apierrors.IsConflict(err) {
			return reconcile.Result{RequeueAfter: conflictDelay}, nil
		} else if err != nil {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
	}
	exportMetrics(b)

	switch {
	case !final && !r.SwitchedOff():
		return reconcile.Result{RequeueAfter: batchPeriod}, nil
	case !final, len(b.Status.PendingCharges) > 0:
		return reconcile.Result{RequeueAfter: expiryInterval}, nil
	}
	return reconcile.Result{}, nil
}

// viewIsCurrent reports whether the view is recent enough to count a budget, and returns the version
// of the newest namespace that the count adds. Objects that were stored before the budget selected
// their namespace have no pending charge, so the first count must not miss any of them.
func (r *reconciler) viewIsCurrent(ctx context.Context, b *v1alpha1.Budget) (newest v1alpha1.ResourceVersion, current bool, err error) {
	r.view.start()
	behind := !r.view.hasSynced()
	var joined []string
	r.view.with(func(u *budget.Usage) {
		behind = behind || u.Behind(b)
		joined, newest = u.Uncounted(b)
	})
	var listable, all []string
	for _, kind := range budget.Kinds {
		all = append(all, kind.Resource)
		if !kind.Numerous {
			listable = append(listable, kind.Resource)
		}
	}
	switch {
	case behind:
	case b.Status.ObservedGeneration != b.Generation || len(joined) > 1:
		// A cluster has too many pods to list again, and a request that they consume is listed.
		current, err = r.view.waitToCatchUp(ctx, metav1.NamespaceAll, slices.Insert(listable, 0, budget.Namespaces)...)
	case len(joined) == 1:
		current, err = r.view.waitToCatchUp(ctx, joined[0], all...)
	default:
		current = true
	}
	return newest, current, err
}

// lostWrites finds the pending charges that are too old to land, and that the API server shows did not.
func (r *reconciler) lostWrites(ctx context.Context, b *v1alpha1.Budget) (map[string]bool, error) {
	expiry, _ := r.expiries.LoadOrStore(b.Name, &budget.Expiry{})
	return expiry.(*budget.Expiry).Lost(b.Status.PendingCharges, r.view.clock.Now(), func(pending *v1alpha1.PendingCharge) (over bool, _ error) {
		stored := &metav1.PartialObjectMetadata{}
		stored.SetGroupVersionKind(watched[pending.Resource].GroupVersionKind)
		err := r.client.Get(ctx, client.ObjectKey{Namespace: pending.Namespace, Name: pending.Name}, stored)
		if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
			return true, nil
		} else if err != nil {
			return false, fmt.Errorf("looking for %s %s/%s: %w", pending.Resource, pending.Namespace, pending.Name, err)
		}
		r.view.with(func(u *budget.Usage) { over = u.Over(pending, new(budget.NewHolder(pending.Resource, stored))) })
		return over, nil
	})
}
