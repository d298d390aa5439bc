package reservation

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/capacity/device"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
	"github.com/usher-k8s/usher/internal/capacity/reserve/placeholder"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

const (
	// starvingAfter is the age from which a request has precedence even over those that take only part of a place.
	starvingAfter = time.Minute
	// precedence is how long a request that fits whole waits for older ones that get no further.
	precedence = 2 * time.Minute
)

const olderGoesFirst = "an older request needs the same nodes and goes first"

// compareAge puts older requests first. Timestamps have whole seconds, so names
// break ties; any total order keeps two requests from waiting for each other.
func compareAge(a, b *provreqv1.ProvisioningRequest) int {
	return cmp.Or(
		a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
		cmp.Compare(a.Namespace, b.Namespace),
		cmp.Compare(a.Name, b.Name),
	)
}

// goesBefore reports whether pr gives way to other, where they compete. The older goes first, but one that is
// larger than its pool comes after all that are not.
func goesBefore(other, pr *provreqv1.ProvisioningRequest) bool {
	switch {
	case phaseOf(other) == phaseBooked:
		return isLargerThanPool(pr)
	case phaseOf(other) == phaseAwaitingQuota || provisioned(other).Reason == reserve.ReasonLargerThanPool:
		return false
	case isLargerThanPool(other) != isLargerThanPool(pr):
		return isLargerThanPool(pr)
	}
	return compareAge(other, pr) < 0
}

// requestsAhead returns the requests that lack room and go before pr, oldest first.
func (r *reconciler) requestsAhead(ctx context.Context, pr *provreqv1.ProvisioningRequest) ([]provreqv1.ProvisioningRequest, error) {
	all, err := r.waitingRequests(ctx)
	all = slices.DeleteFunc(all, func(other provreqv1.ProvisioningRequest) bool { return other.UID == pr.UID || !goesBefore(&other, pr) })
	slices.SortFunc(all, func(a, b provreqv1.ProvisioningRequest) int { return compareAge(&a, &b) })
	return all, err
}

// yield makes a request with an unschedulable placeholder give way if it holds a node that
// such a request ahead of it could use, and reports whether it did.
func (r *reconciler) yield(ctx context.Context, p *pass, s *observed) (bool, error) {
	if s.unschedulable == "" && !isLargerThanPool(p.request) {
		return false, nil
	}
	if _, err := r.measurePool(ctx, p); err != nil || s.unschedulable == "" || len(s.nodes) == 0 {
		return false, err
	}
	ahead, err := r.requestsAhead(ctx, p.request)
	if err != nil {
		return false, err
	}
	for i := range ahead {
		other := &ahead[i]
		for range r.needs(ctx, other, s.nodes) {
			if isLargerThanPool(p.request) && !isLargerThanPool(other) {
				p.standAside(reserve.ReasonLargerThanPool, describePool(p.request)+", so a request that fits goes first")
			} else {
				p.standAside(reserve.ReasonYielded, olderGoesFirst)
			}
			// The UID rather than the name, which may be another tenant's.
			p.setDetail(detailWaitingFor, other.UID)
			return true, nil
		}
	}
	return p.letGoOfPool(s), nil
}

