package proxy

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"

	"github.com/usher-k8s/usher/internal/provider"
	"github.com/usher-k8s/usher/internal/telemetry"
)

// maxPause bounds how long a rate limit stops all calls.
const maxPause = 5 * time.Minute

// backend is a provider as all the Proxies of one ProxyProvider share it. It counts calls, and
// makes none that a recent answer shows to be futile.
type backend struct {
	name     string
	provider provider.Provider
	timing   provider.Timing
	clock    clock.Clock
	// step is the time between looks at an instance that is starting or going away.
	step      time.Duration
	quotaWait time.Duration

	inventory inventory
	// full holds quota errors by placement, and deleting the last step of each delete by name.
	full, deleting *cache.Expiring

	mu          sync.Mutex
	throttles   int32
	pausedUntil time.Time
	pausedBy    error
}

type placement struct{ location, size string }

func newBackend(name string, p provider.Provider, o Options) *backend {
	timing := p.Timing()
	return &backend{
		name: name, provider: p, timing: timing, clock: o.clock,
		step: max(o.TransitionInterval, timing.Refresh), quotaWait: o.QuotaBackoff,
		full: cache.NewExpiringWithClock(o.clock), deleting: cache.NewExpiringWithClock(o.clock),
	}
}

// call makes a request, unless the provider's rate limit has paused them. Each refusal doubles the
// pause, and a list that gets through ends the doubling: it is the costliest call.
func call[T any](b *backend, operation string, request func() (T, error)) (result T, err error) {
	b.mu.Lock()
	if b.clock.Now().Before(b.pausedUntil) {
		err = b.pausedBy
	}
	b.mu.Unlock()
	if err != nil {
		return result, err
	}
	result, err = request()
	countRequest(b.name, operation, err)

	b.mu.Lock()
	defer b.mu.Unlock()
	switch now := b.clock.Now(); {
	case errors.Is(err, provider.ErrThrottled) && !now.Before(b.pausedUntil):
		b.throttles++
		b.pausedUntil, b.pausedBy = now.Add(doubled(b.step, b.throttles, maxPause)), err
	case err == nil && operation == "list":
		b.throttles = 0
	}
	return result, err
}

func (b *backend) create(ctx context.Context, spec provider.Spec) (provider.Instance, error) {
	where := placement{spec.Location, spec.Size}
	if err, known := b.full.Get(where); known {
		return provider.Instance{}, err.(error)
	}
	telemetry.Did(ctx, "create instance")
	instance, err := call(b, "create", func() (provider.Instance, error) { return b.provider.Create(ctx, spec) })
	switch {
	case err == nil:
		b.inventory.record(instance)
	case errors.Is(err, provider.ErrQuota):
		// Half the wait, so that a Proxy's own retry never meets its own error.
		b.full.Set(where, err, b.quotaWait/2)
	}
	return instance, err
}

func (b *backend) list(ctx context.Context) ([]provider.Instance, error) {
	return call(b, "list", func() ([]provider.Instance, error) { return b.provider.List(ctx) })
}

func (b *backend) parts(ctx context.Context) ([]provider.Part, error) {
	return call(b, "parts", func() ([]provider.Part, error) { return b.provider.Parts(ctx) })
}

// remove takes the next step in deleting an instance, and reports whether nothing is left.
func (b *backend) remove(ctx context.Context, name string) (gone bool, err error) {
	if last, recent := b.deleting.Get(name); recent {
		err, _ = last.(error)
		return false, err
	}
	telemetry.Did(ctx, "delete instance")
	_, err = call(b, "delete", func() (struct{}, error) { return struct{}{}, b.provider.Delete(ctx, name) })
	if errors.Is(err, provider.ErrNotFound) {
		return true, nil
	}
	b.deleting.Set(name, err, b.timing.Refresh)
	return false, err
}
