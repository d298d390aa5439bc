// Package parallel spreads pieces of work over goroutines. It differs from client-go's
// ParallelizeUntil in that a piece which panics never lets the caller go on as if all were done.
package parallel

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
)

// ForEach calls do for each number below n, on every core, unless ctx ends first.
func ForEach(ctx context.Context, n int, do func(i int)) {
	WithWorkers(ctx, runtime.GOMAXPROCS(0), n, do)
}

// WithWorkers is ForEach with a chosen number of goroutines, of which the caller's is one.
func WithWorkers(ctx context.Context, workers, n int, do func(i int)) {
	var next atomic.Int64
	work := func() {
		for i := next.Add(1) - 1; i < int64(n) && ctx.Err() == nil; i = next.Add(1) - 1 {
			do(int(i))
		}
	}
	var others sync.WaitGroup
	for range min(n, workers) - 1 {
		others.Go(work)
	}
	work()
	others.Wait()
}
