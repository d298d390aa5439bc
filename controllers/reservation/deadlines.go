package reservation

import (
	"context"
	"sync"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// alarms wakes each request at its next deadline. RequeueAfter would not do: it
// is dropped when a pass fails, and the back-off can outlast the deadline.
type alarms struct {
	clock clock.WithDelayedExecution

	mu     sync.Mutex
	queue  queue
	timers map[reconcile.Request]clock.Timer
}

func newAlarms(c clock.WithDelayedExecution) *alarms {
	return &alarms{clock: c, timers: map[reconcile.Request]clock.Timer{}}
}

func (a *alarms) start(_ context.Context, q queue) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.queue = q
	return nil
}

// set replaces a request's alarm. The zero time only clears it.
func (a *alarms) set(request reconcile.Request, at time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if timer, ok := a.timers[request]; ok {
		timer.Stop()
		delete(a.timers, request)
	}
	if at.IsZero() {
		return
	}
	q := a.queue
	a.timers[request] = a.clock.AfterFunc(at.Sub(a.clock.Now()), func() { q.Add(request) })
	// The clock may have jumped past the deadline while the timer was being set.
	if !a.clock.Now().Before(at) {
		q.Add(request)
	}
}

func (a *alarms) stop() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, timer := range a.timers {
		timer.Stop()
	}
}
