package proxypool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/pool"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/kube/origin"
)

// finalize lets a deleted pool go once its gateway, its members and its Secrets are gone.
func (p *pass) finalize(ctx context.Context) error {
	// A later pool of the same name has the same gateway.
	if err := p.confirmCurrent(ctx); err != nil {
		return err
	}
	if err := p.deleteSecret(ctx, p.pool.Namespace, pool.SecretName(p.pool)); err != nil {
		return err
	}
	var failure error
	if err := p.Gateways.Delete(ctx, p.key()); err != nil {
		failure = fmt.Errorf("deleting the gateway: %w", err)
	}
	if err := p.readMembers(ctx, p.live); err != nil {
		return err
	}
	// Under kubectl delete --cascade=orphan, the garbage collector is about to release the members.
	orphans := slices.Contains(p.pool.Finalizers, metav1.FinalizerOrphanDependents)
	for _, m := range p.members {
		if m.DeletionTimestamp == nil && !orphans {
			if err := p.deleteMember(ctx, m); errors.Is(err, commit.ErrStale) {
				return err
			} else if err != nil {
				failure = cmp.Or(failure, err)
			}
		}
	}
	p.pool.Status = v1alpha1.ProxyPoolStatus{Conditions: p.pool.Status.Conditions}
	switch {
	case failure != nil:
		p.wakeAt(p.now.Add(p.retries.When(p.key())))
		return stopFor(v1alpha1.ReasonDeleting, "%v", failure)
	case len(p.members) > 0:
		return stopFor(v1alpha1.ReasonDeleting, "waiting for %s to go, such as %s", countMembers(len(p.members)), p.members[0].Name)
	}
	for _, uid := range append(origin.Of(p.pool).UIDs, p.pool.UID) {
		if err := p.deleteSecret(ctx, p.Namespace, loginSecretName(uid)); err != nil {
			return err
		}
	}
	if err := commit.Finalizer(ctx, p.client, p.pool, controllerutil.RemoveFinalizer, v1alpha1.ProxyPoolFinalizer); err != nil {
		return err
	}
	return commit.ErrStale // There is no status left to write.
}

// sweep deletes the gateways whose pools are gone, as they are when someone removes a finalizer by hand. A
// pool exists before its gateway does, so each gateway that is listed has its pool found.
func (r *reconciler) sweep(ctx context.Context) error {
	pools, err := r.Gateways.List(ctx)
	if err != nil {
		return fmt.Errorf("listing gateways: %w", err)
	}
	var errs []error
	for _, key := range pools {
		if err = r.live.Get(ctx, key, &v1alpha1.ProxyPool{}); apierrors.IsNotFound(err) {
			err = r.Gateways.Delete(ctx, key)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("the gateway of %s: %w", key, err))
		}
	}
	return errors.Join(errs...)
}
