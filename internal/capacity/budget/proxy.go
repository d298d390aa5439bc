package budget

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/pool"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/text/suggest"
)

// +kubebuilder:rbac:groups=usher.dev,resources=proxies,verbs=get;list;watch
// +kubebuilder:rbac:groups=usher.dev,resources=proxyproviders,verbs=list
// +kubebuilder:rbac:roleName=usher-webhooks,groups=usher.dev,resources=proxies,verbs=list;watch

// ProxyKind charges each proxy that Usher runs. A pool holds nothing but through its members.
var ProxyKind = Kind{
	GroupVersionKind: v1alpha1.GroupVersion.WithKind("Proxy"), Resource: kinds.Proxies.Resource,
	charge: chargedBy(func(_ context.Context, proxy *v1alpha1.Proxy) (Charge, error) {
		if proxy.Spec.Mode == v1alpha1.ProxyModeExternal {
			return Charge{}, nil
		}
		return ProxyCharge(proxy.Spec.Provider), nil
	}),
	describe: func(proxy client.Object, h *Holder) {
		if name := pool.ControllerName(proxy); name != "" {
			h.Workload = Reference{pool.Kind.Kind, name}
		}
	},
}

// ProxyCharge is that of one Managed proxy. Its provider is empty while it is yet to be chosen.
func ProxyCharge(provider string) Charge {
	resources := corev1.ResourceList{v1alpha1.ResourceProxies: one}
	if provider != "" {
		resources[corev1.ResourceName(v1alpha1.ResourceProxyProviderPrefix+provider)] = one
	}
	return Charge{Resources: resources}
}

// IsProxies reports whether a resource counts proxies, on one provider or on all.
func IsProxies(name corev1.ResourceName) bool {
	return name == v1alpha1.ResourceProxies || isProvider(name)
}

func isProvider(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), v1alpha1.ResourceProxyProviderPrefix)
}

// LimitsProviders reports whether a budget caps the proxies on any one provider.
func LimitsProviders(b *v1alpha1.Budget) bool { return limitsAny(b, isProvider) }

// UnmatchedProviders reports the limits on ProxyProviders that do not exist. It reads nothing for a budget that has none.
func UnmatchedProviders(ctx context.Context, reader client.Reader, b *v1alpha1.Budget) (errs field.ErrorList, _ error) {
	if !LimitsProviders(b) {
		return nil, nil
	}
	var providers v1alpha1.ProxyProviderList
	if err := reader.List(ctx, &providers); err != nil {
		return nil, fmt.Errorf("listing ProxyProviders: %w", err)
	}
	var names []string
	for i := range providers.Items {
		names = append(names, providers.Items[i].Name)
	}
	for _, limited := range Counted(b) {
		if name, ok := strings.CutPrefix(string(limited), v1alpha1.ResourceProxyProviderPrefix); ok && !slices.Contains(names, name) {
			errs = append(errs, limitError(b, limited, fmt.Sprintf("ProxyProvider %q does not exist, so this caps nothing%s",
				name, cmp.Or(suggest.Hint(name, names), "; kubectl get proxyproviders lists them"))))
		}
	}
	return errs, nil
}
