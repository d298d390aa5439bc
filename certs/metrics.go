package certs

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

// expiryGauge is shared by every Setup in a process.
var expiryGauge = sync.OnceValue(func() *prometheus.GaugeVec {
	return promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "usher_certificate_expiry_timestamp_seconds",
		Help: "When the loaded serving certificate, and the CA that signed it, expire, in Unix time.",
	}, []string{"certificate"})
})
