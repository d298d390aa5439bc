package member

import (
	"context"
	"errors"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// ErrNotServed says that the member has no such kind.
var ErrNotServed = errors.New("the member does not serve the kind")

// Resource is how a member serves a kind.
type Resource struct {
	schema.GroupVersionResource
	Kind       string
	Namespaced bool
}

// Resolve finds the resource of a kind. It asks about that group and version alone, so a broken
// API elsewhere on the member does no harm, and it remembers only what it found.
func (c *Connection) Resolve(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	if known, ok := c.resources.Load(kind); ok {
		return known.(Resource), nil
	}
	resource, err := c.discover(ctx, kind)
	if err == nil {
		c.resources.Store(kind, resource)
	}
	return resource, err
}

// ResolveAnyVersion asks afresh, and falls back on the group's other versions: an object outlives
// the version in which it was written.
func (c *Connection) ResolveAnyVersion(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	resource, err := c.discover(ctx, kind)
	if !errors.Is(err, ErrNotServed) || kind.Group == "" {
		return resource, err
	}
	var group metav1.APIGroup
	if err := c.discovery.RESTClient().Get().AbsPath("/apis", kind.Group).Do(ctx).Into(&group); err != nil && !apierrors.IsNotFound(err) {
		return Resource{}, err
	}
	for _, served := range group.Versions {
		if resource, err := c.discover(ctx, kind.GroupKind().WithVersion(served.Version)); !errors.Is(err, ErrNotServed) {
			return resource, err
		}
	}
	return Resource{}, ErrNotServed
}

func (c *Connection) discover(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	list, err := c.discovery.ServerResourcesForGroupVersionWithContext(ctx, kind.GroupVersion().String())
	if apierrors.IsNotFound(err) {
		return Resource{}, ErrNotServed
	} else if err != nil {
		return Resource{}, err
	}
	for _, r := range list.APIResources {
		if isSubresource := strings.Contains(r.Name, "/"); r.Kind == kind.Kind && !isSubresource {
			return Resource{kind.GroupVersion().WithResource(r.Name), r.Kind, r.Namespaced}, nil
		}
	}
	return Resource{}, ErrNotServed
}
