package trimcache

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// NewOptional is New for a resource that a cluster may not serve. While it does not, the listing is
// empty, and is repeated at the interval.
func NewOptional[O any, L runtime.Object](client Client[L], interval time.Duration) *Cache[O] {
	return New[O](optional[L]{client, interval})
}

type optional[L runtime.Object] struct {
	client   Client[L]
	interval time.Duration
}

func (o optional[L]) List(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	list, err := o.client.List(ctx, options)
	if apierrors.IsNotFound(err) {
		return &metav1.List{}, nil
	}
	return list, err
}

func (o optional[L]) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	events, err := o.client.Watch(ctx, options)
	// A streamed listing has to fail at once, for the reflector to fall back on List.
	if !apierrors.IsNotFound(err) || options.SendInitialEvents != nil {
		return events, err
	}
	select {
	case <-ctx.Done():
	case <-time.After(o.interval):
	}
	// On this error a reflector lists again, and logs nothing.
	return nil, apierrors.NewResourceExpired("the resource was not served")
}
