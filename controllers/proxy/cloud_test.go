package proxy

import (
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/providers/standin"
)

func onEachCloud(t *testing.T, test func(*simulation)) {
	t.Parallel()
	for _, kind := range []v1alpha1.ProxyProviderType{v1alpha1.ProviderHetzner, v1alpha1.ProviderEC2} {
		t.Run(string(kind), func(t *testing.T) { test(newSimulation(t, kind)) })
	}
}

// spent counts the requests to the cloud during play.
func (s *simulation) spent(span, step time.Duration, proxies ...*v1alpha1.Proxy) int {
	before := s.cloud.Requests()
	s.play(span, step, proxies...)
	return s.cloud.Requests() - before
}

func (s *simulation) wantProvider(want string, message ...string) {
	s.Helper()
	s.advance(time.Minute)
	s.checkProvider()
	s.awaitProvider(s.pp, want, message...)
}

func TestAPollIsOneListForAllProxies(t *testing.T) {
	onEachCloud(t, func(s *simulation) {
		if spent := s.spent(2*time.Minute, 10*time.Second, s.addFleet(5)...); spent != 4 {
			s.Errorf("four poll intervals took %d requests", spent)
		}
	})
}

func TestProviderFollowsItsSecret(t *testing.T) {
	onEachCloud(t, func(s *simulation) {
		s.proxies.secrets.Versions = plane.Client
		s.wantProvider("True Available")
		p, secret := s.addFleet(1)[0], s.secret("cloud")
		s.cloud.Set(func(c *standin.Settings) { c.Key = "second-key" })
		s.wantProvider("False CredentialsRejected")
		s.pass(p)
		s.want(p, "Running Unknown Unknown Unknown ProviderUnavailable")
		s.delete(secret)
		s.wantProvider("False CredentialsUnavailable", s.name+"/cloud does not exist")
		secret = &corev1.Secret{ObjectMeta: s.meta("cloud")}
		s.Create(secret)
		s.wantProvider("False CredentialsUnavailable", "lacks")

		secret.Data = standin.Secret("second-key")
		s.Must(plane.Client.Update(s.Context(), secret))
		s.wantProvider("True Available")
		s.pass(p)
		if after := s.want(p, running); after.Status.ProviderID != p.Status.ProviderID {
			s.Errorf("the instance became %s", after.Status.ProviderID)
		}
	})
}

func TestUnlistedEndpointGetsNoRequest(t *testing.T) {
	onEachCloud(t, func(s *simulation) {
		s.options.Endpoints = []string{s.cloud.Spec.Endpoint + "/other"}
		s.restart(plane.Client)
		before, p := s.cloud.Requests(), s.addSimulated()
		s.wantProvider("False EndpointNotAllowed", "--provider-endpoints")
		s.pass(p)
		s.Must(s.sweeper().sweepAll(s.Context()))
		s.want(p, "Pending False Unknown False ProviderUnavailable")
		if s.cloud.Requests() != before {
			s.Error("the endpoint was called")
		}
	})
}

func TestRateLimitPausesEveryCall(t *testing.T) {
	onEachCloud(t, func(s *simulation) {
		proxies := s.addFleet(2)
		s.cloud.Set(func(c *standin.Settings) { c.Fault = func(string) standin.Fault { return standin.Throttled } })
		s.delete(proxies[1])
		proxies = append(proxies, s.addSimulated())
		// The pauses are 5, 10, 20, 40, 80 and 160 seconds.
		if spent := s.spent(5*time.Minute, 5*time.Second, proxies...); spent != 6 {
			s.Errorf("made %d requests", spent)
		}
		s.want(proxies[0], running)
		s.want(proxies[1], "Deleting False Unknown False RateLimited")
		s.want(proxies[2], "Pending False Unknown False RateLimited")
		s.wantProvider("False RateLimited")

		s.cloud.Set(func(c *standin.Settings) { c.Fault = nil })
		s.play(10*time.Minute, time.Minute, proxies...)
		s.want(proxies[2], running)
		if s.exists(proxies[1]) {
			s.Error("the deletion did not go on")
		}
	})
}

func TestQuotaErrorIsSharedAndBacksOff(t *testing.T) {
	onEachCloud(t, func(s *simulation) {
		s.cloud.Set(func(c *standin.Settings) { c.Quota = 0 })
		proxies := []*v1alpha1.Proxy{s.addSimulated(), s.addSimulated(), s.addSimulated()}
		// One of them tries at once, and after 1, 3 and 7 minutes.
		s.play(10*time.Minute, 30*time.Second, proxies...)
		if tries := s.cloud.Requests("POST /servers", "RunInstances"); tries != 4 {
			s.Errorf("tried %d times", tries)
		}
		s.cloud.Set(func(c *standin.Settings) { c.Quota = 3 })
		for _, p := range proxies {
			s.want(p, "Pending False Unknown False QuotaExceeded")
		}
		s.play(10*time.Minute, time.Minute, proxies...)
		for _, p := range proxies {
			s.want(p, running)
		}
	})
}

func TestProviderChangeReachesOnlyNewInstances(t *testing.T) {
	onEachCloud(t, func(s *simulation) {
		old := s.addFleet(1)[0]
		s.patchProvider(`{"defaultAllowedSources": ["203.0.113.0/24"], "probeSources": ["198.51.100.7/32"], "image": "other"}`)
		s.addFleet(1)
		s.patchProvider(`{"defaultAllowedSources": null}`)
		late := s.addSimulated()
		s.play(time.Minute, 30*time.Second, old, late)
		s.want(old, running)
		s.wantMessage(s.want(late, "Failed False Unknown False InvalidSpec").Status.Conditions, "spec.allowedSources")
		var got [][]string
		for _, m := range s.cloud.Machines() {
			got = append(got, m.Firewall.Rules)
		}
		if diff := cmp.Diff([][]string{{"tcp 3128 192.0.2.0/24"}, {"tcp 3128 198.51.100.7/32", "tcp 3128 203.0.113.0/24"}}, got); diff != "" {
			s.Error(diff)
		}
	})
}

func (s *simulation) sweeper() *sweeper {
	return &sweeper{cluster: s.proxies.cluster, options: s.proxies.options, backends: s.proxies.backends, log: logr.Discard()}
}

func TestSweepOnEveryProvider(t *testing.T) {
	t.Parallel()
	for kind := range creations {
		t.Run(string(kind), func(t *testing.T) {
			c := newCrashes(t, kind)
			kept, orphan := c.addSimulated(), c.addProxy("orphan", v1alpha1.ProxySpec{Provider: c.pp.Name, Port: 8080})
			c.recover(kept, 1)
			c.until("the second instance", func() bool {
				c.play(30*time.Second, 30*time.Second, orphan)
				return summary(c.get(orphan)) == running
			})
			c.abandon(orphan)
			sweep := func(installation string, minAge time.Duration) int {
				c.options.InstallationID, c.options.sweepMinAge = installation, minAge
				c.restart(plane.Client)
				for range 3 {
					c.advance(5 * time.Minute)
					c.Must(c.sweeper().sweepAll(t.Context()))
				}
				return len(c.instances())
			}
			if sweep("another", time.Minute) != 2 || sweep(c.name, 1000*time.Hour) != 2 {
				t.Error("the instance of another installation, or a young one, was swept")
			}
			sweep(c.name, time.Minute)
			c.recover(kept, 1)
		})
	}
}
