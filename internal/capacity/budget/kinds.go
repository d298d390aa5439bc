package budget

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/device"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// +kubebuilder:rbac:groups="",resources=namespaces;nodes;podtemplates,verbs=get;list;watch
// +kubebuilder:rbac:groups=resource.k8s.io,resources=deviceclasses,verbs=list;watch
// +kubebuilder:rbac:groups=usher.dev,resources=gpuclasses,verbs=list;watch
// +kubebuilder:rbac:roleName=usher-webhooks,groups="",resources=namespaces;nodes;podtemplates,verbs=list;watch
// +kubebuilder:rbac:roleName=usher-webhooks,groups=resource.k8s.io,resources=deviceclasses,verbs=list;watch
// +kubebuilder:rbac:roleName=usher-webhooks,groups=usher.dev,resources=gpuclasses,verbs=list;watch

// Kinds is every kind that holds anything against budgets. The webhooks, the controller and the
// offline check all take their kinds from here.
var Kinds = []Kind{
	RequestKind,
	ProxyKind,
	WorkKind,
	PodKind,
	ClaimKind,
	ClaimTemplateKind,
}

// The kinds that hold nothing, and that a Usage needs all the same.
var (
	NamespaceKind = Kind{
		GroupVersionKind: corev1.SchemeGroupVersion.WithKind("Namespace"), Resource: Namespaces, ClusterScoped: true, MetadataOnly: true,
		describe: func(object client.Object, h *Holder) { h.labels = object.GetLabels() },
	}
	// A write of a template has a pending charge, which must be seen to land.
	templateKind = Kind{GroupVersionKind: corev1.SchemeGroupVersion.WithKind("PodTemplate"), Resource: Templates, MetadataOnly: true}

	GPUClassKind    = catalogKind(v1alpha1.GroupVersion.WithKind("GPUClass"), gpuClasses, device.SetGPUClass)
	DeviceClassKind = catalogKind(resourcev1.SchemeGroupVersion.WithKind("DeviceClass"), deviceClasses, device.SetDeviceClass)
	NodeKind        = catalogKind(corev1.SchemeGroupVersion.WithKind("Node"), Nodes, device.SetNode)
)

// Watched is every kind in a Usage.
var Watched = slices.Concat([]Kind{NamespaceKind, templateKind, GPUClassKind, DeviceClassKind, NodeKind}, Kinds)

// The resources that the ledger's own logic names.
const (
	Claims         = "resourceclaims"
	ClaimTemplates = "resourceclaimtemplates"
	Namespaces     = "namespaces"
	Nodes          = "nodes"
	Pods           = "pods"
	Requests       = "provisioningrequests"
	Templates      = "podtemplates"
	deviceClasses  = "deviceclasses"
	gpuClasses     = "gpuclasses"
)

// Kind is a kind of object in a Usage.
type Kind struct {
	schema.GroupVersionKind
	// Resource is the kind's plural name, by which a ledger knows it.
	Resource string
	// MetadataOnly means that HolderOf reads nothing else.
	ClusterScoped, MetadataOnly bool

	// charge is nil for a kind that holds nothing. describe, if set, fills in the rest of a holder.
	charge   func(context.Context, client.Object) (Charge, error)
	describe func(client.Object, *Holder)
}

// KindOf returns the watched kind of a resource, or the zero Kind.
func KindOf(resource string) Kind {
	if i := slices.IndexFunc(Watched, func(k Kind) bool { return k.Resource == resource }); i >= 0 {
		return Watched[i]
	}
	return Kind{}
}

// chargedBy adapts a kind's own charge function.
func chargedBy[T client.Object](charge func(context.Context, T) (Charge, error)) func(context.Context, client.Object) (Charge, error) {
	return func(ctx context.Context, object client.Object) (Charge, error) { return charge(ctx, object.(T)) }
}

func catalogKind[T client.Object](kind schema.GroupVersionKind, resource string, edit func(T) device.Edit) Kind {
	return Kind{GroupVersionKind: kind, Resource: resource, ClusterScoped: true, describe: func(object client.Object, h *Holder) { h.edit = edit(object.(T)) }}
}

// GroupResource is the kind's resource.
func (k Kind) GroupResource() schema.GroupResource {
	return schema.GroupResource{Group: k.Group, Resource: k.Resource}
}

// HolderOf returns an object of the kind with its charge.
func (k Kind) HolderOf(ctx context.Context, object client.Object) (h Holder, err error) {
	h = NewHolder(k.Resource, object)
	if k.describe != nil {
		k.describe(object, &h)
	}
	if k.charge != nil {
		h.Charge, err = k.charge(ctx, object)
	}
	return h, err
}

// New returns an empty object of the kind.
func (k Kind) New() client.Object { return k.new("").(client.Object) }

// NewList returns an empty list of the kind.
func (k Kind) NewList() client.ObjectList { return k.new("List").(client.ObjectList) }

func (k Kind) new(suffix string) runtime.Object {
	object, err := kinds.Scheme().New(k.GroupVersion().WithKind(k.Kind + suffix))
	utilruntime.Must(err)
	return object
}
