package rules

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/multicluster/work"
)

// memberKinds are the rules for a Work's manifests: those that need nothing from the member.
func memberKinds(caps reserve.Caps) []review.Kind {
	return []review.Kind{
		{Resource: kinds.ProvisioningRequests, Validate: requireTemplates(func(r *review.Review, at fieldpath.Path, name string) {
			r.Deny(at, "PodTemplate %q is not among the manifests; add it, in the request's namespace, so that its demand can be judged", name)
		})},
		provisioningClasses(caps),
		{Resource: kinds.Proxies, Validate: onNewSpec(func(ctx context.Context, r *review.Review, p *v1alpha1.Proxy) error {
			if providers, err := listProviders(ctx, r.View.(memberView).references); err == nil {
				enforceProxy(r, p, providers, false)
			}
			return nil
		})},
	}
}

// memberView finds what shapes a pod among the manifests. The rest is the hub's: its namespaces,
// exceptions, parameters and authorizer are part of its policy.
type memberView struct {
	view.View
	references work.References
}

func (m memberView) Get(ctx context.Context, key client.ObjectKey, into client.Object, opts ...client.GetOption) error {
	switch into.(type) {
	case *corev1.PodTemplate, *nodev1.RuntimeClass:
		return m.references.Get(ctx, key, into)
	}
	return m.View.Get(ctx, key, into, opts...)
}

func (m memberView) List(ctx context.Context, into client.ObjectList, opts ...client.ListOption) error {
	if _, ok := into.(*corev1.LimitRangeList); ok {
		return m.references.List(ctx, into, opts...)
	}
	return m.View.List(ctx, into, opts...)
}

// IsEquivalentVersion always holds: nothing converts a manifest, and another version must be no way round a policy.
func (memberView) IsEquivalentVersion(schema.GroupVersionResource, string) (bool, error) {
	return true, nil
}

// memberServer stands in for a member's API server. It takes no CRD from a Work, whose author could
// give a kind another resource name, and so take it out of a policy's sight.
var memberServer = apiserver.New(apiserver.Options{})

// PrepareForWorks loads the schemas that the first Work would otherwise wait for.
var PrepareForWorks = sync.OnceFunc(func() {
	for _, gvk := range []schema.GroupVersionKind{
		v1alpha1.GroupVersion.WithKind("Proxy"), {Group: kinds.ProvisioningRequests.Group, Version: "v1", Kind: "ProvisioningRequest"},
	} {
		_, _ = memberServer.Kind(gvk) // A Work that needs the kind gets any error.
	}
})

// hubMappings has nil for a kind that the hub does not serve. Each time that the mapper is asked for
// such a kind it reads the hub's discovery again, which is too slow to do for every manifest.
type hubMappings map[schema.GroupKind]*meta.RESTMapping

// memberKind takes the resource and scope of a custom kind from the hub, if that serves it too.
func memberKind(r *review.Review, gvk schema.GroupVersionKind, mappings hubMappings) (apiserver.Kind, error) {
	kind, err := memberServer.Kind(gvk)
	if err != nil || kind.Known {
		return kind, err
	}
	mapping, asked := mappings[gvk.GroupKind()]
	if !asked {
		mapping, _ = r.View.RESTMapper().RESTMapping(gvk.GroupKind())
		mappings[gvk.GroupKind()] = mapping
	}
	if mapping != nil {
		kind.Resource.Resource, kind.Namespaced = mapping.Resource.Resource, mapping.Scope.Name() == meta.RESTScopeNameNamespace
	}
	return kind, nil
}
