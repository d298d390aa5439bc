package work

import (
	"context"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/kube/quantity"
)

// References reads typed objects from among a Work's manifests, which are all that the hub knows of
// the member. A manifest that does not fit its type counts as absent.
type References struct {
	Manifests []Manifest
	// Namespace is that of the referring manifest. It replaces any namespace that a caller asks for.
	Namespace string
}

var _ client.Reader = References{}

// Get implements client.Reader.
func (r References) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	found, kind, err := r.manifestsOfKind(into, key.Namespace != "")
	if err != nil {
		return err
	}
	for _, m := range found {
		if m.GetName() == key.Name && quantity.FromUnstructured(m.Object, into) == nil {
			return nil
		}
	}
	return apierrors.NewNotFound(schema.GroupResource{Group: kind.Group, Resource: kind.Kind}, key.Name)
}

// List implements client.Reader. Of the options it reads only whether they have a namespace.
func (r References) List(_ context.Context, into client.ObjectList, opts ...client.ListOption) error {
	found, kind, err := r.manifestsOfKind(into, new(client.ListOptions).ApplyOptions(opts).Namespace != "")
	if err != nil {
		return err
	}
	var items []any
	for _, m := range found {
		if item, err := kinds.Scheme().New(kind); err == nil && quantity.FromUnstructured(m.Object, item) == nil {
			items = append(items, m.Object)
		}
	}
	return quantity.FromUnstructured(map[string]any{"items": items}, into)
}

// manifestsOfKind returns the manifests of the kind of an object, or of a list's items.
func (r References) manifestsOfKind(object runtime.Object, namespaced bool) (found []Manifest, _ schema.GroupVersionKind, _ error) {
	kind, err := apiutil.GVKForObject(object, kinds.Scheme())
	kind.Kind = strings.TrimSuffix(kind.Kind, "List")
	for _, m := range r.Manifests {
		if m.GroupKind() == kind.GroupKind() && (!namespaced || m.Namespace == r.Namespace) {
			found = append(found, m)
		}
	}
	return found, kind, err
}
