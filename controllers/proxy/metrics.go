package proxy

import (
	"cmp"
	"errors"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/provider"
)

const stuckAfter = 15 * time.Minute

var (
	proxiesDesc = prometheus.NewDesc("usher_proxies", "Proxies in each phase. An External one has no provider.", []string{"provider", "phase"}, nil)
	stuckDesc   = prometheus.NewDesc("usher_proxies_stuck", "Proxies that are not Ready, or being deleted, for over 15 minutes.", []string{"provider"}, nil)
	calls       = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "usher_provider_requests_total", Help: "Calls to a proxy provider. A list counts once, whatever its pages.",
	}, []string{"provider", "operation", "result"})
	replacements = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "usher_proxy_replacements_total", Help: "Instances that were deleted to make way for another.",
	}, []string{"provider", "reason"})
	proxyMetrics = &proxyCollector{proxies: map[client.ObjectKey]proxyState{}}
)

var registerMetrics = sync.OnceFunc(func() { metrics.Registry.MustRegister(proxyMetrics, calls, replacements) })

var results = map[error]string{
	nil:                     "success",
	provider.ErrNotFound:    "not_found",
	provider.ErrQuota:       "quota",
	provider.ErrBadSpec:     "bad_spec",
	provider.ErrThrottled:   "throttled",
	provider.ErrCredentials: "unauthorized",
}

func countRequest(providerName, operation string, err error) {
	result := "error"
	for kind, name := range results {
		if errors.Is(err, kind) {
			result = name
		}
	}
	calls.WithLabelValues(providerName, operation, result).Inc()
}

func forgetProviderMetrics(name string) {
	calls.DeletePartialMatch(prometheus.Labels{"provider": name})
	replacements.DeletePartialMatch(prometheus.Labels{"provider": name})
}

// proxyCollector counts at scrape time, so a Proxy becomes stuck without being reconciled.
type proxyCollector struct {
	mu      sync.Mutex
	proxies map[client.ObjectKey]proxyState
}

type proxyState struct {
	provider string
	phase    v1alpha1.ProxyPhase
	// waitingSince is zero for a Proxy that is Ready or not probed, and is not being deleted.
	waitingSince time.Time
}

func (c *proxyCollector) record(p *v1alpha1.Proxy) {
	s := proxyState{provider: p.Spec.Provider, phase: cmp.Or(p.Status.Phase, v1alpha1.ProxyPending)}
	switch ready := meta.FindStatusCondition(p.Status.Conditions, v1alpha1.ConditionReady); {
	case p.DeletionTimestamp != nil:
		s.waitingSince = p.DeletionTimestamp.Time
	case ready == nil:
		s.waitingSince = p.CreationTimestamp.Time
	case ready.Status != metav1.ConditionTrue && ready.Reason != v1alpha1.ReasonNotProbed:
		s.waitingSince = ready.LastTransitionTime.Time
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.proxies[client.ObjectKeyFromObject(p)] = s
}

func (c *proxyCollector) forget(key client.ObjectKey) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.proxies, key)
}

func (*proxyCollector) Describe(out chan<- *prometheus.Desc) {
	out <- proxiesDesc
	out <- stuckDesc
}

func (c *proxyCollector) Collect(out chan<- prometheus.Metric) {
	phases, stuck := c.count()
	for s, count := range phases {
		out <- prometheus.MustNewConstMetric(proxiesDesc, prometheus.GaugeValue, count, s.provider, string(s.phase))
	}
	for name, count := range stuck {
		out <- prometheus.MustNewConstMetric(stuckDesc, prometheus.GaugeValue, count, name)
	}
}

func (c *proxyCollector) count() (phases map[proxyState]float64, stuck map[string]float64) {
	phases, stuck = map[proxyState]float64{}, map[string]float64{}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.proxies {
		phases[proxyState{provider: s.provider, phase: s.phase}]++
		count := stuck[s.provider]
		if !s.waitingSince.IsZero() && time.Since(s.waitingSince) > stuckAfter {
			count++
		}
		stuck[s.provider] = count
	}
	return phases, stuck
}
