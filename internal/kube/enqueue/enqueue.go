// Package enqueue finds the objects to reconcile when something that they depend on changes.
package enqueue

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// Listed returns a request for each object of a list's kind that is affected. It reads from a cache, without
// copies. A map function cannot return an error, so that is logged.
func Listed[T client.Object](
	ctx context.Context, cache client.Reader, list client.ObjectList, affected func(T) bool, options ...client.ListOption,
) (requests []reconcile.Request) {
	err := cache.List(ctx, list, append([]client.ListOption{client.UnsafeDisableDeepCopy}, options...)...)
	if err == nil {
		err = meta.EachListItem(list, func(item runtime.Object) error {
			if object := item.(T); affected(object) {
				requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(object)})
			}
			return nil
		})
	}
	if err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Cannot list the objects that a change affects", "list", fmt.Sprintf("%T", list))
	}
	return requests
}

// All is Listed for every object that the options select.
func All(ctx context.Context, cache client.Reader, list client.ObjectList, options ...client.ListOption) []reconcile.Request {
	return Listed(ctx, cache, list, func(client.Object) bool { return true }, options...)
}
