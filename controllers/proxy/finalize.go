package proxy

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/commit"
)

// finalize lets a deleted Proxy go once its provider confirms that the instance is gone.
func (r *proxyReconciler) finalize(ctx context.Context, p *v1alpha1.Proxy) (outcome, error) {
	if p.Status.Attempt > 0 {
		backend, err := r.backendOf(ctx, p)
		if err != nil {
			return r.providerFailure(p, err)
		}
		wait, err := r.removeInstance(ctx, p, backend)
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

func (r *proxyReconciler) backendOf(ctx context.Context, p *v1alpha1.Proxy) (*backend, error) {
	var pp v1alpha1.ProxyProvider
	err := r.client.Get(ctx, client.ObjectKey{Name: p.Spec.Provider}, &pp)
	if apierrors.IsNotFound(err) {
		return nil, unavailable(v1alpha1.ReasonProviderUnavailable,
			"it no longer exists; create it again, or delete the instance %s yourself and remove the finalizer %s",
			instanceName(p), v1alpha1.ProxyFinalizer)
	}
	if err != nil {
		return nil, err
	}
	return r.backends.open(ctx, &pp)
}
