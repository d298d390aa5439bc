package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"sync"
)

// firstCollection is more memory than a run on a few objects needs.
const firstCollection = 64 << 20

// delayCollection puts the next garbage collection off until the program has firstCollection bytes.
// Go collects each time the heap doubles, which in a short run is a quarter of the work.
var delayCollection = sync.OnceFunc(func() {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	percent, limit := debug.SetGCPercent(-1), debug.SetMemoryLimit(firstCollection)
	// Nothing refers to the new pointer, so the cleanup runs after that collection.
	runtime.AddCleanup(new(*int), func(struct{}) {
		debug.SetGCPercent(percent)
		debug.SetMemoryLimit(limit)
	}, struct{}{})
})
