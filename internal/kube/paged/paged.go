// Package paged keeps the listing of a large resource small.
package paged

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const pageSize = 250

// Trimmed lists the latest version in pages, and trims each before it asks for the next. It serves
// where the API server cannot stream a list: a reflector would ask for resource version 0, at which
// the server ignores the limit, and hold every object whole before it trims one.
func Trimmed(source toolscache.ListerWatcherWithContext, trim toolscache.TransformFunc) *toolscache.ListWatch {
	return &toolscache.ListWatch{
		WatchFuncWithContext: source.WatchWithContext,
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.ResourceVersion, options.ResourceVersionMatch, options.Limit = "", "", pageSize
			page, err := source.ListWithContext(ctx, options)
			if err != nil {
				return nil, err
			}
			position, err := meta.ListAccessor(page)
			if err != nil {
				return nil, err
			}
			trimmed := &internalversion.List{ListMeta: metav1.ListMeta{ResourceVersion: position.GetResourceVersion(), Continue: position.GetContinue()}}
			// Each item is a copy, so that one which is kept does not keep its page.
			return trimmed, meta.EachListItemWithAlloc(page, func(item runtime.Object) error {
				small, err := trim(item)
				if err == nil {
					trimmed.Items = append(trimmed.Items, small.(runtime.Object))
				}
				return err
			})
		},
	}
}

// Each visits the objects of empty's kind in a namespace, and holds only size of them at a time.
func Each(ctx context.Context, reader client.Reader, namespace string, empty client.ObjectList, size int64, visit func(runtime.Object) error) error {
	for next := ""; ; {
		page := empty.DeepCopyObject().(client.ObjectList)
		if err := reader.List(ctx, page, client.InNamespace(namespace), client.Limit(size), client.Continue(next)); err != nil {
			return err
		}
		err := meta.EachListItem(page, visit)
		if next = page.GetContinue(); err != nil || next == "" {
			return err
		}
	}
}
