package gpuclass

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/inventory"
)

var (
	totalGauge   = classGauge("usher_gpuclass_devices", "The devices of a GPUClass.")
	freeGauge    = classGauge("usher_gpuclass_free_devices", "The devices of a GPUClass that no pod or claim holds.")
	maxFreeGauge = classGauge("usher_gpuclass_max_free_devices_per_node", "The most devices of a GPUClass that are free on one node.")

	registerMetrics = sync.OnceFunc(func() { metrics.Registry.MustRegister(totalGauge, freeGauge, maxFreeGauge) })
)

func classGauge(name, help string) *prometheus.GaugeVec {
	return prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, []string{"class"})
}

// exporter remembers which classes have series, so that one which is deleted leaves none behind.
type exporter struct{ exported sets.Set[string] }

func (e *exporter) export(classes []v1alpha1.GPUClass, counts []inventory.Counts) {
	names := sets.New[string]()
	for i, t := range counts {
		name := classes[i].Name
		names.Insert(name)
		totalGauge.WithLabelValues(name).Set(float64(t.Total))
		freeGauge.WithLabelValues(name).Set(float64(t.Free))
		maxFreeGauge.WithLabelValues(name).Set(float64(t.MaxFreePerNode))
	}
	for name := range e.exported.Difference(names) {
		totalGauge.DeleteLabelValues(name)
		freeGauge.DeleteLabelValues(name)
		maxFreeGauge.DeleteLabelValues(name)
	}
	e.exported = names
}
