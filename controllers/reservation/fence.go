package reservation

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/capacity/reserve/placeholder"
	"github.com/usher-k8s/usher/internal/kube/drain"
	"github.com/usher-k8s/usher/internal/kube/parallel"
)

// isOutranked reports whether pending placeholders may ignore the consumer's nomination. Its placeholder must still exist.
func (t handOver) isOutranked() bool {
	return schedulinghelper.PodPriority(t.placeholder) > schedulinghelper.PodPriority(t.consumer)
}

// syncFences puts a fence on each node where an outranked consumer is about to get its room, and removes
// those of the nodes whose hand-overs have ended.
func (r *reconciler) syncFences(ctx context.Context, p *pass, nodes map[string]nodeHandOvers) error {
	fenced := map[string]bool{}
	var needless []*corev1.Pod
	for _, pod := range p.pods {
		if _, open := nodes[pod.Spec.NodeName]; placeholder.IsFence(pod) && !open {
			needless = append(needless, pod)
		} else if placeholder.IsFence(pod) && !r.inFlight.has(deletionOf(pod)) {
			fenced[pod.Spec.NodeName] = true
		}
	}
	var missing []string
	for name, node := range nodes {
		if !fenced[name] && slices.ContainsFunc(node.toVacate, handOver.isOutranked) {
			missing = append(missing, name)
		}
	}
	if err := r.release(ctx, needless); err != nil || len(missing) == 0 {
		return err
	}
	namespace, err := r.ensureNamespaceAndPriorityClass(ctx)
	if err != nil {
		return err
	}
	return parallel.WriteUntilError(firstWrites(missing), func(node string) error {
		fence := ownerFor(p.request).Fence(node, r.pods)
		drain.Allow(fence, namespace)
		if err := client.IgnoreAlreadyExists(r.writer.Create(ctx, fence)); err != nil {
			return fmt.Errorf("keeping placeholders off node %s: %w", node, err)
		}
		return nil
	})
}
