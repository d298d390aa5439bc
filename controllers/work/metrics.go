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

// Describe and Collect read at scrape time, so a cluster that is gone leaves no series behind.
func (*fleet) Describe(out chan<- *prometheus.Desc) {
	out <- worksDesc
	out <- readyDesc
	out <- informersDesc
}

func (f *fleet) Collect(out chan<- prometheus.Metric) {
	for _, metric := range f.snapshot() {
		out <- metric
	}
}

func (f *fleet) snapshot() (all []prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value int, labels ...string) {
		all = append(all, prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...))
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	counts := map[string]map[v1alpha1.Health]int{}
	for cluster, l := range f.links {
		ready, informers := 0, 0
		if l.connection != nil {
			ready, informers = 1, l.connection.Informers()
		}
		gauge(readyDesc, ready, cluster)
		gauge(informersDesc, informers, cluster)
		counts[cluster] = map[v1alpha1.Health]int{}
	}
	for _, w := range f.works {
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
