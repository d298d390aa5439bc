package budget

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/paged"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

const readPage = 250

// Read adds what a reader has of a kind to the view, once. An empty namespace is all of them.
func (u *Usage) Read(ctx context.Context, reader client.Reader, kind Kind, namespace string) error {
	if kind.ClusterScoped {
		namespace = ""
	}
	err := paged.Each(ctx, reader, namespace, kind.NewList(), readPage, func(item runtime.Object) error {
		h, err := kind.SizedHolderOf(ctx, item.(client.Object), func(namespace string) *pod.Factory { return &pod.Factory{Reader: reader, Namespace: namespace} })
		if err == nil {
			u.Put(h)
		}
		return err
	})
	if err == nil || IsUnserved(err) {
		return nil
	}
	return fmt.Errorf("listing %s: %w", kind.Resource, err)
}

// SizedHolderOf is HolderOf, but it sizes a request that has no record by the templates that are left.
func (k Kind) SizedHolderOf(ctx context.Context, object client.Object, pods func(namespace string) *pod.Factory) (Holder, error) {
	h, err := k.HolderOf(ctx, object)
	if !errors.Is(err, ErrNoRecord) {
		return h, err
	}
	sets, _, err := pods(h.Namespace).SetsOf(ctx, object.(*provreqv1.ProvisioningRequest))
	h.Charge = NewRecord(sets).Charge()
	return h, err
}

// IsUnserved reports whether the error of a list says that the cluster does not have the kind. A client
// that knew the kind before its CRD was deleted gets NotFound.
func IsUnserved(err error) bool { return meta.IsNoMatchError(err) || apierrors.IsNotFound(err) }
