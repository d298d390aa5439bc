package trimcache

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// unservedInterval is how often a cluster that lacks a kind's CRD is asked again.
const unservedInterval = 10 * time.Second

// ForKind is NewOptional for the kind O of a client's scheme, whose list is L. The client has no cache.
func ForKind[O, L any, P listOf[L]](c client.WithWatch) *Cache[O] {
	return NewOptional[O, P](kindClient[L, P]{c}, unservedInterval)
}

type listOf[L any] interface {
	*L
	client.ObjectList
}

// kindClient lists and watches as a typed client would.
type kindClient[L any, P listOf[L]] struct{ client client.WithWatch }

func (k kindClient[L, P]) List(ctx context.Context, o metav1.ListOptions) (P, error) {
	list := P(new(L))
	return list, unservedAsNotFound(k.client.List(ctx, list, &client.ListOptions{Limit: o.Limit, Continue: o.Continue, Raw: &o}))
}

func (k kindClient[L, P]) Watch(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
	events, err := k.client.Watch(ctx, P(new(L)), &client.ListOptions{Raw: &o})
	return events, unservedAsNotFound(err)
}

func unservedAsNotFound(err error) error {
	if meta.IsNoMatchError(err) {
		return apierrors.NewNotFound(schema.GroupResource{}, "")
	}
	return err
}
