package reservation

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/usher-k8s/usher/internal/capacity/pod"
)

func requestsOf(p *corev1.Pod) corev1.ResourceList { return pod.Requests(&p.Spec) }

// nodeFilter accepts the nodes that pod's selector, node affinity and tolerations allow.
func nodeFilter(ctx context.Context, pod *corev1.Pod) func(*corev1.Node) bool {
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
	repels := func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
	const comparisonOperators = true
	logger := log.FromContext(ctx)
	return func(node *corev1.Node) bool {
		if matches, err := affinity.Match(node); err != nil || !matches || node.Spec.Unschedulable {
			return false
		}
		_, repelled := schedulinghelper.FindMatchingUntoleratedTaint(logger, node.Spec.Taints, pod.Spec.Tolerations, repels, comparisonOperators)
		return !repelled
	}
}

func fitsEmpty(ctx context.Context, placeholder *corev1.Pod, node *corev1.Node) bool {
	return nodeFilter(ctx, placeholder)(node) && pod.Covers(node.Status.Allocatable, requestsOf(placeholder))
}
