package budget

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
)

var (
	byLimit     = []string{"budget", "resource"}
	usedDesc    = prometheus.NewDesc("usher_budget_used", "What stored objects hold of a budget.", byLimit, nil)
	limitDesc   = prometheus.NewDesc("usher_budget_limit", "A budget's limit.", byLimit, nil)
	idleDesc    = prometheus.NewDesc("usher_budget_reserved_idle", "The part of a budget's usage that requests hold and no pod has taken up.", byLimit, nil)
	waitingDesc = prometheus.NewDesc("usher_budget_waiting", "What pods that wait behind a scheduling gate will ask of a budget.", byLimit, nil)

	hoursUsedDesc  = prometheus.NewDesc("usher_budget_hours_used", "The resource-hours that a budget has spent in this period.", byLimit, nil)
	hoursLimitDesc = prometheus.NewDesc("usher_budget_hours_limit", "The resource-hours that a budget has in a period.", byLimit, nil)
	sinceDesc      = prometheus.NewDesc("usher_budget_period_start_timestamp_seconds", "When a budget's period began.", []string{"budget"}, nil)
	untilDesc      = prometheus.NewDesc("usher_budget_period_end_timestamp_seconds", "When a budget's hours come back.", []string{"budget"}, nil)
	// lastSettled maps a name to a settled.
	lastSettled sync.Map
)

// settled is a budget as it was last settled, and the view that it was settled from.
type settled struct {
	*v1alpha1.Budget
	view budget.View
}

var registerMetrics = sync.OnceFunc(func() { metrics.Registry.MustRegister(collector{}) })

func exportMetrics(b *v1alpha1.Budget, view budget.View) { lastSettled.Store(b.Name, settled{b, view}) }
func forgetMetrics(name string)                          { lastSettled.Delete(name) }

// collector reads at scrape time, so a limit that is removed leaves no series behind.
type collector struct{}

func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{usedDesc, limitDesc, idleDesc, waitingDesc, hoursUsedDesc, hoursLimitDesc, sinceDesc, untilDesc} {
		out <- desc
	}
}

func (collector) Collect(out chan<- prometheus.Metric) {
	for _, value := range lastSettled.Range {
		b := value.(settled)
		values := map[*prometheus.Desc]corev1.ResourceList{usedDesc: b.Status.Used, limitDesc: b.Spec.Limits}
		b.view.With(func(u *budget.Usage) { values[idleDesc], values[waitingDesc] = u.Idle(b.Budget), u.Gated(b.Budget) })
		for name := range b.Spec.Limits {
			for desc, list := range values {
				out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, new(list[name]).AsApproximateFloat64(), b.Name, string(name))
			}
		}
		collectHours(out, b.Budget, time.Now())
	}
}

func collectHours(out chan<- prometheus.Metric, b *v1alpha1.Budget, now time.Time) {
	if b.Spec.Hours == nil {
		return
	}
	since, until := budget.PeriodOf(b, now)
	out <- prometheus.MustNewConstMetric(sinceDesc, prometheus.GaugeValue, float64(since.Unix()), b.Name)
	out <- prometheus.MustNewConstMetric(untilDesc, prometheus.GaugeValue, float64(until.Unix()), b.Name)
	used := budget.HoursUsed(b, now)
	for name, limit := range b.Spec.Hours.Limits {
		out <- prometheus.MustNewConstMetric(hoursUsedDesc, prometheus.GaugeValue, new(used[name]).AsApproximateFloat64(), b.Name, string(name))
		out <- prometheus.MustNewConstMetric(hoursLimitDesc, prometheus.GaugeValue, limit.AsApproximateFloat64(), b.Name, string(name))
	}
}
