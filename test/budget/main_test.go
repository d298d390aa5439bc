// Package budget tests Budgets on a real API server, with three replicas of the webhooks.
package budget

import (
	"context"
	"flag"
	"os"
	"runtime"
	"testing"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

var shared *harness.Fleet

func sharedFleet(t testing.TB) *harness.Fleet {
	t.Helper()
	controlplane.UseShared(t)
	return shared
}

var turns = make(chan struct{}, runtime.GOMAXPROCS(0))

// takeTurns is t.Parallel for a test that keeps a core busy.
func takeTurns(t *testing.T) {
	t.Parallel()
	turns <- struct{}{}
	t.Cleanup(func() { <-turns })
}

func TestMain(m *testing.M) {
	// The tests that wait for an expiry must all start at once. takeTurns limits the others.
	if err := flag.Set("test.parallel", "100"); err != nil {
		panic(err)
	}
	os.Exit(controlplane.Share(m, func(ctx context.Context) (stop func() error, err error) {
		if shared, err = harness.StartFleet(ctx, harness.FleetOptions{Replicas: 3, ProxyAPI: true, Before: storeBeforeUsher}); err != nil {
			return nil, err
		}
		return shared.Stop, nil
	}))
}
