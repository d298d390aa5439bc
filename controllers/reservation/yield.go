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

// yield makes a request with an unschedulable placeholder give way if it holds a node
// that an older such request could use, and reports whether it did. No other request
// yields, so one that can never be met does not hold up those that fit.
func (r *reconciler) yield(ctx context.Context, p *pass, s *observed) (bool, error) {
	if s.unschedulable == "" || len(s.nodes) == 0 {
		return false, nil
	}
	waiting, err := r.waitingRequests(ctx)
	if err != nil {
		return false, err
	}
	for i := range waiting {
		older := &waiting[i]
		if compareAge(older, p.request) >= 0 || phaseOf(older) != phasePlacing {
			continue
		}
		if r.needsAny(ctx, older, s.nodes) {
			// The UID rather than the name, which may be another tenant's.
			p.setDetail(detailWaitingFor, older.UID)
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
	isOlder := func(pr provreqv1.ProvisioningRequest) bool {
		return string(pr.UID) == string(details[detailWaitingFor])
	}
	if slices.ContainsFunc(waiting, isOlder) {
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
		if tried[set] || unschedulableMessage(pod) == "" {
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
