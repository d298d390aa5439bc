package certs

import (
	"crypto/x509"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
)

func TestOffers(t *testing.T) {
	s, foreign := newSimulation(t), newSimulation(t)
	ca, leaf := decode(s.data).signer(), s.leaf()
	tests := map[string]struct {
		key, host string
		value     []byte
		later     time.Duration
		trusts    *x509.Certificate
		err       string
	}{
		"whole":             {trusts: ca},
		"early":             {later: -2 * backdate, trusts: ca},
		"no ca.crt":         {key: caBundleKey, trusts: leaf},
		"several in ca.crt": {key: caBundleKey, value: slices.Concat(foreign.data[caBundleKey], s.data[caBundleKey]), trusts: ca},
		"stray in tls.crt":  {key: corev1.TLSCertKey, value: slices.Concat(s.data[corev1.TLSCertKey], foreign.data[caBundleKey]), trusts: ca},
		"foreign ca.crt":    {key: caBundleKey, value: foreign.data[caBundleKey], err: "unknown authority"},
		"foreign key":       {key: corev1.TLSPrivateKeyKey, value: foreign.data[corev1.TLSPrivateKeyKey], err: "not a pair"},
		"expired":           {later: 2 * s.leafLifetime, err: "expired"},
		"another host":      {host: "elsewhere", err: "not elsewhere"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			data := map[string][]byte{test.key: test.value}
			for key, value := range s.data {
				if key != test.key {
					data[key] = value
				}
			}
			o, err := newIssuedCert(data, append(strings.Fields(test.host), s.hosts...), epoch.Add(test.later))
			switch {
			case (err == nil) != (test.err == "") || err != nil && !strings.Contains(err.Error(), test.err):
				t.Errorf("got %v, want %q", err, test.err)
			case err == nil && (!o.ca.Equal(test.trusts) || len(o.leaf.Certificate) != 1):
				t.Errorf("trusts %s and serves %d certificates, want %s and one", o.ca.Subject, len(o.leaf.Certificate), test.trusts.Subject)
			}
		})
	}
}

func TestPromotionSchedule(t *testing.T) {
	old, issued := newSimulation(t), newSimulation(t)
	o, err := newIssuedCert(issued.data, issued.hosts, epoch)
	if err != nil {
		t.Fatal(err)
	}
	serving := decode(old.data)
	both := state{trusted: []*x509.Certificate{o.ca, serving.signer()}, leaf: serving.leaf}
	promoted := state{trusted: both.trusted, leaf: o.leaf}
	signed, never := o.leaf.Leaf.NotBefore, time.Time{}
	tests := map[string]struct {
		state        state
		host         string
		trusted, now time.Time
		step         step
		wait         time.Duration
	}{
		"a new CA is trusted first":     {state: serving, trusted: never, now: epoch, step: stepTrustCA},
		"a webhook lacks it":            {state: both, trusted: never, now: epoch, wait: longestSleep},
		"it spreads":                    {state: both, trusted: epoch, now: epoch.Add(time.Second), wait: 29 * time.Second},
		"it has spread":                 {state: both, trusted: epoch, now: epoch.Add(30 * time.Second), step: stepPromote},
		"a fresh leaf waits for clocks": {state: both, trusted: signed.Add(-day), now: signed, wait: 30 * time.Second},
		"replicas serve from memory":    {state: state{trusted: both.trusted}, trusted: epoch, now: epoch, wait: 30 * time.Second},
		"a first leaf does not wait":    {state: state{trusted: both.trusted[:1]}, trusted: epoch, now: epoch, step: stepPromote},
		"nor one for a new host":        {state: both, host: "new", trusted: epoch, now: epoch, step: stepPromote},
		"the old CA stays for an hour":  {state: promoted, trusted: signed, now: epoch, wait: time.Hour},
		"and is then dropped":           {state: promoted, trusted: signed, now: epoch.Add(time.Hour), step: stepRetireCAs},
		"a settled state is left as is": {state: state{trusted: both.trusted[:1], leaf: o.leaf}, trusted: epoch, now: epoch, wait: longestSleep},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			p := old.planner
			p.hosts = append(strings.Fields(test.host), p.hosts...)
			if got := p.planPromotion(test.state, *o, test.trusted, epoch, test.now); got.step != test.step || got.wake.Sub(test.now) != test.wait {
				t.Errorf("got %q and a wait of %s, want %q and %s", got.step, got.wake.Sub(test.now), test.step, test.wait)
			}
		})
	}
}

func TestAnOutdatedOfferIsOnlyALastResort(t *testing.T) {
	old, issued := newSimulation(t), newSimulation(t)
	o, err := newIssuedCert(issued.data, issued.hosts, epoch)
	if err != nil {
		t.Fatal(err)
	}
	o.outdated = true
	i := &issuer{planner: old.planner}
	if got := i.promote(o, decode(old.data), nil, epoch).step; got != stepNone {
		t.Errorf("got %q with a leaf to serve, want no step", got)
	}
	if got := i.promote(o, state{}, nil, epoch).step; got != stepTrustCA {
		t.Errorf("got %q with nothing to serve, want %q", got, stepTrustCA)
	}
}

func TestAWaitThatLastsBecomesAnError(t *testing.T) {
	var isError []bool
	log := funcr.New(func(_, line string) { isError = append(isError, strings.Contains(line, `"error"=`)) }, funcr.Options{})
	var f failures
	for _, after := range []time.Duration{0, time.Second, issuanceTimeout} {
		f.add(log, waitingError{errors.New("not ready")}, epoch.Add(after))
	}
	if diff := cmp.Diff([]bool{false, true}, isError); diff != "" {
		t.Errorf("which lines are errors (-want +got):\n%s", diff)
	}
}
