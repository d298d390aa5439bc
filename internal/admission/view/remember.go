package view

import (
	"context"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/admission/view/lookup"
	"github.com/usher-k8s/usher/internal/kube/footprint"
)

const (
	maxRemembered      = 1024
	maxRememberedBytes = 64 << 20
)

// Remember returns a view that repeats its recent answers, for one walk over many objects that
// share their namespaces and parameters.
func Remember(view View) View {
	m := &memory{View: view}
	m.answers = lru.NewWithEvictionFunc(maxRemembered, func(_ lru.Key, known any) { m.bytes -= known.(answer).bytes })
	return m
}

type memory struct {
	View
	answers *lru.Cache

	// mu guards bytes, and every change to answers.
	mu    sync.Mutex
	bytes int64

	// lookups maps a query to a function that returns its objects. They are never dropped, and lookupBytes is their sum.
	lookups     sync.Map
	lookupBytes atomic.Int64
}

type answer struct {
	object runtime.Object
	err    error
	bytes  int64
}

func (m *memory) Get(ctx context.Context, key client.ObjectKey, into client.Object, opts ...client.GetOption) error {
	return m.recall(ctx, into, key.String(), func() error { return m.View.Get(ctx, key, into, opts...) })
}

func (m *memory) List(ctx context.Context, into client.ObjectList, opts ...client.ListOption) error {
	options := new(client.ListOptions).ApplyOptions(opts)
	return m.recall(ctx, into, fmt.Sprint(options.Namespace, " ", options.LabelSelector), func() error { return m.View.List(ctx, into, opts...) })
}

func (m *memory) Lookup(ctx context.Context, query lookup.Query) (*lookup.Objects, error) {
	read, _ := m.lookups.LoadOrStore(query, sync.OnceValues(func() (*lookup.Objects, error) {
		objects, err := m.View.Lookup(ctx, query)
		if err == nil && m.lookupBytes.Add(objects.Bytes) > lookup.MaxTotalBytes {
			m.lookupBytes.Add(-objects.Bytes)
			return nil, lookup.ErrTooLarge
		}
		return objects, err
	}))
	return read.(func() (*lookup.Objects, error))()
}

func (m *memory) recall(ctx context.Context, into runtime.Object, query string, read func() error) error {
	key := fmt.Sprintf("%T %s %s", into, into.GetObjectKind().GroupVersionKind(), query)
	if known, ok := m.answers.Get(key); ok {
		reflect.ValueOf(into).Elem().Set(reflect.ValueOf(known.(answer).object).Elem())
		return known.(answer).err
	}
	err := read()
	if ctx.Err() == nil {
		m.keep(key, answer{into.DeepCopyObject(), err, bytesOf(into)})
	}
	return err
}

func (m *memory) keep(key string, a answer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.answers.Remove(key)
	m.bytes += a.bytes
	m.answers.Add(key, a)
	for m.bytes > maxRememberedBytes {
		m.answers.RemoveOldest()
	}
}

// bytesOf leaves out Usher's own kinds, which only administrators write.
func bytesOf(object runtime.Object) int64 {
	switch object := object.(type) {
	case runtime.Unstructured:
		return footprint.Of(object.UnstructuredContent()).InMemory()
	case interface{ Size() int }:
		return 2 * int64(object.Size())
	}
	return 0
}
