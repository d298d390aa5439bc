// Package drain lets a node be drained of the pods that Usher's controllers make, and make again.
//
// kubectl drain stops at a pod that names no controller. A pod's owner must be in its namespace or in
// none, which rules out a Proxy or a request. So these pods name their Namespace, which outlives them.
package drain

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// SafeToEvict is the annotation that tells Cluster Autoscaler whether it may remove a pod's node.
const SafeToEvict = "cluster-autoscaler.kubernetes.io/safe-to-evict"

// Blocks reports whether kubectl drain would stop at a pod.
func Blocks(pod *corev1.Pod) bool { return metav1.GetControllerOfNoCopy(pod) == nil }

// Allow makes a pod's namespace its controller, unless it has one.
func Allow(pod *corev1.Pod, namespace *corev1.Namespace) {
	if Blocks(pod) {
		pod.OwnerReferences = append(pod.OwnerReferences, metav1.OwnerReference{
			APIVersion: "v1", Kind: "Namespace", Name: namespace.Name, UID: namespace.UID, Controller: new(true),
		})
	}
}

// Repair does what Allow does to a stored pod, as one from a backup or an earlier release needs, and
// gives it some annotations. It leaves its argument alone.
func Repair(ctx context.Context, c client.Writer, stored *corev1.Pod, namespace *corev1.Namespace, annotations map[string]string) error {
	pod := stored.DeepCopy()
	Allow(pod, namespace)
	for key, value := range annotations {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value)
	}
	if err := c.Patch(ctx, pod, client.StrategicMergeFrom(stored)); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("giving the pod %s a controller: %w", stored.Name, err)
	}
	return nil
}
