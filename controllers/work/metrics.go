package work

import (
	"cmp"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

var (
	worksDesc     = prometheus.NewDesc("usher_works", "Works, by member cluster and health.", []string{"cluster", "health"}, nil)
	readyDesc     = prometheus.NewDesc("usher_member_cluster_ready", "1 if a member cluster answers, or else 0.", []string{"cluster"}, nil)
	informersDesc = prometheus.NewDesc("usher_member_informers", "Kinds being watched on a member cluster.", []string{"cluster"}, nil)
)

// collector reads at scrape time, so a cluster that is gone leaves no series behind.
type collector struct{ fleet *fleet }

func (collector) Describe(out chan<- *prometheus.Desc) {
	out <- worksDesc
	out <- readyDesc
	out <- informersDesc
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	for _, metric := range c.snapshot() {
		out <- metric
	}
}

func (c collector) snapshot() (all []prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value int, labels ...string) {
		all = append(all, prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...))
	}
	c.fleet.mu.Lock()
	defer c.fleet.mu.Unlock()
	counts := map[string]map[v1alpha1.Health]int{}
	for cluster, l := range c.fleet.links {
		ready, informers := 0, 0
		if l.connection != nil {
			ready, informers = 1, l.connection.Informers()
		}
		gauge(readyDesc, ready, cluster)
		gauge(informersDesc, informers, cluster)
		counts[cluster] = map[v1alpha1.Health]int{}
	}
	for _, w := range c.fleet.works {
		if counts[w.cluster] == nil {
			counts[w.cluster] = map[v1alpha1.Health]int{}
		}
		counts[w.cluster][cmp.Or(w.health, v1alpha1.HealthUnknown)]++
	}
	for cluster, count := range counts {
		for _, health := range []v1alpha1.Health{v1alpha1.HealthHealthy, v1alpha1.HealthUnhealthy, v1alpha1.HealthUnknown} {
			gauge(worksDesc, count[health], cluster, string(health))
		}
	}
	return all
}
