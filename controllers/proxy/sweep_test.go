package proxy

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/go-logr/logr"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// abandon deletes a Proxy behind the back of an Usher that is stopped.
func (h *harness) abandon(p *v1alpha1.Proxy) {
	h.Helper()
	h.patch(p, `{"metadata": {"finalizers": null}}`)
	h.delete(p)
}

func TestSweepDeletesOnlyOrphans(t *testing.T) {
	h := newHarness(t)
	h.options.InstallationID = ""
	h.options.sweepInterval, h.options.sweepMinAge = 20*time.Millisecond, time.Nanosecond
	kept, orphan := h.start().addRunning("kept"), h.addRunning("orphan")
	h.stop()
	h.abandon(orphan)
	h.start().until("the sweep", func() bool { return h.spy.count("delete") > 0 })
	h.awaitPasses()
	h.wantChanges("create "+instanceName(kept), "create "+instanceName(orphan), "delete "+instanceName(orphan))
	h.wantInstances(1)
	h.wantTraffic(kept)
}

func TestSweepHoldsBackWhenInDoubt(t *testing.T) {
	h := newHarness(t).start()
	orphan := h.addRunning("orphan")
	h.stop()
	h.abandon(orphan)
	errList := errors.New("list failed")
	failing := interceptor.NewClient(plane.Client, interceptor.Funcs{
		List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error { return errList },
	})
	for _, c := range []struct {
		name    string
		live    client.Reader
		faults  faults
		age     time.Duration
		err     error
		deletes int
	}{
		{name: "too young", live: plane.Client},
		{name: "instances not listed", live: plane.Client, faults: faults{list: errList}, age: time.Hour, err: errList},
		{name: "parts not listed", live: plane.Client, faults: faults{parts: errList}, age: time.Hour, err: errList},
		{name: "Proxies not listed", live: failing, age: time.Hour, err: errList},
		{name: "no doubt", live: plane.Client, age: time.Hour, deletes: 1},
	} {
		h.spy.set(c.faults)
		o := Options{sweepMinAge: time.Hour, clock: clocktesting.NewFakeClock(time.Now().Add(c.age))}
		s := &sweeper{cluster: cluster{live: c.live}, options: o, log: logr.Discard()}
		if _, err := s.sweep(t.Context(), newBackend(h.name, h.spy, o)); !errors.Is(err, c.err) || h.spy.count("delete") != c.deletes {
			t.Fatalf("%s: got %v after %v", c.name, err, h.spy.changes())
		}
	}
}
