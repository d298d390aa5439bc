package view

import (
	"context"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const sharedReadTimeout = 5 * time.Second

// coalescer lets concurrent callers share a read without making it stale: each waits for a read
// that starts after it arrived. A burst of requests for one template then costs a few calls.
type coalescer struct {
	mu sync.Mutex
	// next has a key while a read of it runs. Its value is the read that follows, if any.
	next map[readKey]*sharedRead
}

type readKey struct {
	kind reflect.Type
	key  client.ObjectKey
}

type sharedRead struct {
	done   chan struct{}
	result runtime.Object
	err    error
}

// read fills into, which then shares its content with other callers and must not be changed.
func (c *coalescer) read(ctx context.Context, key client.ObjectKey, into runtime.Object, fetch func(context.Context, runtime.Object) error) error {
	k := readKey{reflect.TypeOf(into).Elem(), key}
	c.mu.Lock()
	shared, running := c.next[k]
	if shared == nil {
		shared = &sharedRead{done: make(chan struct{}), result: reflect.New(k.kind).Interface().(runtime.Object)}
		if c.next == nil {
			c.next = map[readKey]*sharedRead{}
		}
		c.next[k] = shared
	}
	c.mu.Unlock()
	if !running {
		go c.drain(k, fetch)
	}

	select {
	case <-shared.done:
		reflect.ValueOf(into).Elem().Set(reflect.ValueOf(shared.result).Elem())
		return shared.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *coalescer) drain(k readKey, fetch func(context.Context, runtime.Object) error) {
	for {
		c.mu.Lock()
		shared := c.next[k]
		c.next[k] = nil
		if shared == nil {
			delete(c.next, k)
		}
		c.mu.Unlock()
		if shared == nil {
			return
		}
		ctx, cancel := context.WithTimeout(context.Background(), sharedReadTimeout)
		shared.err = fetch(ctx, shared.result)
		cancel()
		close(shared.done)
	}
}
