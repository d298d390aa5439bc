package gpuclass

import (
	"math"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

func TestFreeIsLessBoundUnfinishedPods(t *testing.T) {
	t.Parallel()
	h := newHarness(t).start()
	a, b := h.addNode(h.gpus(8), "h100"), h.addNode(h.gpus(8), "h100")
	class := h.addClass(v1alpha1.GPUClassSpec{})
	h.awaitCounts(class, 16, 16, 8)

	pending := h.addPod("", h.gpus(5))
	first, second := h.addPod(a.Name, h.gpus(1)), h.addPod(b.Name, h.gpus(2))
	h.awaitCounts(class, 16, 13, 7)

	binding := &corev1.Binding{Target: corev1.ObjectReference{Name: a.Name}}
	binding.Name = pending.Name
	h.Must(plane.Client.SubResource("binding").Create(t.Context(), pending, binding))
	h.awaitCounts(class, 16, 8, 6)

	// With no kubelet it stays Terminating, and holds its devices as a real one would.
	h.Must(plane.Client.Delete(t.Context(), pending))
	h.Patch(first, `{"status":{"phase":"Succeeded"}}`)
	h.awaitCounts(class, 16, 9, 6)
	h.Patch(second, `{"status":{"phase":"Failed"}}`)
	h.awaitCounts(class, 16, 11, 8)
	h.Delete(pending)
	h.awaitCounts(class, 16, 16, 8)
}

func TestInitContainersAndSidecarsCountAsTheSchedulerCounts(t *testing.T) {
	t.Parallel()
	h := newHarness(t).start()
	node, class := h.addNode(h.gpus(16), "h100"), h.addClass(v1alpha1.GPUClassSpec{})
	h.addPod(node.Name, h.gpus(1), container("warm-up", h.gpus(4)))
	h.awaitCounts(class, 16, 12, 12)

	sidecar := container("sidecar", h.gpus(2))
	sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	h.addPod(node.Name, h.gpus(1), sidecar)
	h.awaitCounts(class, 16, 9, 9)
}

func TestAnOverfullNodeTakesNothingFromOthers(t *testing.T) {
	t.Parallel()
	h := newHarness(t).start()
	full, class := h.addNode(h.gpus(8), "h100"), h.addClass(v1alpha1.GPUClassSpec{})
	h.addNode(h.gpus(4), "h100")
	h.addPod(full.Name, h.gpus(math.MaxInt64/2+1))
	h.addPod(full.Name, h.gpus(math.MaxInt64/2+1))
	h.addPod(full.Name, h.gpus(100))
	h.addPod(h.addNode(h.gpus(2), "h100").Name, h.gpus(1))
	h.awaitCounts(class, 14, 5, 4)
}

func TestWhichNodesCount(t *testing.T) {
	t.Parallel()
	h := newHarness(t).start()
	class := h.addClass(v1alpha1.GPUClassSpec{
		NodeSelector: map[string]string{"model": "h100"},
		Tolerations:  []corev1.Toleration{{Key: "gpu", Operator: corev1.TolerationOpExists}},
	})
	h.awaitCounts(class, 0, 0, 0)
	h.awaitCondition(class, v1alpha1.ConditionReady, "True NoDevices", string(h.gpu))

	node := h.addNode(h.gpus(8), "h100")
	h.awaitCondition(class, v1alpha1.ConditionReady, "True Counted", "")
	// Each patch flips the count, so none can pass unseen.
	for i, patch := range []string{
		`{"spec":{"unschedulable":true}}`,
		`{"spec":{"unschedulable":false}}`,
		`{"status":{"conditions":[{"type":"Ready","status":"Unknown"}]}}`,
		`{"status":{"conditions":[{"type":"Ready","status":"True"}]}}`,
		`{"metadata":{"labels":{"model":"a100"}}}`,
		`{"metadata":{"labels":{"model":"h100"}}}`,
		`{"spec":{"taints":[{"key":"repair","effect":"NoSchedule"}]}}`,
		`{"spec":{"taints":[{"key":"repair","effect":"PreferNoSchedule"}]}}`,
		`{"spec":{"taints":[{"key":"repair","effect":"NoExecute"}]}}`,
		`{"spec":{"taints":[{"key":"gpu","effect":"NoSchedule"}]}}`,
	} {
		t.Log(patch)
		h.Patch(node, "%s", patch)
		want := int64(8 * (i % 2))
		h.awaitCounts(class, want, want, want)
	}
	h.Patch(node, `{"status":{"allocatable":{%q:"7"}}}`, h.gpu)
	h.awaitCounts(class, 7, 7, 7)
	h.Patch(class, `{"spec":{"tolerations":null}}`)
	h.awaitCounts(class, 0, 0, 0)
	h.Patch(class, `{"spec":{"tolerations":[{"operator":"Exists"}]}}`)
	h.awaitCounts(class, 7, 7, 7)
	h.Delete(node)
	h.awaitCounts(class, 0, 0, 0)
}
