package certs

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

// Source holds the last usable content of the Secret, and keeps it when the
// Secret is deleted or damaged. It is safe for concurrent use.
type Source struct {
	secret types.NamespacedName
	clock  clock.PassiveClock
	leaf   atomic.Pointer[tls.Certificate]
	bundle atomic.Pointer[[]byte]
}

// GetCertificate is for tls.Config.
func (s *Source) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	leaf := s.leaf.Load()
	if leaf == nil {
		return nil, fmt.Errorf("no serving certificate yet in Secret %s; if this lasts, read the leader's log", s.secret)
	}
	return leaf, nil
}

// CABundle returns the CAs that a client must trust, as PEM, or nil until they are loaded.
func (s *Source) CABundle() []byte {
	if bundle := s.bundle.Load(); bundle != nil {
		return bytes.Clone(*bundle)
	}
	return nil
}

// Ready is a readiness check. It passes while there is an unexpired certificate to serve.
func (s *Source) Ready(*http.Request) error {
	leaf, err := s.GetCertificate(nil)
	if err != nil {
		return err
	}
	if expired(leaf.Leaf, s.clock.Now()) {
		return fmt.Errorf("the serving certificate from Secret %s expired at %s; read the leader's log for why it was not renewed",
			s.secret, leaf.Leaf.NotAfter.Format(time.RFC3339))
	}
	return nil
}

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

// expiryGauge is shared by every Setup in a process.
var expiryGauge = sync.OnceValue(func() *prometheus.GaugeVec {
	return promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "usher_certificate_expiry_timestamp_seconds",
		Help: "When the loaded serving certificate, and the CA that signed it, expire, in Unix time.",
	}, []string{"certificate"})
})
