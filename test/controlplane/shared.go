package controlplane

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// startShared starts, once, the servers that this package's TestMain gave to Share.
var startShared func() error

// Share runs a package's tests, and returns the exit status. The first test that calls UseShared
// runs start, and stop runs after the last test.
//
// Nothing starts before the tests do. So one that needs no server waits for none, and the test
// cache, which sees nothing before then, learns that it must not keep the result.
func Share(m *testing.M, start func(context.Context) (stop func() error, err error)) int {
	log.SetLogger(logr.Discard())
	var stop func() error
	startShared = sync.OnceValue(func() (err error) {
		stop, err = start(context.Background())
		return err
	})
	status := m.Run()
	if stop == nil {
		return status
	}
	if err := stop(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return status
}

// Main is Share for one control plane. *shared is nil until a test calls UseShared.
func Main(m *testing.M, shared **ControlPlane, o Options) int {
	return Share(m, func(ctx context.Context) (stop func() error, err error) {
		if *shared, err = Start(ctx, o); err != nil {
			return nil, err
		}
		return (*shared).Stop, nil
	})
}

// UseShared returns once the servers that the package's tests share are running. Under -short it
// skips the test.
func UseShared(t testing.TB) {
	t.Helper()
	SkipIfShort(t)
	if err := startShared(); err != nil {
		t.Fatalf("starting the shared servers: %v", err)
	}
}

// SkipIfShort skips a test under -short, which leaves out all that need the control plane's programs.
func SkipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("this needs a control plane, which -short leaves out")
	}
}
