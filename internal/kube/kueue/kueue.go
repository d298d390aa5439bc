// Package kueue reads as much of Kueue's objects as Usher needs, in whichever version a cluster serves.
package kueue

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/kube/quantity"
)

// Kueue's names.
const (
	Group = "kueue.x-k8s.io"
	// LabelQueue names the LocalQueue of a workload or pod.
	LabelQueue = Group + "/queue-name"
	// GateAdmission holds a pod until Kueue admits it.
	GateAdmission = Group + "/admission"
)

// Reader reads Kueue's objects. Without Kueue, it gives errors for which meta.IsNoMatchError holds.
type Reader struct {
	Client client.Reader
	Mapper meta.RESTMapper
	// GetOptions apply to each Get.
	GetOptions []client.GetOption
}

func (r Reader) kindOf(kind string) (schema.GroupVersionKind, error) {
	mapping, err := r.Mapper.RESTMapping(schema.GroupKind{Group: Group, Kind: kind})
	if err != nil {
		return schema.GroupVersionKind{}, err
	}
	return mapping.GroupVersionKind, nil
}

// get fills into, which is a struct with some of the kind's fields.
func (r Reader) get(ctx context.Context, kind string, key client.ObjectKey, into any) error {
	gvk, err := r.kindOf(kind)
	if err != nil {
		return err
	}
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(gvk)
	if err := r.Client.Get(ctx, key, object, r.GetOptions...); err != nil {
		return fmt.Errorf("reading %s %s: %w", kind, key.Name, err)
	}
	return quantity.FromUnstructured(object.Object, into)
}

func list[T any](ctx context.Context, r Reader, kind string, options ...client.ListOption) ([]T, error) {
	gvk, err := r.kindOf(kind)
	if err != nil {
		return nil, err
	}
	objects := &unstructured.UnstructuredList{}
	objects.SetGroupVersionKind(gvk.GroupVersion().WithKind(kind + "List"))
	if err := r.Client.List(ctx, objects, options...); err != nil {
		return nil, fmt.Errorf("listing %ss: %w", kind, err)
	}
	items := make([]T, len(objects.Items))
	for i := range items {
		if err := quantity.FromUnstructured(objects.Items[i].Object, &items[i]); err != nil {
			return nil, err
		}
	}
	return items, nil
}
