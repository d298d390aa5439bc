package main

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

func TestMain(m *testing.M) {
	// The Makefile sets GOGC, which the runtime has read by now. With it, delayCollection would do nothing.
	_ = os.Unsetenv("GOGC")
	m.Run()
}

// A limit that stayed would have a large run collect without pause.
func TestDelayedCollectionLiftsItsLimit(t *testing.T) {
	delayCollection()
	if err := wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		runtime.GC()
		return debug.SetMemoryLimit(-1) != firstCollection, nil
	}); err != nil {
		t.Errorf("the memory limit outlasts the collection: %v", err)
	}
}
