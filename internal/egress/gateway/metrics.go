package gateway

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// metrics have no label that a client or a URL can fill.
type metrics struct {
	registry                         *prometheus.Registry
	requests, bytes, errors, refused *prometheus.CounterVec
	up                               *prometheus.GaugeVec
	connections                      prometheus.Gauge
}

func newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	return &metrics{
		registry:    registry,
		requests:    counter("usher_gateway_requests_total", "Requests and tunnels that were tried on a member.", "member"),
		bytes:       counter("usher_gateway_bytes_total", "Bytes sent to and received from a member.", "member", "direction"),
		errors:      counter("usher_gateway_errors_total", "Tries on a member that failed.", "member", "reason"),
		refused:     counter("usher_gateway_refused_total", "Requests that the gateway refused itself.", "reason"),
		up:          with.NewGaugeVec(prometheus.GaugeOpts{Name: "usher_gateway_member_up", Help: "0 while a member is skipped, else 1."}, []string{"member"}),
		connections: with.NewGauge(prometheus.GaugeOpts{Name: "usher_gateway_connections", Help: "Open connections of clients."}),
	}
}

// forget drops a member's series, or rotation would add to them without end.
func (m *metrics) forget(member string) {
	for _, series := range []*prometheus.MetricVec{m.requests.MetricVec, m.bytes.MetricVec, m.errors.MetricVec, m.up.MetricVec} {
		series.DeletePartialMatch(prometheus.Labels{"member": member})
	}
}
