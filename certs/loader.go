package certs

import (
	"context"
	"errors"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
)

// loader copies the Secret into a Source.
type loader struct {
	api    clients
	source *Source
	expiry *prometheus.GaugeVec
	log    logr.Logger
}

// NeedLeaderElection is false because every replica serves.
func (*loader) NeedLeaderElection() bool { return false }

// Start follows the Secret until the context ends.
func (l *loader) Start(ctx context.Context) error {
	secretWatch(l.api, l.source.secret).run(logr.NewContext(ctx, l.log), func(object any) {
		if secret, ok := object.(*corev1.Secret); ok {
			if err := l.load(secret.Data); err != nil {
				l.log.Error(err, "Ignoring the Secret until the leader repairs it")
			}
		}
	})
	return nil
}

func (l *loader) load(data map[string][]byte) error {
	s := decode(data).withoutExpired(l.source.clock.Now())
	if len(s.trusted) == 0 {
		return errors.New(caBundleKey + " holds no unexpired certificate")
	}
	// The issuer leaves the leaf empty until a new CA is trusted.
	pending := len(data[corev1.TLSCertKey]) == 0
	ca := s.leafCA()
	if ca == nil && !pending {
		return errors.New("tls.crt and tls.key are not an unexpired pair signed by a CA in " + caBundleKey)
	}
	bundle := encodeCertificates(s.trusted...)
	l.source.bundle.Store(&bundle)
	if pending {
		return nil
	}
	l.expiry.WithLabelValues("ca").Set(float64(ca.NotAfter.Unix()))
	l.expiry.WithLabelValues("serving").Set(float64(s.leaf.Leaf.NotAfter.Unix()))
	if previous := l.source.leaf.Swap(s.leaf); previous == nil || !previous.Leaf.Equal(s.leaf.Leaf) {
		l.log.Info("Loaded a serving certificate", "serial", s.leaf.Leaf.SerialNumber.Text(16), "expires", s.leaf.Leaf.NotAfter)
	}
	return nil
}
