package audit

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

var (
	checked    = gauge("usher_audit_checked", "Stored objects that a policy matches.")
	violations = gauge("usher_audit_violations", "Stored objects that break a policy.")
	undecided  = gauge("usher_audit_undecided", "Stored objects on which a policy could not be evaluated.")
	lastAudit  = prometheus.NewGauge(prometheus.GaugeOpts{Name: "usher_audit_timestamp_seconds", Help: "When an audit last ended."})
	// exported has the names of the policies that have series.
	exported sync.Map
)

func gauge(name, help string) *prometheus.GaugeVec {
	return prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, []string{"policy"})
}

var registerMetrics = sync.OnceFunc(func() { metrics.Registry.MustRegister(checked, violations, undecided, lastAudit) })

func exportMetrics(name string, result *v1alpha1.PolicyAudit) {
	exported.Store(name, true)
	checked.WithLabelValues(name).Set(float64(result.Checked))
	violations.WithLabelValues(name).Set(float64(result.Violations))
	undecided.WithLabelValues(name).Set(float64(result.Undecided))
}

func keepMetricsOf(policies []v1alpha1.Policy) {
	exists := map[any]bool{}
	for i := range policies {
		exists[policies[i].Name] = true
	}
	for name := range exported.Range {
		if !exists[name] {
			exported.Delete(name)
			for _, g := range []*prometheus.GaugeVec{checked, violations, undecided} {
				g.DeleteLabelValues(name.(string))
			}
		}
	}
}
