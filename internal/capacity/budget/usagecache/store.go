package usagecache

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
)

// Store applies one resource's listings and events to a Cache. It is a reflector's store, or the
// subscriber to the pod cache.
type Store struct {
	cache    *Cache
	kind     budget.Kind
	holderOf func(client.Object) (budget.Holder, error)
}

// StoreFor returns the Store of a kind.
func (c *Cache) StoreFor(ctx context.Context, kind budget.Kind) *Store {
	return &Store{cache: c, kind: kind, holderOf: func(object client.Object) (budget.Holder, error) { return c.holderOf(ctx, kind, object) }}
}

// listed takes the place of an object in a listing, so that none is held whole.
type listed struct {
	metav1.TypeMeta
	holder budget.Holder
}

func (l *listed) DeepCopyObject() runtime.Object { return new(*l) }

// Transformer implements cache.TransformingStore. Replace takes what it makes.
func (s *Store) Transformer() toolscache.TransformFunc {
	return func(object any) (any, error) {
		h, err := s.holderOf(object.(client.Object))
		return &listed{holder: h}, err
	}
}

// Trim implements trimcache.Subscriber.
func (s *Store) Trim(pod *corev1.Pod) any {
	trimmed, _ := s.Transformer()(pod) // A pod's charge cannot fail.
	return trimmed
}

// Add implements cache.ReflectorStore.
func (s *Store) Add(object any) error { return s.Update(object) }

// Update implements cache.ReflectorStore.
func (s *Store) Update(object any) error {
	h, err := s.holderOf(object.(client.Object))
	if err == nil {
		s.apply(h.Key, func(u *budget.Usage) bool { return u.Put(h) })
	}
	return err
}

// Delete implements cache.ReflectorStore.
func (s *Store) Delete(object any) error {
	h := budget.NewHolder(s.kind.Resource, object.(client.Object))
	s.apply(h.Key, func(u *budget.Usage) bool { return u.Delete(h, s.cache.Clock.Now()) })
	return nil
}

// apply makes a change to one object, and tells whom it may concern.
func (s *Store) apply(key budget.Key, change func(*budget.Usage) bool) {
	s.cache.With(func(u *budget.Usage) {
		namespace := key.Namespace
		if key.Resource == budget.Namespaces {
			namespace = key.Name
		}
		before := u.Labels(namespace)
		if !change(u) {
			return
		}
		stored, after := u.Get(key), u.Labels(namespace)
		s.cache.notify(Change{Namespace: after, Resource: key.Resource, Added: stored != nil && stored.Resources != nil})
		if before != nil && !labels.Equals(before, after) {
			s.cache.notify(Change{Namespace: before, Resource: key.Resource})
		}
	})
}

// Replace implements cache.ReflectorStore. The version is empty for a kind that the cluster does not serve.
func (s *Store) Replace(listing []any, version string) error {
	holders := make([]budget.Holder, len(listing))
	for i, item := range listing {
		holders[i], listing[i] = item.(*listed).holder, nil
	}
	s.cache.With(func(u *budget.Usage) {
		u.Replace(s.kind.Resource, holders, v1alpha1.ResourceVersion(version), s.cache.Clock.Now())
		s.cache.notify(Change{Resource: s.kind.Resource})
	})
	return nil
}

// Bookmark implements cache.ReflectorBookmarkStore.
func (s *Store) Bookmark(version string) error {
	s.cache.With(func(u *budget.Usage) { u.Reach(s.kind.Resource, v1alpha1.ResourceVersion(version)) })
	return nil
}

// Resync implements cache.ReflectorStore.
func (*Store) Resync() error { return nil }
