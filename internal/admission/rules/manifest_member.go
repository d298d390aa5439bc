package rules

import (
	"context"
	"errors"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/multicluster/work"
)

// memberKinds are the rules for a Work's manifests: those that need nothing from the member.
func memberKinds(caps reserve.Caps, gpuClasses bool) (list []review.Kind) {
	if gpuClasses {
		list = append(list, gpuClassPods, gpuClassWorkloads)
	}
	return append(list, []review.Kind{
		{Resource: kinds.ProvisioningRequests, Validate: requireTemplates(func(r *review.Review, at fieldpath.Path, name string) {
			r.Deny(at, "PodTemplate %q is not among the manifests, or cannot be read; add it, in the request's namespace, so that its demand can be judged", name)
		})},
		provisioningClasses(caps),
		{Resource: kinds.Proxies, Validate: onNewSpec(func(ctx context.Context, r *review.Review, p *v1alpha1.Proxy) error {
			if providers, err := listProviders(ctx, r.View.(memberView).references); err == nil {
				enforceProxy(r, p, providers, false)
			}
			return nil
		})},
		{Resource: kinds.ProxyPools, Validate: validatePool},
	}...)
}

// memberView finds what shapes a pod among the manifests. The rest is the hub's: its namespaces,
// exceptions, parameters and authorizer are part of its policy.
type memberView struct {
	// View is nil where only the manifests count.
	view.View
	references work.References
}

// Get takes a ServiceAccount or a RuntimeClass that is not among the manifests to add nothing to a pod.
func (m memberView) Get(ctx context.Context, key client.ObjectKey, into client.Object, opts ...client.GetOption) error {
	switch into.(type) {
	case *corev1.PodTemplate, *resourcev1.ResourceClaim, *resourcev1.ResourceClaimTemplate:
		return m.references.Get(ctx, key, into)
	case *resourcev1.DeviceClass:
		return m.getDeviceClass(ctx, key, into)
	case *corev1.ServiceAccount, *nodev1.RuntimeClass:
		into.SetName(key.Name)
		return client.IgnoreNotFound(m.references.Get(ctx, key, into))
	case *schedulingv1.PriorityClass:
		if m.references.Get(ctx, key, into) != nil {
			return fmt.Errorf("%q is not among the manifests, and the hub cannot see the member's; add it, or name none", key.Name)
		}
		return nil
	}
	if into.GetObjectKind().GroupVersionKind().Group == kinds.TrainerGroup {
		if m.references.Get(ctx, key, into) != nil {
			return errors.New("it is not among the manifests, and the hub cannot see the member's; add it")
		}
		return nil
	}
	return m.View.Get(ctx, key, into, opts...)
}

// getDeviceClass prefers the hub's, by whose names its budgets and GPU classes go. A manifest must not rename those devices.
func (m memberView) getDeviceClass(ctx context.Context, key client.ObjectKey, into client.Object) error {
	if m.View == nil {
		return m.references.Get(ctx, key, into)
	}
	err := m.View.Get(ctx, key, into)
	if apierrors.IsNotFound(err) && m.references.Get(ctx, key, into) == nil {
		return nil
	}
	return err
}

func (m memberView) List(ctx context.Context, into client.ObjectList, opts ...client.ListOption) error {
	switch into.(type) {
	case *corev1.LimitRangeList, *schedulingv1.PriorityClassList:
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
	// A Work that needs the kind gets any error.
	_, _ = memberServer.Kind(budget.ProxyKind.GroupVersionKind)
	_, _ = memberServer.Kind(budget.RequestKind.GroupVersionKind)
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
