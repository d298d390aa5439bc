package podcache

import (
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	toolscache "k8s.io/client-go/tools/cache"
)

// Store is a Subscriber that keeps a T for some pods. Its readers share each T, and may not change it.
type Store[T any] struct {
	// OnChange is called once the store shows a change, and for every pod of a listing. before is nil
	// for a pod that enters the store, and after for one that leaves. Set it before subscribing.
	OnChange func(before, after *T)

	trim   func(*corev1.Pod) *T
	items  toolscache.ThreadSafeStore
	synced atomic.Bool
}

// Indexes has, by the name of an index, the function that gives a T's value in it.
type Indexes[T any] map[string]func(*T) string

// NewStore returns a store of what trim makes of each pod. It has nothing of those that give nil.
func NewStore[T any](trim func(*corev1.Pod) *T, indexes Indexes[T]) *Store[T] {
	indexers := toolscache.Indexers{}
	for name, valueOf := range indexes {
		indexers[name] = func(item any) ([]string, error) { return []string{valueOf(item.(*T))}, nil }
	}
	return &Store[T]{trim: trim, items: toolscache.NewThreadSafeStore(indexers, toolscache.Indices{})}
}

// HasSynced reports whether the store has had its first listing.
func (s *Store[T]) HasSynced() bool { return s.synced.Load() }

// List returns all that the store has, in no order.
func (s *Store[T]) List() []*T { return typed[T](s.items.List()) }

// ByIndex returns what has a value in one of the store's indexes, in no order.
func (s *Store[T]) ByIndex(index, value string) []*T {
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

func keyOf(pod any) string { return toolscache.MetaObjectToName(pod.(*corev1.Pod)).String() }

func (s *Store[T]) get(key string) *T {
	item, _ := s.items.Get(key)
	stored, _ := item.(*T)
	return stored
}

// Trim implements Subscriber.
func (s *Store[T]) Trim(pod *corev1.Pod) any {
	if item := s.trim(pod); item != nil {
		return entry{keyOf(pod), item}
	}
	return nil
}

// Replace implements Subscriber. Readers see the old listing or the new, never a mixture.
func (s *Store[T]) Replace(entries []any, resourceVersion string) error {
	before, items := map[string]*T{}, map[string]any{}
	for _, e := range entries {
		before[e.(entry).key], items[e.(entry).key] = nil, e.(entry).item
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
func (s *Store[T]) Update(pod any) error {
	after := s.trim(pod.(*corev1.Pod))
	if after == nil {
		return s.Delete(pod)
	}
	before := s.get(keyOf(pod))
	s.items.Update(keyOf(pod), after)
	s.OnChange(before, after)
	return nil
}

// Delete implements Subscriber.
func (s *Store[T]) Delete(pod any) error {
	if before := s.get(keyOf(pod)); before != nil {
		s.items.Delete(keyOf(pod))
		s.OnChange(before, nil)
	}
	return nil
}

// Bookmark implements Subscriber.
func (*Store[T]) Bookmark(string) error { return nil }
