package controlplane

import (
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// AddNode creates a Ready, schedulable Node. Unless the arguments say
// otherwise, it has a hostname label and room for 110 pods.
func (c *ControlPlane) AddNode(ctx context.Context, name string, allocatable corev1.ResourceList, labels map[string]string, taints ...corev1.Taint) error {
	resources := corev1.ResourceList{corev1.ResourcePods: resource.MustParse("110")}
	maps.Copy(resources, allocatable)
	now := metav1.Now()
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
		Status: corev1.NodeStatus{
			Capacity:    resources.DeepCopy(),
			Allocatable: resources.DeepCopy(),
			Conditions: []corev1.NodeCondition{{
				Type:               corev1.NodeReady,
				Status:             corev1.ConditionTrue,
				Reason:             "Simulated",
				LastHeartbeatTime:  now,
				LastTransitionTime: now,
			}},
		},
	}
	maps.Copy(node.Labels, labels)
	if err := c.Client.Create(ctx, node); err != nil {
		return fmt.Errorf("adding node %s: %w", name, err)
	}
	// The API server taints a new node as not ready, until the node lifecycle controller sees that it is.
	created := node.DeepCopy()
	node.Spec.Taints = taints
	return c.Client.Patch(ctx, node, client.MergeFrom(created))
}
