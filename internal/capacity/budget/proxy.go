package budget

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// +kubebuilder:rbac:groups=usher.dev,resources=proxies,verbs=get;list;watch
// +kubebuilder:rbac:roleName=usher-webhooks,groups=usher.dev,resources=proxies,verbs=list;watch

// ProxyKind charges each proxy that Usher runs.
var ProxyKind = Kind{
	GroupVersionKind: v1alpha1.GroupVersion.WithKind("Proxy"), Resource: kinds.Proxies.Resource,
	charge: chargedBy(func(_ context.Context, proxy *v1alpha1.Proxy) (Charge, error) {
		if proxy.Spec.Mode == v1alpha1.ProxyModeExternal {
			return Charge{}, nil
		}
		return Charge{Resources: corev1.ResourceList{v1alpha1.ResourceProxies: one}}, nil
	}),
}
