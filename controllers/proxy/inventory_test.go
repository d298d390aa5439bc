package proxy

import (
	"context"
	"fmt"
	"testing"
	"time"

	clocktesting "k8s.io/utils/clock/testing"

	"github.com/usher-k8s/usher/internal/provider"
	"github.com/usher-k8s/usher/internal/provider/hetzner"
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

func TestListsKeepToHalfOfHetznersLimit(t *testing.T) {
	timed, err := hetzner.Open(t.Context(), provider.Account{Secret: standin.Secret("unused")})
	if err != nil {
		t.Fatal(err)
	}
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
