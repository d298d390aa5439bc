package trimcache

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// lateServer answers NotFound until it serves pods.
type lateServer struct {
	server
	serves  atomic.Bool
	refused atomic.Int64
}

func (s *lateServer) refuse() error {
	s.refused.Add(1)
	return apierrors.NewNotFound(corev1.Resource("pods"), "")
}

func (s *lateServer) List(ctx context.Context, o metav1.ListOptions) (*corev1.PodList, error) {
	if !s.serves.Load() {
		return nil, s.refuse()
	}
	return s.server.List(ctx, o)
}

func (s *lateServer) Watch(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
	if !s.serves.Load() {
		return nil, s.refuse()
	}
	return s.server.Watch(ctx, o)
}

func TestAnOptionalResourceIsEmptyUntilItIsServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &lateServer{}
		s.store(1, "a", "b")
		store := NewStore(func(p *corev1.Pod) *string { return &p.Name }, nil)
		store.OnChange = func(_, _ *string) {}
		cache := NewOptional[corev1.Pod](s, time.Minute)
		cache.Subscribe(store)
		go func() { _ = cache.Start(t.Context()) }()
		synctest.Wait()
		if !store.HasSynced() || len(store.List()) != 0 {
			t.Fatalf("synced is %t with %d objects, want an empty listing", store.HasSynced(), len(store.List()))
		}

		refused := s.refused.Load()
		s.serves.Store(true)
		time.Sleep(59 * time.Second)
		if s.refused.Load() != refused || len(store.List()) != 0 {
			t.Error("the server was asked again within the interval")
		}
		time.Sleep(time.Minute)
		if got := len(store.List()); got != 2 {
			t.Errorf("%d objects once they are served, want 2", got)
		}
	})
}
