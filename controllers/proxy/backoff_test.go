package proxy

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

func TestBackoff(t *testing.T) {
	clock := clocktesting.NewFakeClock(time.Unix(0, 0))
	l := &lifecycle{
		proxyReconciler: &proxyReconciler{options: Options{quotaBackoff: time.Minute, clock: clock}},
		proxy:           &v1alpha1.Proxy{}, host: host{provider: &v1alpha1.ProxyProvider{}},
	}
	var minutes []float64
	for range 6 {
		minutes = append(minutes, l.backOff(time.Minute).Minutes())
	}
	if diff := cmp.Diff([]float64{1, 2, 4, 8, 16, 16}, minutes); diff != "" {
		t.Error(diff)
	}
	clock.Step(15 * time.Minute)
	if l.backoffLeft() != time.Minute {
		t.Errorf("with a minute left, got %s", l.backoffLeft())
	}
	if wait := exponentialWait(time.Second, 1<<30, time.Hour); wait != time.Hour {
		t.Errorf("after very many failures, got %s", wait)
	}
}
