package why

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/cli/status"
	"github.com/usher-k8s/usher/internal/kube/kueue"
)

// explainQueue explains the Workload that Kueue has made for a member of f. gated is one of the pods behind Kueue's gate, if any.
func (q *inquiry) explainQueue(ctx context.Context, w Wait, f family, gated *corev1.Pod) {
	w.Message = "Kueue has not admitted it yet"
	workloads, err := kueue.Reader{Client: q.Reader, Mapper: q.Mapper}.Workloads(ctx, q.namespace)
	if meta.IsNoMatchError(err) {
		w.Message = "it is in a queue, but the cluster has no Kueue"
	}
	q.succeeded(err, "list Kueue's workloads, which say why it is not admitted")
	i := slices.IndexFunc(workloads, func(workload kueue.Workload) bool { return f.owns(&workload.Metadata) && !workload.Is(kueue.Finished) })
	if i < 0 {
		q.add(w)
		return
	}
	workload := &workloads[i]
	if workload.Is(kueue.Admitted) {
		w.Message = fmt.Sprintf("Kueue has admitted Workload %s, but is yet to start it", workload.Metadata.Name)
		q.add(q.withFullBudget(ctx, w, gated))
		return
	}
	w.Message = fmt.Sprintf("Kueue has not admitted Workload %s: %s", workload.Metadata.Name, cmp.Or(workload.Obstacle(), "it is in the queue"))
	q.add(q.withRefuser(ctx, w))
	for _, request := range q.pendingRequests(ctx, newFamily(&workload.Metadata)) {
		inner := q.requestWait(ctx, request)
		inner.Pods, inner.Message = w.Pods, "Kueue waits for ProvisioningRequest "+request.Name+": "+inner.Message
		q.add(inner)
	}
}

// withFullBudget finds a budget that refuses the update by which Kueue would lift its gate. Only Kueue's log has that refusal.
func (q *inquiry) withFullBudget(ctx context.Context, w Wait, gated *corev1.Pod) Wait {
	if gated == nil {
		return w
	}
	asked := pod.Held(gated)
	for _, line := range q.readBudgets(ctx, "") {
		sum, more := line.Limit.DeepCopy(), asked[corev1.ResourceName(line.Resource)]
		sum.Sub(more)
		selects := slices.ContainsFunc(line.Holders, func(h status.Holder) bool { return h.Namespace == q.namespace && h.Waiting.Sign() > 0 })
		if selects && more.Sign() > 0 && line.Used != nil && line.Used.Cmp(sum) > 0 {
			w.Message += fmt.Sprintf(", and there is no room for a pod's %s %s in budget %s", &more, line.Resource, line.Name)
			return q.withRefuser(ctx, w)
		}
	}
	return w
}
