package reservation

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
	"github.com/usher-k8s/usher/internal/kube/condition"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/internal/text/clip"
)

// Reasons of conditions and Events.
const (
	reasonAccepted        = "Accepted"
	reasonReserved        = "CapacityReserved"
	reasonPlaceholderLost = "PlaceholderLost"
	reasonBookingExpired  = "BookingExpired"
	reasonTimedOut        = "TimedOut"
	reasonInvalid         = "InvalidRequest"
	reasonTemplateMissing = "PodTemplateNotFound"
	reasonTemplateChanged = "PodTemplateChanged"
	reasonUnboundClaim    = "UnboundClaim"
)

// Keys of status.provisioningClassDetails.
const (
	detailRequested       = "RequestedPods"
	detailPlaced          = "PlacedPods"
	detailTemplateHash    = "TemplateHash"
	detailHandedOver      = "HandedOverPods"
	detailHandedOverSlots = "HandedOverSlots"
	detailHandingOver     = "HandingOver"
	detailPlaces          = "Places"
	detailInUse           = "InUse"
	detailIdleSince       = "IdleSince"
	detailWaitingFor      = reserve.DetailWaitingFor
	detailWaitingUntil    = "WaitingUntil"
	detailGaveWayAt       = "GaveWayAt"
	detailPoolNodes       = "PoolNodes"
	detailHoldingSince    = "HoldingSince"
)

// phase is how far a request has come. It is read from the status, so a pass
// acts only on what is stored and a restart loses nothing.
type phase int

const (
	phaseNew phase = iota
	phaseAwaitingQuota
	phasePlacing
	phaseYielded
	phaseBooked
	phaseOver
)

func phaseOf(pr *provreqv1.ProvisioningRequest) phase {
	is := func(condition string) bool { return meta.IsStatusConditionTrue(pr.Status.Conditions, condition) }
	switch {
	case reserve.IsOver(pr):
		return phaseOver
	case !is(provreqv1.Accepted):
		return phaseNew
	case is(provreqv1.Provisioned):
		return phaseBooked
	case provisioned(pr).Reason == reserve.ReasonWaitingForQuota:
		return phaseAwaitingQuota
	case pr.Status.ProvisioningClassDetails[detailWaitingFor] != "" || pr.Status.ProvisioningClassDetails[detailWaitingUntil] != "":
		return phaseYielded
	default:
		return phasePlacing
	}
}

func isReserveClass(pr *provreqv1.ProvisioningRequest) bool {
	return pr.Spec.ProvisioningClassName == v1alpha1.ReserveClass
}

// isWaiting reports whether an accepted request lacks some of its places.
func isWaiting(pr *provreqv1.ProvisioningRequest) bool {
	phase := phaseOf(pr)
	return phase != phaseNew && phase != phaseOver && provisioned(pr).Reason != reasonReserved
}

func (p *pass) setCondition(conditionType string, status metav1.ConditionStatus, reason, message string) {
	condition.Setter{Conditions: &p.request.Status.Conditions, Generation: p.request.Generation, Now: p.now}.Set(conditionType, status, reason, message)
}

// provisioned returns the Provisioned condition, which is empty until it is set.
func provisioned(pr *provreqv1.ProvisioningRequest) metav1.Condition {
	return condition.Get(pr.Status.Conditions, provreqv1.Provisioned)
}

func (p *pass) setDetail(key string, value any) {
	if p.request.Status.ProvisioningClassDetails == nil {
		p.request.Status.ProvisioningClassDetails = map[string]provreqv1.Detail{}
	}
	p.request.Status.ProvisioningClassDetails[key] = provreqv1.Detail(fmt.Sprint(value))
}

func (p *pass) fail(reason, message string) {
	p.setCondition(provreqv1.Provisioned, metav1.ConditionFalse, reason, message)
	p.setCondition(provreqv1.Failed, metav1.ConditionTrue, reason, message)
	p.setDetail(detailPlaced, 0)
	p.forgetWaits()
}

// standAside makes a request wait with no placeholders, which the next pass releases.
func (p *pass) standAside(reason, why string) {
	p.setDetail(detailPlaced, 0)
	p.setCondition(provreqv1.Provisioned, metav1.ConditionFalse, reason, progress(0, podCount(p.request))+": "+why)
}

// resume lets a request create its placeholders.
func (p *pass) resume() {
	p.forgetWaits()
	p.setCondition(provreqv1.Provisioned, metav1.ConditionFalse, reserve.ReasonPlacing, progress(0, podCount(p.request)))
}

func (p *pass) forgetWaits() {
	for _, key := range []string{detailWaitingFor, detailWaitingUntil, detailHoldingSince} {
		delete(p.request.Status.ProvisioningClassDetails, key)
	}
}

func (p *pass) setTime(key string, at time.Time) { p.setDetail(key, at.UTC().Format(time.RFC3339)) }

// timeIn returns the time in a detail, which is zero if there is none.
func (p *pass) timeIn(key string) time.Time {
	at, _ := time.Parse(time.RFC3339, string(p.request.Status.ProvisioningClassDetails[key]))
	return at
}

// writeStatus stores what a pass changed, on condition that the pass saw the
// latest request, and only then emits Events.
func (r *reconciler) writeStatus(ctx context.Context, stored *provreqv1.ProvisioningRequest, p *pass) error {
	pr := p.request
	for i := range pr.Status.Conditions {
		pr.Status.Conditions[i].ObservedGeneration = pr.Generation
	}
	if pr.DeletionTimestamp != nil || equality.Semantic.DeepEqual(stored.Status, pr.Status) {
		return nil
	}
	if err := r.writer.Status().Update(ctx, pr); err != nil {
		return fmt.Errorf("writing the status: %w", err)
	}
	failed := meta.IsStatusConditionTrue(pr.Status.Conditions, provreqv1.Failed)
	for _, c := range pr.Status.Conditions {
		before := meta.FindStatusCondition(stored.Status.Conditions, c.Type)
		repeats := before != nil && before.Reason == c.Reason || failed && c.Type == provreqv1.Provisioned
		if !repeats {
			r.recorder.Eventf(pr, nil, eventType(c.Reason), c.Reason, "Reserve", "%s", c.Message)
		}
	}
	if len(p.unboundClaims) > 0 {
		r.recorder.Eventf(pr, nil, corev1.EventTypeWarning, reasonUnboundClaim, "Reserve", "%s", clip.To(condition.MaxMessage,
			"the reserved nodes may not reach the volumes of these claims, which are not bound yet: "+strings.Join(p.unboundClaims, ", ")))
	}
	return nil
}

func eventType(reason string) string {
	switch reason {
	case reasonAccepted, reserve.ReasonPlacing, reserve.ReasonYielded, reserve.ReasonWaitingForQuota, reserve.ReasonWaitingForClaim, reasonReserved, reasonBookingExpired:
		return corev1.EventTypeNormal
	}
	return corev1.EventTypeWarning
}
