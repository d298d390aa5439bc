package proxy

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/origin"
)

// awaitedOn lists the installations that a provider or its Proxies were restored from, and that have not been taken over.
func awaitedOn(ctx context.Context, reader client.Reader, pp *v1alpha1.ProxyProvider, here origin.Installation) ([]origin.Installation, error) {
	var proxies v1alpha1.ProxyList
	if err := reader.List(ctx, &proxies, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("listing Proxies: %w", err)
	}
	var named []origin.Installation
	for i := range proxies.Items {
		if p := &proxies.Items[i]; p.Spec.Provider == pp.Name {
			named = append(named, originOf(p).Installation)
		}
	}
	return here.Awaited(pp, named), nil
}

// recordOrigin notes on a provider that works which installation uses it, and carries out a take-over. That of
// pods needs nobody's word, since they are in this cluster.
func (r *providerReconciler) recordOrigin(ctx context.Context, pp *v1alpha1.ProxyProvider, here origin.Installation, ready finding) error {
	requested, reader := origin.TakeOverRequested(pp), client.Reader(r.client)
	if requested {
		reader = r.live // The cache may not have the whole restore yet.
	}
	awaited, err := awaitedOn(ctx, reader, pp, here)
	switch {
	case err != nil:
		return err
	case requested || len(awaited) > 0 && pp.Spec.Type == v1alpha1.ProviderKubernetes:
		if err := here.TakeOver(ctx, r.client, pp, awaited); err != nil || !requested || ready.reason != v1alpha1.ReasonAvailable {
			return err
		}
		// What this leaves goes with the regular sweeps.
		_, err = r.sweepNow(ctx, pp)
	case ready.reason == v1alpha1.ReasonAvailable && origin.Of(pp).Installation == "":
		err = origin.Store(ctx, r.client, pp, origin.Record{Name: pp.Name, Installation: here})
	}
	return err
}
