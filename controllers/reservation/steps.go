package reservation

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/internal/capacity/gang"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
	"github.com/usher-k8s/usher/internal/capacity/reserve/placeholder"
	"github.com/usher-k8s/usher/internal/kube/origin"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// claimPollInterval is the time between looks at a claim that a new request waits for.
const claimPollInterval = 5 * time.Second

// needsItsClaims reports whether a request is that of a gang, whose pods would lose their places for a missing
// claim. Two kinds are left out, since their claim templates replace the volumes of the same name.
func needsItsClaims(pr *provreqv1.ProvisioningRequest) bool {
	owner := gang.ControllerOf(pr).GroupKind()
	return gang.IsDerived(pr) && owner != gang.StatefulSet && owner != gang.LeaderWorkerSet
}

// accept repeats admission's checks, because a request may have been stored
// while the webhook was off.
func (r *reconciler) accept(ctx context.Context, p *pass) error {
	if origin.Of(p.request).AwaitsTemplates {
		return nil // The request controller removes the mark, or fails the request.
	}
	plan, err := r.plan(ctx, p.request)
	if terminal, ok := errors.AsType[*terminalError](err); ok {
		p.fail(terminal.reason, terminal.message)
		return nil
	}
	if err == nil && len(plan.missingClaims) > 0 && needsItsClaims(p.request) {
		err = fmt.Errorf("PersistentVolumeClaim %s does not exist, so it %w; create it", plan.missingClaims[0], placeholder.ErrClaimPending)
	}
	if errors.Is(err, placeholder.ErrClaimPending) {
		p.setCondition(provreqv1.Provisioned, metav1.ConditionFalse, reserve.ReasonWaitingForClaim, err.Error())
		p.wakeBy(p.now.Add(claimPollInterval))
		r.timeOut(p)
		return nil
	}
	fits := false
	if err == nil {
		fits, err = r.takeQuota(ctx, p)
	}
	if err != nil {
		p.setCondition(provreqv1.Provisioned, metav1.ConditionFalse, reserve.ReasonReadFailed, err.Error())
		r.timeOut(p)
		return err
	}
	if phaseOf(p.request) == phaseOver {
		return nil
	}
	p.setCondition(provreqv1.Accepted, metav1.ConditionTrue, reasonAccepted, "Usher is reserving capacity with placeholder pods")
	if fits {
		p.resume()
	}
	p.setDetail(detailRequested, podCount(p.request))
	p.setDetail(detailPlaced, 0)
	p.setDetail(detailHandedOver, 0)
	p.setDetail(detailTemplateHash, plan.templateHash)
	p.unboundClaims = plan.unboundClaims
	return nil
}

// place creates placeholders until all are bound or the time is up.
func (r *reconciler) place(ctx context.Context, p *pass) error {
	s, err := r.observe(ctx, p)
	if err != nil {
		return err
	}
	p.setDetail(detailPlaced, s.placed)
	if s.fromDRA != nil {
		p.fail(reasonInvalid, describeDRA(s.fromDRA))
		return nil
	}
	if s.placed == s.requested {
		return r.book(ctx, p, s)
	}
	if r.timeOut(p) {
		return nil
	}
	if displaced, err := r.displace(ctx, p, s); displaced || err != nil {
		return err
	}
	if yielded, err := r.yield(ctx, p, s); yielded || err != nil {
		return err
	}
	err = r.syncPlaceholders(ctx, p, s)
	if terminal, ok := errors.AsType[*terminalError](err); ok {
		p.fail(terminal.reason, terminal.message)
		return nil
	}
	reason, message := s.describe(err)
	if isLargerThanPool(p.request) {
		message += "; " + describePool(p.request)
	}
	p.setCondition(provreqv1.Provisioned, metav1.ConditionFalse, reason, message)
	return err
}

func describeDRA(pod *corev1.Pod) string {
	name := "a resource"
	if mappings := pod.Status.ExtendedResourceClaimStatus.RequestMappings; len(mappings) > 0 {
		name = mappings[0].ResourceName
	}
	return fmt.Sprintf("on node %s, %s comes from DRA, %s", pod.Spec.NodeName, name, placeholder.WhyNotDRA)
}

// book starts the booking of a request that has all its places. The quota may have been spent while it waited for them.
func (r *reconciler) book(ctx context.Context, p *pass, s *observed) error {
	if yielded, err := r.yieldWhole(ctx, p, s); yielded || err != nil {
		return err
	}
	if fits, err := r.takeQuota(ctx, p); !fits {
		return err
	}
	p.forgetWaits()
	delete(p.request.Status.ProvisioningClassDetails, detailGaveWayAt)
	p.setCondition(provreqv1.Provisioned, metav1.ConditionTrue, reasonReserved, progress(s.placed, s.requested))
	return nil
}

// timeOut fails a request that has waited long enough, and reports whether it did.
func (r *reconciler) timeOut(p *pass) bool {
	validUntil, _ := reserve.Durations(p.request, r.caps)
	if deadline := p.request.CreationTimestamp.Add(validUntil); p.now.Before(deadline) {
		p.wakeBy(deadline)
		return false
	}
	p.fail(reasonTimedOut, fmt.Sprintf("not provisioned within %d seconds, so all capacity is released; "+
		"ask for less or raise ValidUntilSeconds. Last state: %s", validUntil/time.Second, provisioned(p.request).Message))
	return true
}

// hold replaces lost placeholders, and hands them over, until the booking expires. Provisioned stays
// True when one is lost: the booking is timed from it, and its workload has started.
func (r *reconciler) hold(ctx context.Context, p *pass) error {
	if r.expire(p) {
		return nil
	}
	if err := r.keepPlaces(ctx, p); err != nil {
		return err
	}
	s, err := r.observe(ctx, p)
	if err != nil {
		return err
	}
	if displaced, err := r.displace(ctx, p, s); displaced || err != nil {
		return err
	}
	err = r.syncPlaceholders(ctx, p, s)
	reason := reasonReserved
	if s.placed+len(p.returning) < s.requested {
		reason = reasonPlaceholderLost
	}
	_, message := s.describe(err)
	p.setCondition(provreqv1.Provisioned, metav1.ConditionTrue, reason, message)
	p.setDetail(detailPlaced, s.placed)
	return errors.Join(err, r.advanceReturns(ctx, p), r.handOver(ctx, p, s))
}

// expire ends a booking that has lasted long enough, and reports whether it did.
func (r *reconciler) expire(p *pass) bool {
	_, booking := reserve.Durations(p.request, r.caps)
	start, message := provisioned(p.request).LastTransitionTime.Time, "the capacity was held for %d seconds and is released"
	if reserve.KeepsPlaces(p.request) {
		var idle bool
		if start, idle = p.idleSince(); !idle {
			return false
		}
		message = "the request had no consumer for %d seconds, so its capacity is released"
	}
	if expiry := start.Add(booking); p.now.Before(expiry) {
		p.wakeBy(expiry)
		return false
	}
	p.setCondition(provreqv1.BookingExpired, metav1.ConditionTrue, reasonBookingExpired, fmt.Sprintf(message, booking/time.Second))
	p.setDetail(detailPlaced, 0)
	p.setPlaces(nil)
	delete(p.request.Status.ProvisioningClassDetails, detailHandingOver)
	return true
}

func podCount(pr *provreqv1.ProvisioningRequest) int {
	count := 0
	for _, set := range pr.Spec.PodSets {
		count += int(set.Count)
	}
	return count
}
