package view

import (
	"context"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const maxRemembered = 1024

// Remember returns a view that repeats its recent answers, for one walk over many objects that
// share their namespaces and parameters.
func Remember(view View) View { return &memory{View: view, answers: lru.New(maxRemembered)} }

type memory struct {
	View
	answers *lru.Cache
}

type answer struct {
	object runtime.Object
	err    error
}

func (m *memory) Get(ctx context.Context, key client.ObjectKey, into client.Object, opts ...client.GetOption) error {
	return m.recall(ctx, into, key.String(), func() error { return m.View.Get(ctx, key, into, opts...) })
}

func (m *memory) List(ctx context.Context, into client.ObjectList, opts ...client.ListOption) error {
	options := new(client.ListOptions).ApplyOptions(opts)
	return m.recall(ctx, into, fmt.Sprint(options.Namespace, " ", options.LabelSelector), func() error { return m.View.List(ctx, into, opts...) })
}

func (m *memory) recall(ctx context.Context, into runtime.Object, query string, read func() error) error {
	key := fmt.Sprintf("%T %s %s", into, into.GetObjectKind().GroupVersionKind(), query)
	if known, ok := m.answers.Get(key); ok {
		reflect.ValueOf(into).Elem().Set(reflect.ValueOf(known.(answer).object).Elem())
		return known.(answer).err
	}
	err := read()
	if ctx.Err() == nil {
		m.answers.Add(key, answer{into.DeepCopyObject(), err})
	}
	return err
}
