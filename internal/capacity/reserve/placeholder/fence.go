package placeholder

import (
	"crypto/sha256"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Fence returns a pod that takes no resources, and keeps new placeholders off a node for as long as it is there.
// A hand-over needs one if placeholders outrank its consumer, since the scheduler then lets them ignore the nomination.
func (o Owner) Fence(node string, options Options) *corev1.Pod {
	pod := o.barePod(&corev1.PodSpec{}, options)
	sum := sha256.Sum256([]byte(node))
	pod.Name = fmt.Sprintf("%s-fence-%x", o.namePrefix(), sum[:4])
	pod.Spec.NodeName = node
	pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
			TopologyKey: corev1.LabelHostname,
			// A pinned placeholder comes for a room of its own.
			LabelSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
				{Key: labelPodSet, Operator: metav1.LabelSelectorOpExists}, {Key: labelPinned, Operator: metav1.LabelSelectorOpDoesNotExist},
			}},
		}},
	}}
	return pod
}

// IsFence reports whether one of a request's pods is a fence, and so no placeholder.
func IsFence(pod *corev1.Pod) bool { return PodSetOf(pod) == "" }
