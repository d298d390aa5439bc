package rules

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/egress/proxy"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// +kubebuilder:rbac:roleName=usher-webhooks,groups=usher.dev,resources=proxyproviders,verbs=list

// proxyProviders have their credentials in Usher's namespace.
func proxyProviders(namespace string) review.Kind {
	validate := func(ctx context.Context, r *review.Review, p *v1alpha1.ProxyProvider) error {
		all, err := listProviders(ctx, r.View)
		if err != nil {
			return err
		}
		enforce(r, p, func(p *v1alpha1.ProxyProvider) field.ErrorList { return proxy.ValidateProvider(p, all) })
		if ref := p.Spec.CredentialsSecretRef; ref != nil {
			return requireSecret(ctx, r, field.NewPath("spec", "credentialsSecretRef", "name"), namespace, ref.Name)
		}
		return nil
	}
	return review.Kind{Resource: kinds.ProxyProviders, Type: v1alpha1.GroupVersion.WithKind("ProxyProvider"), Validate: onNewSpec(validate)}
}

func listProviders(ctx context.Context, cluster client.Reader) ([]v1alpha1.ProxyProvider, error) {
	var list v1alpha1.ProxyProviderList
	if err := cluster.List(ctx, &list); err != nil {
		return nil, fmt.Errorf("listing ProxyProviders: %w", err)
	}
	return list.Items, nil
}
