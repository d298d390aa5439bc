package proxy

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// metric gives one provider's series as "<the other labels>=<value>".
func metric(t *testing.T, c prometheus.Collector, name, providerName string) string {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(c)
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	var series []string
	for _, family := range families {
		for _, m := range family.GetMetric() {
			var labels []string
			for _, label := range m.GetLabel() {
				labels = append(labels, label.GetValue())
			}
			if i := slices.Index(labels, providerName); i >= 0 && family.GetName() == name {
				series = append(series, fmt.Sprint(strings.Join(slices.Delete(labels, i, i+1), ","), "=", m.GetGauge().GetValue()+m.GetCounter().GetValue()))
			}
		}
	}
	return strings.Join(series, " ")
}

func TestCensus(t *testing.T) {
	c := &proxyCollector{proxies: map[client.ObjectKey]proxyState{}}
	long, lately := metav1.NewTime(time.Now().Add(-16*time.Minute)), metav1.NewTime(time.Now().Add(-5*time.Minute))
	add := func(name string, phase v1alpha1.ProxyPhase, ready metav1.ConditionStatus, since metav1.Time, deleted *metav1.Time) {
		p := &v1alpha1.Proxy{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: long, DeletionTimestamp: deleted}}
		p.Spec.Provider, p.Status.Phase = "x", phase
		if ready != "" {
			p.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: ready, LastTransitionTime: since}}
		}
		c.record(p)
	}
	want := func(phases, stuck string) {
		t.Helper()
		if gotPhases, gotStuck := metric(t, c, "usher_proxies", "x"), metric(t, c, "usher_proxies_stuck", "x"); gotPhases != phases || gotStuck != stuck {
			t.Errorf("got %q and %q, want %q and %q", gotPhases, gotStuck, phases, stuck)
		}
	}
	add("ready", v1alpha1.ProxyRunning, metav1.ConditionTrue, long, nil)
	add("failing lately", v1alpha1.ProxyRunning, metav1.ConditionFalse, lately, nil)
	want("Running=2", "=0")
	add("unknown", v1alpha1.ProxyRunning, metav1.ConditionUnknown, long, nil)
	add("never reported", "", "", long, nil)
	add("deleted", v1alpha1.ProxyDeleting, metav1.ConditionFalse, lately, &long)
	want("Deleting=1 Pending=1 Running=3", "=3")
	c.forget(client.ObjectKey{Name: "deleted"})
	want("Pending=1 Running=3", "=2")
}

func TestMetricsFollowAProxy(t *testing.T) {
	h := newHarness(t).start()
	shows := func(c prometheus.Collector, name, series string) {
		t.Helper()
		h.until(name+" "+series, func() bool { return strings.Contains(metric(t, c, name, h.name), series) })
	}
	p := h.addRunning("a")
	shows(proxyMetrics, "usher_proxies", "Running=1")
	h.patch(p, `{"spec": {"port": %d}}`, h.freePort())
	shows(replacements, "usher_proxy_replacements_total", "SpecChanged=1")
	shows(calls, "usher_provider_requests_total", "create,success=2")
	h.delete(p)
	h.until("the series to go", func() bool { return metric(t, proxyMetrics, "usher_proxies", h.name) == "" })
}
