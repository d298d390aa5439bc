package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

const unreachable = "Running True False False Unreachable"

// attempts gives each Proxy's attempt, in order of size.
func (s *simulation) attempts(proxies []*v1alpha1.Proxy) string {
	var attempts []int64
	for _, p := range proxies {
		attempts = append(attempts, s.get(p).Status.Attempt)
	}
	slices.Sort(attempts)
	return fmt.Sprint(attempts)
}

func TestUnhealthyProxiesAreReplacedAFewAtATime(t *testing.T) {
	s := newSimulation(t, v1alpha1.ProviderHetzner)
	proxies, broken := s.addFleet(5), ""
	for _, p := range proxies[1:] {
		broken += " " + hostPort(p)
	}
	s.answering = func(address string) bool { return !strings.Contains(broken, " "+address) }
	s.play(9*time.Minute, time.Minute, proxies...)
	s.want(proxies[1], unreachable)
	if s.attempts(proxies) != "[1 1 1 1 1]" {
		t.Fatalf("before the deadline, the attempts are %s", s.attempts(proxies))
	}
	most := 0
	for range 20 {
		s.play(30*time.Second, 30*time.Second, proxies...)
		most = max(most, len(slices.DeleteFunc(slices.Clone(proxies), func(p *v1alpha1.Proxy) bool { return s.get(p).Status.Phase == v1alpha1.ProxyRunning })))
	}
	if most != 2 || s.attempts(proxies) != "[1 2 2 2 2]" {
		t.Errorf("%d were replaced at once, and the attempts are %s", most, s.attempts(proxies))
	}
	for _, p := range proxies {
		s.want(p, running)
	}
	if got := metric(t, replacements, "usher_proxy_replacements_total", s.pp.Name); got != "Unhealthy=4" {
		t.Errorf("got the replacements %q", got)
	}
}

func TestBlindProbeCannotDestroyTheFleet(t *testing.T) {
	s := newSimulation(t, v1alpha1.ProviderHetzner)
	proxies := s.addFleet(4)
	s.answering = func(string) bool { return false }
	wantAfterHours := func(want string) {
		t.Helper()
		for range 3 {
			s.restart(plane.Client)
			s.play(time.Hour, 15*time.Minute, proxies...)
		}
		if got := s.attempts(proxies); got != want {
			t.Fatalf("got the attempts %s, want %s", got, want)
		}
	}
	wantAfterHours("[1 1 2 2]")
	s.wantMessage(s.want(proxies[0], unreachable).Status.Conditions, "probeSources", "will not be again")
	s.wantMessage(s.want(proxies[3], unreachable).Status.Conditions, "maxReplacements is 2")

	// Each try at mending the provider is tested on the same two.
	s.patchProvider(`{"probeSources": ["198.51.100.7/32"]}`)
	wantAfterHours("[1 1 3 3]")
	s.patchProvider(`{"maxReplacements": 0}`)
	wantAfterHours("[1 1 3 3]")
}

func TestCapHoldsAmongConcurrentWorkers(t *testing.T) {
	h := newHarness(t)
	h.patch(h.provider(), `{"spec": {"replaceAfterSeconds": 1, "maxReplacements": 1}}`)
	h.options.network.Dial = func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("no route") }
	proxies := []*v1alpha1.Proxy{h.addManaged("a"), h.addManaged("b"), h.addManaged("c"), h.addManaged("d")}
	h.start().until("every Proxy to be replaced or to wait", func() bool {
		return !slices.ContainsFunc(proxies, func(p *v1alpha1.Proxy) bool {
			ready := meta.FindStatusCondition(h.get(p).Status.Conditions, v1alpha1.ConditionReady)
			return ready == nil || !strings.Contains(ready.Message, "will not be again") && !strings.Contains(ready.Message, "waits for others")
		})
	})
	if h.spy.count("delete") != 1 {
		t.Errorf("got the provider calls %v", h.spy.changes())
	}
}
