package standin

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// RunPods marks a namespace's pending pods as running. It starts nothing.
func RunPods(ctx context.Context, c client.Client, namespace string) error {
	var pods corev1.PodList
	if err := c.List(ctx, &pods, client.InNamespace(namespace), client.MatchingFields{"status.phase": string(corev1.PodPending)}); err != nil {
		return err
	}
	for i := range pods.Items {
		pods.Items[i].Status.Phase = corev1.PodRunning
		if err := c.Status().Update(ctx, &pods.Items[i]); err != nil {
			return err
		}
	}
	return nil
}
