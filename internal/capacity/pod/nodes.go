package pod

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// NodeFilter accepts the nodes that a pod's selector, node affinity and tolerations allow. As in the scheduler, a
// cordon counts as a taint.
func NodeFilter(ctx context.Context, spec *corev1.PodSpec) func(*corev1.Node) bool {
	affinity := nodeaffinity.NewRequiredNodeAffinity(spec.NodeSelector, spec.Affinity)
	repels := func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
	const comparisonOperators = true
	logger := klog.FromContext(ctx)
	return func(node *corev1.Node) bool {
		if matches, err := affinity.Match(node); err != nil || !matches {
			return false
		}
		taints := node.Spec.Taints
		if node.Spec.Unschedulable {
			taints = append(slices.Clip(taints), corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
		}
		_, repelled := schedulinghelper.FindMatchingUntoleratedTaint(logger, taints, spec.Tolerations, repels, comparisonOperators)
		return !repelled
	}
}
