package trimcache

import (
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	toolscache "k8s.io/client-go/tools/cache"
)

// Store is a Subscriber that keeps a T for some objects. Its readers share each T, and may not change it.
type Store[O, T any] struct {
	// OnChange is called once the store shows a change, and for all that a listing has. before is nil
	// for an object that enters the store, and after for one that leaves. Set it before subscribing.
	OnChange func(before, after *T)

	trim   func(*O) *T
	items  toolscache.ThreadSafeStore
	synced atomic.Bool
}

// Indexes maps the name of an index to the function that gives a T's value in it.
type Indexes[T any] map[string]func(*T) string

// NewStore returns a store of what trim makes of each object. It leaves out those that give nil.
func NewStore[O, T any](trim func(*O) *T, indexes Indexes[T]) *Store[O, T] {
	indexers := toolscache.Indexers{}
	for name, valueOf := range indexes {
		indexers[name] = func(item any) ([]string, error) { return []string{valueOf(item.(*T))}, nil }
	}
	return &Store[O, T]{trim: trim, items: toolscache.NewThreadSafeStore(indexers, toolscache.Indices{})}
}

// HasSynced reports whether the store has had its first listing.
func (s *Store[O, T]) HasSynced() bool { return s.synced.Load() }

// List returns all that the store has, in no order.
func (s *Store[O, T]) List() []*T { return typed[T](s.items.List()) }

// ByIndex returns what has a value in one of the store's indexes, in no order.
func (s *Store[O, T]) ByIndex(index, value string) []*T {
	items, err := s.items.ByIndex(index, value)
	utilruntime.Must(err)
	return typed[T](items)
}

func typed[T any](items []any) []*T {
	all := make([]*T, len(items))
	for i, item := range items {
		all[i] = item.(*T)
	}
	return all
}

type entry struct {
	key  string
	item any
}

func keyOf(object any) string { return toolscache.MetaObjectToName(object.(metav1.Object)).String() }

func (s *Store[O, T]) get(key string) *T {
	item, _ := s.items.Get(key)
	stored, _ := item.(*T)
	return stored
}

// Trim implements Subscriber.
func (s *Store[O, T]) Trim(object *O) any {
	if item := s.trim(object); item != nil {
		return entry{keyOf(object), item}
	}
	return nil
}

// Replace implements Subscriber. Readers see the old listing or the new, never a mixture.
func (s *Store[O, T]) Replace(entries []any, resourceVersion string) error {
	before, items := map[string]*T{}, map[string]any{}
	for _, listed := range entries {
		e := listed.(entry)
		before[e.key], items[e.key] = nil, e.item
	}
	for _, key := range s.items.ListKeys() {
		before[key] = s.get(key)
	}
	s.items.Replace(items, resourceVersion)
	s.synced.Store(true)
	for key, old := range before {
		s.OnChange(old, s.get(key))
	}
	return nil
}

// Update implements Subscriber.
func (s *Store[O, T]) Update(object any) error {
	before, after := s.get(keyOf(object)), s.trim(object.(*O))
	if after == nil {
		return s.Delete(object)
	}
	s.items.Update(keyOf(object), after)
	s.OnChange(before, after)
	return nil
}

// Delete implements Subscriber.
func (s *Store[O, T]) Delete(object any) error {
	if before := s.get(keyOf(object)); before != nil {
		s.items.Delete(keyOf(object))
		s.OnChange(before, nil)
	}
	return nil
}

// Bookmark implements Subscriber.
func (*Store[O, T]) Bookmark(string) error { return nil }
