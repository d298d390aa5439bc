package proxy

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"

	"github.com/usher-k8s/usher/internal/egress/provider"
	"github.com/usher-k8s/usher/internal/telemetry"
)

const (
	// maxPause bounds how long a rate limit stops all calls.
	maxPause = 5 * time.Minute
	// maxDeleteStep bounds the time between two steps of a delete.
	maxDeleteStep = 2 * time.Minute
	// unseenMemory outlasts the time in which an instance that is never shown is given up.
	unseenMemory = 24 * time.Hour
)

// backend is a provider as all the Proxies of one ProxyProvider share it. It counts calls, and
// skips those that a recent answer shows would fail.
type backend struct {
	name     string
	provider provider.Provider
	timing   provider.Timing
	clock    clock.Clock
	// step is the time between looks at an instance that is starting or going away.
	step      time.Duration
	quotaWait time.Duration

	inventory inventory
	// quotaErrors is by placement, and getErrors by the name of an instance.
	quotaErrors, getErrors *cache.Expiring
	// deleting maps the name of an instance to its deletion.
	deleting *cache.Expiring
	// unseen has the names of the instances that were created, and that no read has shown yet.
	unseen *cache.Expiring

	// A rate limit pauses the whole provider, so there is one count and no back-off by key.
	mu          sync.Mutex
	throttles   int32
	pausedUntil time.Time
	pausedBy    error
}

type placement struct{ location, size string }

// deletion is the progress of one delete, with the error of its last step.
type deletion struct {
	began, due time.Time
	err        error
}

func newBackend(name string, p provider.Provider, o Options) *backend {
	timing := p.Timing()
	return &backend{
		name: name, provider: p, timing: timing, clock: o.clock,
		step: max(o.transitionInterval, timing.Refresh), quotaWait: o.quotaBackoff,
		quotaErrors: cache.NewExpiringWithClock(o.clock), getErrors: cache.NewExpiringWithClock(o.clock), deleting: cache.NewExpiringWithClock(o.clock),
		unseen: cache.NewExpiringWithClock(o.clock),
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
		b.pausedUntil, b.pausedBy = now.Add(exponentialWait(b.step, b.throttles, maxPause)), err
	case err == nil && operation == "list":
		b.throttles = 0
	}
	return result, err
}

func (b *backend) create(ctx context.Context, spec provider.Spec) (provider.Instance, error) {
	where := placement{spec.Location, spec.Size}
	if err, known := b.quotaErrors.Get(where); known {
		return provider.Instance{}, err.(error)
	}
	telemetry.RecordAction(ctx, "create instance")
	instance, err := call(b, "create", func() (provider.Instance, error) { return b.provider.Create(ctx, spec) })
	switch {
	case err == nil:
		if instance.State != provider.Stopped {
			b.unseen.Set(spec.Name, struct{}{}, unseenMemory)
		}
		b.inventory.record(instance)
	case errors.Is(err, provider.ErrQuota):
		// Half the wait, so that a Proxy's own retry never meets its own error.
		b.quotaErrors.Set(where, err, b.quotaWait/2)
	}
	return instance, err
}

// get repeats a failure for a while. An error whose text varies rewrites the status, which starts
// the next pass at once.
func (b *backend) get(ctx context.Context, name string) (provider.Instance, error) {
	if err, known := b.getErrors.Get(name); known {
		return provider.Instance{}, err.(error)
	}
	instance, err := call(b, "get", func() (provider.Instance, error) { return b.provider.Get(ctx, name) })
	if err != nil {
		b.getErrors.Set(name, err, b.timing.Refresh)
	} else {
		b.unseen.Delete(name)
	}
	return instance, err
}

// neverShowed reports whether this backend created an instance, and has not found it in any read since.
func (b *backend) neverShowed(name string) bool {
	_, unseen := b.unseen.Get(name)
	return unseen
}

func (b *backend) list(ctx context.Context) ([]provider.Instance, error) {
	instances, err := call(b, "list", func() ([]provider.Instance, error) { return b.provider.List(ctx) })
	for _, instance := range instances {
		b.unseen.Delete(instance.Name)
	}
	return instances, err
}

func (b *backend) parts(ctx context.Context) ([]provider.Part, error) {
	return call(b, "parts", func() ([]provider.Part, error) { return b.provider.Parts(ctx) })
}

func (b *backend) repair(ctx context.Context) error {
	if repairer, ok := b.provider.(provider.Repairer); ok {
		return repairer.Repair(ctx)
	}
	return nil
}

// remove takes the next step in deleting an instance, and reports whether nothing is left. The steps
// slow down as the delete ages, or a few that are stuck would use up the provider's rate limit.
func (b *backend) remove(ctx context.Context, name string) (gone bool, _ error) {
	d := deletion{began: b.clock.Now()}
	if last, known := b.deleting.Get(name); known {
		d = last.(deletion)
	}
	if b.clock.Now().Before(d.due) {
		return false, d.err
	}
	telemetry.RecordAction(ctx, "delete instance")
	_, d.err = call(b, "delete", func() (struct{}, error) { return struct{}{}, b.provider.Delete(ctx, name) })
	if errors.Is(d.err, provider.ErrNotFound) {
		b.deleting.Delete(name)
		return true, nil
	}
	if b.timing.Refresh > 0 {
		d.due = b.clock.Now().Add(min(max(b.timing.Refresh, b.clock.Since(d.began)/4), maxDeleteStep))
		b.deleting.Set(name, d, 2*maxDeleteStep)
	}
	return false, d.err
}