// yieldWhole makes a request that has all its places give way to older ones that they may starve, and reports
// whether it did. It does so again only if they have got further, so one that is stuck holds up no other for long.
func (r *reconciler) yieldWhole(ctx context.Context, p *pass, s *observed) (bool, error) {
	delete(p.request.Status.ProvisioningClassDetails, detailPoolNodes)
	validUntil, _ := reserve.Durations(p.request, r.caps)
	ahead, err := r.requestsAhead(ctx, p.request)
	if len(ahead) == 0 || p.request.CreationTimestamp.Add(validUntil).Before(p.now.Add(2*precedence)) {
		return false, err
	}
	held := map[string]corev1.ResourceList{}
	for _, pod := range p.pods {
		held[pod.Spec.NodeName] = quota.Add(held[pod.Spec.NodeName], requestsOf(pod))
	}
	var first *provreqv1.ProvisioningRequest
	var progress []byte
	for i := range ahead {
		older := &ahead[i]
		for pod, node := range r.needs(ctx, older, s.nodes) {
			if starves(held[node.Name], requestsOf(pod), p.now.Sub(older.CreationTimestamp.Time)) {
				first, progress = cmp.Or(first, older), fmt.Appendln(progress, older.UID, older.Status.ProvisioningClassDetails[detailPlaced])
				break
			}
		}
	}
	mark := tokenOf(string(progress))
	if first == nil || mark == token(p.request.Status.ProvisioningClassDetails[detailGaveWayAt]) {
		return false, nil
	}
	p.standAside(reserve.ReasonYielded, olderGoesFirst)
	p.setDetail(detailWaitingFor, first.UID)
	p.setDetail(detailGaveWayAt, mark)
	p.setTime(detailWaitingUntil, p.now.Add(precedence))
	return true, nil
}

// starves reports whether holding some of a node keeps it from a placeholder that needs something and has waited.
func starves(held, needed corev1.ResourceList, waited time.Duration) bool {
	scarce := device.In(needed)
	if scarce == nil {
		scarce = quota.RemoveZeros(needed)
	}
	competes := !quota.IsZero(quota.Mask(held, quota.ResourceNames(scarce)))
	return competes && (waited >= starvingAfter || pod.Covers(held, scarce))
}

// awaitTurn keeps a request that gave way out of the scheduler's queue until its reason to has gone.
func (r *reconciler) awaitTurn(ctx context.Context, p *pass) error {
	if r.timeOut(p) {
		return nil
	}
	waits, err := r.stillYields(ctx, p)
	if err != nil {
		return err
	}
	if waits {
		return r.release(ctx, p.pods)
	}
	p.resume()
	return nil
}

func (r *reconciler) stillYields(ctx context.Context, p *pass) (bool, error) {
	if until := p.timeIn(detailWaitingUntil); !until.IsZero() {
		if !p.now.Before(until) {
			return false, nil
		}
		p.wakeBy(until)
	}
	grown := false
	if isLargerThanPool(p.request) {
		var err error
		if grown, err = r.measurePool(ctx, p); err != nil {
			return false, err
		}
	}
	uid := string(p.request.Status.ProvisioningClassDetails[detailWaitingFor])
	if uid == "" {
		return !grown, nil
	}
	ahead, err := r.requestsAhead(ctx, p.request)
	return slices.ContainsFunc(ahead, func(other provreqv1.ProvisioningRequest) bool { return string(other.UID) == uid }), err
}

// needs pairs an unschedulable placeholder of each of pr's pod sets with those of nodes that it would fit if they were empty.
func (r *reconciler) needs(ctx context.Context, pr *provreqv1.ProvisioningRequest, nodes map[string]*corev1.Node) iter.Seq2[*corev1.Pod, *corev1.Node] {
	return func(yield func(*corev1.Pod, *corev1.Node) bool) {
		// While its reason is Placing, its pool has yet to be measured.
		if phaseOf(pr) == phaseYielded || provisioned(pr).Reason == reserve.ReasonPlacing {
			return
		}
		tried := map[string]bool{}
		for _, pod := range r.placeholdersOf(pr) {
			set := placeholder.PodSetOf(pod)
			if tried[set] || unschedulableMessage(pod) == "" {
				continue
			}
			tried[set] = true
			for _, node := range nodes {
				if fitsEmpty(ctx, pod, node) && !yield(pod, node) {
					return
				}
			}
		}
	}
}

func (r *reconciler) placeholdersOf(pr *provreqv1.ProvisioningRequest) []*corev1.Pod {
	pods, _ := splitByOwner(r.placeholders.ByIndex(byRequest, client.ObjectKeyFromObject(pr).String()), pr)
	return pods
}
