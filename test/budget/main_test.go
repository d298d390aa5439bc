// Package budget tests Budgets on a real control plane, with three replicas of the webhooks.
package budget

import (
	"context"
	"os"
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

func TestMain(m *testing.M) {
	os.Exit(controlplane.Share(m, func(ctx context.Context) (stop func() error, err error) {
		if shared, err = harness.StartFleet(ctx, harness.FleetOptions{
			ControlPlane: controlplane.Options{Scheduler: true, ControllerManager: true}, Replicas: 3, ProxyAPI: true, Before: storeBeforeUsher,
		}); err != nil {
			return nil, err
		}
		return shared.Stop, nil
	}))
}
