package budget

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

var (
	usedDesc  = prometheus.NewDesc("usher_budget_used", "What stored objects hold of a budget.", []string{"budget", "resource"}, nil)
	limitDesc = prometheus.NewDesc("usher_budget_limit", "A budget's limit.", []string{"budget", "resource"}, nil)
	// lastSettled maps a name to the budget as it was last settled.
	lastSettled sync.Map
)

var registerMetrics = sync.OnceFunc(func() { metrics.Registry.MustRegister(collector{}) })

func exportMetrics(b *v1alpha1.Budget) { lastSettled.Store(b.Name, b) }
func forgetMetrics(name string)        { lastSettled.Delete(name) }

// collector reads at scrape time, so a limit that is removed leaves no series behind.
type collector struct{}

func (collector) Describe(out chan<- *prometheus.Desc) {
	out <- usedDesc
	out <- limitDesc
}

func (collector) Collect(out chan<- prometheus.Metric) {
	for _, value := range lastSettled.Range {
		b := value.(*v1alpha1.Budget)
		for name, limit := range b.Spec.Limits {
			used := b.Status.Used[name]
			out <- prometheus.MustNewConstMetric(usedDesc, prometheus.GaugeValue, used.AsApproximateFloat64(), b.Name, string(name))
			out <- prometheus.MustNewConstMetric(limitDesc, prometheus.GaugeValue, limit.AsApproximateFloat64(), b.Name, string(name))
		}
	}
}
