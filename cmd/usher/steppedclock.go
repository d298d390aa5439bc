//go:build usher_stepped_clock

package main

import (
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/usher-k8s/usher/internal/capacity/budget"
)

// steppedClock lets a test expire pending charges without waiting for them. Only the test harness
// builds it in, because to expire one early lets usage pass a limit.
type steppedClock struct{ steps atomic.Int64 }

func (c *steppedClock) Now() time.Time {
	return time.Now().Add(time.Duration(c.steps.Load()) * budget.LandingTime)
}

func (c *steppedClock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }

func init() {
	c, signals := &steppedClock{}, make(chan os.Signal, 1)
	budgetClock = c
	signal.Notify(signals, syscall.SIGUSR1)
	go func() {
		for range signals {
			c.steps.Add(1)
		}
	}()
}
