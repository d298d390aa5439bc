package certs

import (
	"crypto/x509"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	clocktesting "k8s.io/utils/clock/testing"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// simulation runs the planner against webhooks that take up each bundle at once.
type simulation struct {
	planner
	t            *testing.T
	clock        *clocktesting.FakeClock
	data         map[string][]byte
	injected     []*x509.Certificate
	trustedSince time.Time
	steps        []string
}

// newSimulation returns one that has just issued its first leaf.
func newSimulation(t *testing.T) *simulation {
	s := &simulation{
		planner: planner{hosts: []string{"usher.usher-system.svc", "::1"}, caLifetime: 300 * time.Hour, leafLifetime: 90 * time.Hour},
		t:       t,
		clock:   clocktesting.NewFakeClock(epoch),
	}
	s.expect(0, at("0s", stepNewCA), at("0s", stepNewLeaf))
	return s
}

// run takes every step that is due within the duration.
func (s *simulation) run(d time.Duration) {
	s.t.Helper()
	start := s.clock.Now()
	for range 1000 {
		now := s.clock.Now()
		current := usableState(decode(s.data), s.injected, now)
		next, wake := s.decide(current, s.trustedSince, now)
		current, err := s.apply(next, current, now)
		if err == nil {
			s.data, err = current.encode()
		}
		if err != nil {
			s.t.Fatal(err)
		}
		if !slices.ContainsFunc(s.injected, current.signer().Equal) {
			s.trustedSince = now
		}
		s.injected = current.trusted
		if next != stepNone {
			s.steps = append(s.steps, fmt.Sprint(now.Sub(start), " ", next))
		}
		s.clock.SetTime(earliest(wake, start.Add(d)))
		if wake.After(start.Add(d)) {
			return
		}
	}
	s.t.Fatalf("the planner never settles: %v", s.steps[:min(10, len(s.steps))])
}

func (s *simulation) expect(d time.Duration, want ...string) {
	s.t.Helper()
	s.steps = nil
	s.run(d)
	if diff := cmp.Diff(want, s.steps); diff != "" {
		s.t.Errorf("steps (-want +got):\n%s", diff)
	}
}

func (s *simulation) leaf() *x509.Certificate { return decode(s.data).leaf.Leaf }

func (s *simulation) verify(leaf *x509.Certificate) error {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(s.data[caBundleKey])
	_, err := leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: "usher.usher-system.svc", CurrentTime: s.clock.Now()})
	return err
}

func at(offset string, s step) string { return offset + " " + string(s) }

func TestRotationSchedule(t *testing.T) {
	newSimulation(t).expect(270*time.Hour,
		at("60h0m0s", stepNewLeaf),
		at("120h0m0s", stepNewLeaf),
		at("180h0m0s", stepNewLeaf),
		at("200h0m0s", stepNewCA),
		at("200h0m30s", stepNewLeaf),
		at("201h0m30s", stepRetireCAs),
		at("260h0m30s", stepNewLeaf),
	)
}

func TestALaggingReplicaIsAlwaysTrusted(t *testing.T) {
	for _, lifetimes := range [][2]time.Duration{{minLifetime, minLifetime}, {time.Minute, 25 * time.Second}, {360 * day, 90 * day}} {
		t.Run(fmt.Sprint(lifetimes), func(t *testing.T) {
			s := newSimulation(t)
			s.caLifetime, s.leafLifetime, s.data, s.injected = lifetimes[0], lifetimes[1], nil, nil
			s.run(0)
			serials := map[string]bool{}
			for s.clock.Since(epoch) < 4*s.caLifetime {
				// Long stretches with nothing due are skipped, up to just before the next step.
				_, wake := s.decide(decode(s.data), s.trustedSince, s.clock.Now())
				s.run(max(0, wake.Sub(s.clock.Now())-s.propagation()))
				served := s.leaf()
				s.run(s.overlap() / 2)
				if err := s.verify(served); err != nil {
					t.Fatalf("after %s: %v", s.clock.Since(epoch), err)
				}
				serials[decode(s.data).signer().SerialNumber.String()] = true
			}
			if len(serials) < 6 {
				t.Errorf("saw %d CAs, want 6 or more", len(serials))
			}
		})
	}
}

func TestHealing(t *testing.T) {
	rotation := []string{at("0s", stepNewCA), at("30s", stepNewLeaf), at("1h0m30s", stepRetireCAs)}
	reissue := []string{at("0s", stepNewLeaf)}
	garbage := []byte("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n")
	foreign := newSimulation(t).data
	tests := map[string]struct {
		change func(*simulation)
		want   []string
	}{
		"deleted":          {func(s *simulation) { s.data = nil }, rotation},
		"CA key damaged":   {func(s *simulation) { s.data[caKeyKey] = garbage }, rotation},
		"CA key foreign":   {func(s *simulation) { s.data[caKeyKey] = foreign[caKeyKey] }, rotation},
		"bundle damaged":   {func(s *simulation) { s.data[caBundleKey] = garbage }, nil},
		"leaf damaged":     {func(s *simulation) { s.data[corev1.TLSCertKey] = garbage }, reissue},
		"leaf key foreign": {func(s *simulation) { s.data[corev1.TLSPrivateKeyKey] = foreign[corev1.TLSPrivateKeyKey] }, reissue},
		"leaf foreign": {func(s *simulation) {
			s.data[corev1.TLSCertKey], s.data[corev1.TLSPrivateKeyKey] = foreign[corev1.TLSCertKey], foreign[corev1.TLSPrivateKeyKey]
		}, reissue},
		"host added":        {func(s *simulation) { s.hosts = append(s.hosts, "127.0.0.1") }, reissue},
		"host removed":      {func(s *simulation) { s.hosts = s.hosts[:1] }, reissue},
		"hosts respelt":     {func(s *simulation) { s.hosts = []string{"0:0::1", "::1", "Usher.usher-system.svc"} }, nil},
		"caBundle tampered": {func(s *simulation) { s.injected = append(s.injected, decode(foreign).signer()) }, nil},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			s := newSimulation(t)
			test.change(s)
			s.expect(2*time.Hour, test.want...)
			if err := s.verify(s.leaf()); err != nil || len(s.injected) != 1 {
				t.Errorf("got %d CAs and %v, want one CA that vouches for the leaf", len(s.injected), err)
			}
		})
	}
}

func TestASecretDeletedMidRotationKeepsEveryServedLeafTrusted(t *testing.T) {
	s := newSimulation(t)
	var served []*x509.Certificate
	for range 2 {
		served = append(served, s.leaf())
		s.data = nil
		s.run(time.Minute)
	}
	for i, leaf := range served {
		if err := s.verify(leaf); err != nil {
			t.Errorf("leaf %d: %v", i, err)
		}
	}
	s.run(time.Hour)
	for i, leaf := range served {
		if s.verify(leaf) == nil {
			t.Errorf("leaf %d is still trusted an hour later", i)
		}
	}
}

func TestNoLeafOfAnUntrustedCA(t *testing.T) {
	s := newSimulation(t)
	s.run(200 * time.Hour)
	if next, _ := s.decide(decode(s.data), time.Time{}, s.clock.Now().Add(10*time.Hour)); next != stepNone {
		t.Errorf("got step %q while a webhook distrusts the new CA", next)
	}
}

func TestAColdStartAfterExpiryDoesNotWait(t *testing.T) {
	s := newSimulation(t)
	s.clock.Step(100 * time.Hour)
	s.expect(0, at("0s", stepNewLeaf))
	s.clock.Step(1000 * time.Hour)
	s.expect(0, at("0s", stepNewCA), at("0s", stepNewLeaf))
}
