package controlplane

import (
	"testing"
	"time"
)

// New starts a control plane that stops when the test ends. Under -short it skips the test.
func New(t testing.TB, o Options) *ControlPlane {
	t.Helper()
	SkipIfShort(t)
	c, err := Start(t.Context(), o)
	if err != nil {
		t.Fatalf("starting the control plane: %v", err)
	}
	t.Cleanup(func() {
		if err := c.Stop(); err != nil {
			t.Errorf("stopping the control plane: %v", err)
		}
	})
	return c
}

// Eventually calls check until it returns nil. After a minute it fails the test with the last error.
// The pause between calls grows with the wait, as they take the cores from the servers that it waits for.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	const patience, shortestPause, longestPause = time.Minute, 20 * time.Millisecond, 200 * time.Millisecond
	began := time.Now()
	for err := check(); err != nil; err = check() {
		waited := time.Since(began)
		if waited > patience {
			t.Fatalf("after %s: %v", patience, err)
		}
		time.Sleep(min(max(waited/10, shortestPause), longestPause))
	}
}
