package placeholder

import (
	corev1 "k8s.io/api/core/v1"
)

const (
	labelPinned = "usher.dev/pinned"
	// GateKeptPlace holds a pinned placeholder while the consumer whose place it keeps is still on the node.
	GateKeptPlace = "usher.dev/kept-place"
)

// Pin makes a placeholder that keeps a consumer's place on a node. It is gated, and can go to no other node. The
// consumer met the rules that draw pods together or spread them, so those are dropped: the pods that they count may be gone.
func Pin(pod *corev1.Pod, node string) {
	pod.Labels[labelPinned] = "true"
	pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: GateKeptPlace}}
	pod.Spec.TopologySpreadConstraints = nil
	if pod.Spec.Affinity != nil {
		pod.Spec.Affinity.PodAffinity = nil
	}
	// One term adds no alternatives, which is all that can fail.
	_ = requireNodes(&pod.Spec, onlyNode(node))
}

// IsPinned reports whether a placeholder was made by Pin.
func IsPinned(pod *corev1.Pod) bool { return pod.Labels[labelPinned] != "" }
