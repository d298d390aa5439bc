package reservation

import (
	"context"
	"sync"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// deadlines wakes each request at its next deadline. RequeueAfter would not do: it
// is dropped when a pass fails, and the back-off can outlast the deadline.
type deadlines struct {
	clock clock.WithDelayedExecution

	mu     sync.Mutex
	queue  queue
	timers map[reconcile.Request]clock.Timer
}

func newDeadlines(c clock.WithDelayedExecution) *deadlines {
	return &deadlines{clock: c, timers: map[reconcile.Request]clock.Timer{}}
}

func (d *deadlines) start(_ context.Context, q queue) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.queue = q
	return nil
}

// set replaces a request's deadline. The zero time only clears it.
func (d *deadlines) set(request reconcile.Request, at time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if timer, ok := d.timers[request]; ok {
		timer.Stop()
		delete(d.timers, request)
	}
	if at.IsZero() {
		return
	}
	q := d.queue
	d.timers[request] = d.clock.AfterFunc(at.Sub(d.clock.Now()), func() { q.Add(request) })
	// The clock may have jumped past the deadline while the timer was being set.
	if !d.clock.Now().Before(at) {
		q.Add(request)
	}
}

func (d *deadlines) stop() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, timer := range d.timers {
		timer.Stop()
	}
}
