package rules

import (
	"context"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/egress/proxy"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

var (
	modeField     = fieldpath.MustParse("spec.mode")
	providerField = fieldpath.MustParse("spec.provider")
)

var proxies = review.Kind{
	Resource: kinds.Proxies,
	Type:     budget.ProxyKind.GroupVersionKind,
	Reads:    []schema.GroupResource{kinds.ProxyProviders},
	Default:  defaultProvider,
	Validate: onNewSpec(validateProxy),
	Demand: func(_ context.Context, _ *review.Review, object map[string]any) (pod.Demand, error) {
		if isExternal(object) {
			return pod.Demand{}, nil
		}
		return pod.Demand{Resources: corev1.ResourceList{v1alpha1.ResourceProxies: resource.MustParse("1")}}, nil
	},
}

var proxiesOff = switchedOff(kinds.Proxies, "this installation has proxies switched off, so nothing will provision the Proxy")

func isExternal(object map[string]any) bool {
	return modeField.Get(object) == string(v1alpha1.ProxyModeExternal)
}

// defaultProvider lets a policy choose the provider before the default one is used. The policies
// then run again, as some may depend on the provider.
func defaultProvider(ctx context.Context, r *review.Review, object map[string]any, next review.Step) (map[string]any, error) {
	earlier := r.Verdict
	object, err := next(ctx, object)
	if err != nil || isExternal(object) || providerField.Get(object) != nil {
		return object, err
	}
	name, _ := providerField.Get(r.OldObject).(string)
	if r.Operation == admissionv1.Create {
		providers, err := listProviders(ctx, r.View)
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
	r.Verdict = earlier
	return next(ctx, object)
}

func validateProxy(ctx context.Context, r *review.Review, p *v1alpha1.Proxy) (err error) {
	var providers []v1alpha1.ProxyProvider
	if !isExternal(r.Object) {
		providers, err = listProviders(ctx, r.View)
	}
	complete := err == nil
	if name := p.Spec.Provider; complete && name != "" && !isExternal(r.Object) && wasStoredBefore(r, v1alpha1.ProxyFinalizer) &&
		!slices.ContainsFunc(providers, func(pp v1alpha1.ProxyProvider) bool { return pp.Name == name }) {
		r.Warn("%s: ProxyProvider %.40q does not exist yet; the restored Proxy waits for it", providerField, name)
		complete = false
	}
	enforceProxy(r, p, providers, complete)
	if ref := p.Spec.CredentialsSecretRef; ref != nil && err == nil {
		return requireSecret(ctx, r, field.NewPath("spec", "credentialsSecretRef", "name"), r.Namespace, ref.Name)
	}
	return err
}

// enforceProxy objects to spec.provider only if providers are known to be all that there are.
func enforceProxy(r *review.Review, p *v1alpha1.Proxy, providers []v1alpha1.ProxyProvider, complete bool) {
	enforce(r, p, func(p *v1alpha1.Proxy) field.ErrorList {
		return slices.DeleteFunc(proxy.Validate(p, providers), func(err *field.Error) bool { return !complete && err.Field == providerField.String() })
	})
}
