package review

import (
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/egress/proxy"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

var (
	modeField     = fieldpath.MustParse("spec.mode")
	providerField = fieldpath.MustParse("spec.provider")
)

func (v *review) providers(ctx context.Context) ([]v1alpha1.ProxyProvider, error) {
	var list v1alpha1.ProxyProviderList
	if err := v.View.List(ctx, &list); err != nil {
		return nil, fmt.Errorf("listing ProxyProviders: %w", err)
	}
	return list.Items, nil
}

func isExternal(object map[string]any) bool {
	return modeField.Get(object) == string(v1alpha1.ProxyModeExternal)
}

// mutateProxy lets a policy choose the provider before the default one is used. The policies
// then run again, as some may depend on the provider.
func (v *review) mutateProxy(ctx context.Context) (map[string]any, error) {
	earlier := v.verdict
	object, err := v.mutateByPolicies(ctx, v.in.Object)
	if err != nil || isExternal(object) || providerField.Get(object) != nil {
		return object, err
	}
	name, _ := providerField.Get(v.in.OldObject).(string)
	if v.in.Operation == admissionv1.Create {
		providers, err := v.providers(ctx)
		if err != nil && !view.IsUnknown(err) {
			return nil, err
		}
		name = proxy.DefaultProvider(providers)
	}
	if name == "" {
		return object, nil // Validation says what is missing.
	}
	if object, err = providerField.Set(object, name); err != nil {
		return nil, err
	}
	v.verdict = earlier
	return v.mutateByPolicies(ctx, object)
}

func (v *review) checkProxy(ctx context.Context) error {
	p, err := decode[v1alpha1.Proxy](v.in.Object)
	if err != nil {
		return err
	}
	if v.NoProxies {
		v.verdict.warn("this installation has proxies switched off, so nothing will provision the Proxy")
	}
	var providers []v1alpha1.ProxyProvider
	var unlisted error
	if !isExternal(v.in.Object) {
		providers, unlisted = v.providers(ctx)
	}
	enforce(v, p, func(p *v1alpha1.Proxy) field.ErrorList {
		return slices.DeleteFunc(proxy.Validate(p, providers), func(err *field.Error) bool {
			return unlisted != nil && err.Field == providerField.String()
		})
	})
	if ref := p.Spec.CredentialsSecretRef; ref != nil && unlisted == nil {
		return v.requireSecret(ctx, field.NewPath("spec", "credentialsSecretRef", "name"), v.in.Namespace, ref.Name)
	}
	return unlisted
}

func (v *review) checkProxyProvider(ctx context.Context) error {
	p, err := decode[v1alpha1.ProxyProvider](v.in.Object)
	if err != nil {
		return err
	}
	all, err := v.providers(ctx)
	if err != nil {
		return err
	}
	enforce(v, p, func(p *v1alpha1.ProxyProvider) field.ErrorList { return proxy.ValidateProvider(p, all) })
	if ref := p.Spec.CredentialsSecretRef; ref != nil {
		return v.requireSecret(ctx, field.NewPath("spec", "credentialsSecretRef", "name"), v.Namespace, ref.Name)
	}
	return nil
}
