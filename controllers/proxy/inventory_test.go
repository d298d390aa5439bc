package proxy

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	clocktesting "k8s.io/utils/clock/testing"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/provider"
	"github.com/usher-k8s/usher/internal/egress/provider/hetzner"
	"github.com/usher-k8s/usher/test/providers/standin"
)

// pagedList has a provider's timing, and counts the pages of its lists.
type pagedList struct {
	provider.Provider
	instances []provider.Instance
	pages     int
}

func (l *pagedList) List(context.Context) ([]provider.Instance, error) {
	l.pages += (len(l.instances) + 49) / 50
	return l.instances, nil
}

// hetznerTiming gives a provider of which only the Timing is used.
func hetznerTiming(t *testing.T) provider.Provider {
	t.Helper()
	cloud := standin.New(t, v1alpha1.ProviderHetzner, clocktesting.NewFakeClock(time.Now()))
	timed, err := hetzner.Open(t.Context(), provider.Account{Spec: cloud.Spec, Secret: standin.Secret("unused")})
	if err != nil {
		t.Fatal(err)
	}
	return timed
}

func TestListsKeepToHalfOfHetznersLimit(t *testing.T) {
	timed := hetznerTiming(t)
	for size, want := range map[int]int{1: 600, 1000: 1600, 5000: 1800} {
		list, clock := &pagedList{Provider: timed}, clocktesting.NewFakeClock(time.Now())
		for i := range size {
			list.instances = append(list.instances, provider.Instance{Name: fmt.Sprint(i)})
		}
		b := newBackend(t.Name(), list, Options{clock: clock})
		// For an hour, some Proxy wants the newest state every second.
		for range 3600 {
			if err := b.check(t.Context(), 0); err != nil {
				t.Fatal(err)
			}
			clock.Step(time.Second)
		}
		if list.pages != want {
			t.Errorf("%d instances took %d requests, want %d", size, list.pages, want)
		}
	}
}

// stuck lists nothing, fails every get, and never finishes a delete.
type stuck struct {
	pagedList
	calls int
}

func (s *stuck) Get(context.Context, string) (provider.Instance, error) {
	s.calls++
	return provider.Instance{}, errors.New("connection reset")
}

func (s *stuck) Delete(context.Context, string) error {
	s.calls++
	return nil
}

func TestStuckCallsSpareTheRateLimit(t *testing.T) {
	p, clock := &stuck{pagedList: pagedList{Provider: hetznerTiming(t)}}, clocktesting.NewFakeClock(time.Now())
	b := newBackend(t.Name(), p, Options{clock: clock})
	// callsIn counts what reaches the provider when a pass runs every second.
	callsIn := func(span time.Duration, pass func()) int {
		p.calls = 0
		for range span / time.Second {
			pass()
			clock.Step(time.Second)
		}
		return p.calls
	}
	remove := func() {
		if gone, err := b.remove(t.Context(), "a"); gone || err != nil {
			t.Fatalf("got %t, %v", gone, err)
		}
	}
	if first, _, later := callsIn(20*time.Second, remove), callsIn(time.Hour, remove), callsIn(time.Hour, remove); first != 4 || later != 30 {
		t.Errorf("a delete took %d steps in its first 20 seconds and %d in its second hour, want 4 and 30", first, later)
	}
	gets := callsIn(time.Minute, func() {
		if _, err := b.find(t.Context(), "a", time.Time{}, 0); err == nil {
			t.Fatal("a failed get found the instance")
		}
	})
	if gets != 12 {
		t.Errorf("a failing get was sent %d times in a minute, want 12", gets)
	}
}
