package certs

import (
	"bytes"
	"maps"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
)

func loaded(t *testing.T, s *simulation) *loader {
	t.Helper()
	expiry := expiryGauge()
	l := &loader{source: &Source{clock: s.clock}, expiry: expiry, log: logr.Discard()}
	if l.source.Ready(nil) == nil || l.source.CABundle() != nil {
		t.Error("an empty Source is ready or has a bundle")
	}
	if err := l.load(s.data); err != nil {
		t.Fatal(err)
	}
	return l
}

func TestADamagedSecretIsNotLoaded(t *testing.T) {
	s, foreign := newSimulation(t), newSimulation(t)
	for _, key := range []string{caBundleKey, corev1.TLSCertKey, corev1.TLSPrivateKeyKey} {
		for name, value := range map[string][]byte{"garbage": []byte("garbage"), "foreign": foreign.data[key]} {
			l, data := loaded(t, s), maps.Clone(s.data)
			data[key] = value
			if l.load(data) == nil {
				t.Errorf("%s %s gave no error", name, key)
			}
			if !l.source.leaf.Load().Leaf.Equal(s.leaf()) || !bytes.Equal(l.source.CABundle(), s.data[caBundleKey]) {
				t.Errorf("%s %s replaced what was loaded", name, key)
			}
		}
	}
}

func TestReadyEndsWhenTheLeafExpires(t *testing.T) {
	s := newSimulation(t)
	source := loaded(t, s).source
	s.clock.Step(s.leafLifetime - time.Second)
	if err := source.Ready(nil); err != nil {
		t.Error(err)
	}
	s.clock.Step(time.Second)
	if source.Ready(nil) == nil {
		t.Error("ready with an expired leaf")
	}
}

func TestExpiryMetric(t *testing.T) {
	s := newSimulation(t)
	loaded(t, s)
	// A second call must return the gauge that the first one set.
	gauge := expiryGauge()
	for label, lifetime := range map[string]time.Duration{"ca": s.caLifetime, "serving": s.leafLifetime} {
		if got, want := testutil.ToFloat64(gauge.WithLabelValues(label)), float64(epoch.Add(lifetime).Unix()); got != want {
			t.Errorf("%s: got %.0f, want %.0f", label, got, want)
		}
	}
}
