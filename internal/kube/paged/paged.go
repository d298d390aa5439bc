// Package paged keeps the listing of a large resource small.
package paged

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const pageSize = 250

// Trimmed gives a reflector's pager the latest version in pages that are already trimmed. It is for
// an API server that cannot stream a list: the reflector would ask for resource version 0, at which
// the server ignores the limit, and hold every object whole before it trims one.
func Trimmed(source toolscache.ListerWatcherWithContext, trim toolscache.TransformFunc) *toolscache.ListWatch {
	sizer := newPageSizer(pageSize)
	return &toolscache.ListWatch{
		WatchFuncWithContext: source.WatchWithContext,
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			page, err := sizer.fetch(ctx, func(ctx context.Context, count int64) (runtime.Object, error) {
				options.ResourceVersion, options.ResourceVersionMatch, options.Limit = "", "", count
				return source.ListWithContext(ctx, options)
			})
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

// Each visits the objects of empty's kind in a namespace that match any selectors. It holds two pages at a time,
// the one that it visits and the next, each of at most size objects and maxPageBytes.
func Each[T runtime.Object](
	ctx context.Context, reader client.Reader, namespace string, empty client.ObjectList, size int64, visit func(T) error, selectors ...client.ListOption,
) error {
	sizer := newPageSizer(size)
	pages := pager.ListPager{PageSize: size, PageFn: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
		return sizer.fetch(ctx, func(ctx context.Context, count int64) (runtime.Object, error) {
			page := empty.DeepCopyObject().(client.ObjectList)
			listFrom := func(token string) error {
				return reader.List(ctx, page, append([]client.ListOption{client.InNamespace(namespace), client.Limit(count), client.Continue(token)}, selectors...)...)
			}
			err := listFrom(o.Continue)
			// When a slow walk outlives its snapshot, the API server offers to go on in a newer one.
			if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsResourceExpired(err) && status.ErrStatus.Continue != "" {
				err = listFrom(status.ErrStatus.Continue)
			}
			return page, err
		})
	}}
	return pages.EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error { return visit(object.(T)) })
}
