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

// Eventually calls check every 20 ms until it returns nil. After a minute it
// fails the test with the last error.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	const patience = time.Minute
	deadline := time.Now().Add(patience)
	ticker := time.NewTicker(20 * time.Millisecond)
	defer ticker.Stop()
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("after %s: %v", patience, err)
		}
		<-ticker.C
	}
}
