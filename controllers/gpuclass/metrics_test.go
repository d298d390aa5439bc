package gpuclass

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/controlplane"
)

func (h *harness) awaitMetrics(class *v1alpha1.GPUClass, want map[string]float64) {
	h.Helper()
	controlplane.Eventually(h, func() error {
		families, err := metrics.Registry.Gather()
		h.Must(err)
		got := map[string]float64{}
		for _, family := range families {
			for _, m := range family.Metric {
				if len(m.Label) == 1 && m.Label[0].GetName() == "class" && m.Label[0].GetValue() == class.Name {
					got[family.GetName()] = m.GetGauge().GetValue()
				}
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			return fmt.Errorf("the metrics (-want +got):\n%s", diff)
		}
		return nil
	})
}

func TestAClassHasMetricsUntilItIsDeleted(t *testing.T) {
	t.Parallel()
	h := newHarness(t).start()
	h.addNode(h.gpus(4), "h100")
	h.addPod(h.addNode(h.gpus(8), "h100").Name, h.gpus(1))
	first, last := h.addClass(v1alpha1.GPUClassSpec{}), h.addClass(v1alpha1.GPUClassSpec{})
	for _, class := range []*v1alpha1.GPUClass{first, last} {
		h.awaitMetrics(class, map[string]float64{
			"usher_gpuclass_devices": 12, "usher_gpuclass_free_devices": 11, "usher_gpuclass_max_free_devices_per_node": 7,
		})
		h.Delete(class)
		h.awaitMetrics(class, map[string]float64{})
	}
}
