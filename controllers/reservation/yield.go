package reservation

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/capacity/reserve"
	"github.com/usher-k8s/usher/internal/capacity/reserve/placeholder"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// compareAge puts older requests first. Timestamps have whole seconds, so names
// break ties; any total order keeps two requests from waiting for each other.
func compareAge(a, b *provreqv1.ProvisioningRequest) int {
	return cmp.Or(
		a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
		cmp.Compare(a.Namespace, b.Namespace),
		cmp.Compare(a.Name, b.Name),
	)
}

// yield makes a stuck request give way if it holds a node that an older stuck
// one could use, and reports whether it did. A request that is not stuck never
// does, so one that can never be met does not hold up those that fit.
func (r *reconciler) yield(ctx context.Context, p *pass, s *survey) (bool, error) {
	if s.unschedulable == "" || len(s.nodes) == 0 {
		return false, nil
	}
	waiting, err := r.waitingRequests(ctx)
	if err != nil {
		return false, err
	}
	for i := range waiting {
		rival := &waiting[i]
		if compareAge(rival, p.request) >= 0 || phaseOf(rival) != phasePlacing {
			continue
		}
		if r.needsAny(ctx, rival, s.nodes) {
			// The UID rather than the name, which may be another tenant's.
			p.setDetail(detailWaitingFor, rival.UID)
			p.setDetail(detailPlaced, 0)
			p.setCondition(provreqv1.Provisioned, metav1.ConditionFalse, reserve.ReasonYielded,
				progress(0, s.requested)+": an older request needs the same nodes and goes first")
			return true, nil
		}
	}
	return false, nil
}

// awaitTurn keeps a request that gave way out of the scheduler's queue for as
// long as the older one waits.
func (r *reconciler) awaitTurn(ctx context.Context, p *pass) error {
	if r.timeOut(p) {
		return nil
	}
	waiting, err := r.waitingRequests(ctx)
	if err != nil {
		return err
	}
	details := p.request.Status.ProvisioningClassDetails
	isRival := func(pr provreqv1.ProvisioningRequest) bool {
		return string(pr.UID) == string(details[detailWaitingFor])
	}
	if slices.ContainsFunc(waiting, isRival) {
		return r.release(ctx, p.pods)
	}
	delete(details, detailWaitingFor)
	p.setCondition(provreqv1.Provisioned, metav1.ConditionFalse, reasonPlacing, progress(0, podCount(p.request)))
	return nil
}

// needsAny reports whether pr has an unschedulable placeholder that would fit
// one of nodes if that were empty.
func (r *reconciler) needsAny(ctx context.Context, pr *provreqv1.ProvisioningRequest, nodes map[string]*corev1.Node) bool {
	pods, _ := splitByOwner(r.placeholders.ByIndex(byRequest, client.ObjectKeyFromObject(pr).String()), pr)
	tried := map[string]bool{}
	for _, pod := range pods {
		set := placeholder.PodSetOf(pod)
		if tried[set] || whyUnschedulable(pod) == "" {
			continue
		}
		tried[set] = true
		for _, node := range nodes {
			if fitsEmpty(ctx, pod, node) {
				return true
			}
		}
	}
	return false
}
