package budget

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// Kinds is every kind that holds anything against budgets. The webhooks, the controller and the
// offline check all take their kinds from here.
var Kinds = []Kind{
	RequestKind,
	ProxyKind,
	WorkKind,
	PodKind,
}

// The resources that the ledger's own logic names.
const (
	Namespaces = "namespaces"
	Pods       = "pods"
	Requests   = "provisioningrequests"
	Templates  = "podtemplates"
)

// Charge is what an object holds against budgets.
type Charge struct {
	// Resources is nil for an object that does not count.
	Resources corev1.ResourceList
	// Request and RequestUID name the request that counts in the object's place, if any.
	Request    string
	RequestUID types.UID
}

// Kind is a kind of object that has a Charge.
type Kind struct {
	schema.GroupVersionKind
	// Resource is the kind's plural name, by which a ledger knows it.
	Resource string
	// Numerous means that a cluster has too many objects of the kind to list them more than once.
	Numerous bool

	charge func(context.Context, client.Object) (Charge, error)
}

// chargedBy adapts a kind's own charge function.
func chargedBy[T client.Object](charge func(context.Context, T) (Charge, error)) func(context.Context, client.Object) (Charge, error) {
	return func(ctx context.Context, object client.Object) (Charge, error) { return charge(ctx, object.(T)) }
}

// GroupResource is the kind's resource.
func (k Kind) GroupResource() schema.GroupResource {
	return schema.GroupResource{Group: k.Group, Resource: k.Resource}
}

// HolderOf returns an object of the kind with its charge.
func (k Kind) HolderOf(ctx context.Context, object client.Object) (h Holder, err error) {
	h = NewHolder(k.Resource, object)
	h.Charge, err = k.charge(ctx, object)
	return h, err
}

// New returns an empty object of the kind.
func (k Kind) New() client.Object { return k.new("").(client.Object) }

func (k Kind) new(suffix string) runtime.Object {
	object, err := kinds.Scheme().New(k.GroupVersion().WithKind(k.Kind + suffix))
	utilruntime.Must(err)
	return object
}

// Key names an object.
type Key struct{ Resource, Namespace, Name string }

func keyOf(p *v1alpha1.PendingCharge) Key { return Key{p.Resource, p.Namespace, p.Name} }

// Holder is a stored object and its charge.
type Holder struct {
	Key
	Charge
	UID     types.UID
	Version v1alpha1.ResourceVersion
	Created time.Time
}

// NewHolder returns the holder of an object that holds nothing.
func NewHolder(resource string, object metav1.Object) Holder {
	return Holder{
		Key: Key{resource, object.GetNamespace(), object.GetName()},
		UID: object.GetUID(), Version: v1alpha1.ResourceVersion(object.GetResourceVersion()), Created: object.GetCreationTimestamp().Time,
	}
}

// Covers reports whether a request counts in place of a pod that names it. A later request of the
// same name does not: the pod runs on capacity that the earlier one brought.
func (h *Holder) Covers(pod *Holder) bool {
	if pod.RequestUID != "" {
		return h.Resources != nil && pod.RequestUID == h.UID
	}
	return h.Resources != nil && !pod.Created.Before(h.Created)
}
