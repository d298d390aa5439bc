package proxy

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/text/clip"
)

// outcome is what one pass found. The conditions derive from it, so they always agree with each
// other. With no phase, it leaves the status alone.
type outcome struct {
	phase v1alpha1.ProxyPhase
	// reason and message explain Provisioned, which is true in the phase Running.
	reason, message string
	// unknown says that the provider could not be asked, so the instance may be running.
	unknown bool
	// health is empty when there was nothing to probe.
	health finding
	// secret is empty unless something is wrong with the Proxy's Secrets.
	secret finding
	// replaced is set by the pass that finds a replaced instance gone.
	replaced   v1alpha1.ReplacementCause
	retryAfter time.Duration
}

// finding is a condition without its type.
type finding struct {
	status          metav1.ConditionStatus
	reason, message string
}

func inPhase(phase v1alpha1.ProxyPhase, reason, format string, args ...any) outcome {
	return outcome{phase: phase, reason: reason, message: fmt.Sprintf(format, args...)}
}

func (o outcome) after(wait time.Duration) outcome {
	o.retryAfter = wait
	return o
}

// invalidSpec is not retried. A change to the Proxy or its provider starts the next pass.
func invalidSpec(errs field.ErrorList) outcome {
	return inPhase(v1alpha1.ProxyFailed, v1alpha1.ReasonInvalidSpec, "%s", describe(errs))
}

func describe(errs field.ErrorList) string { return strings.Join(fieldpath.Describe(errs), "\n") }

func (o outcome) conditions() (provisioned, healthy, ready finding) {
	provisioned = finding{metav1.ConditionFalse, o.reason, o.message}
	switch {
	case o.unknown:
		provisioned.status = metav1.ConditionUnknown
	case o.phase == v1alpha1.ProxyRunning:
		provisioned.status = metav1.ConditionTrue
	}
	healthy = cmp.Or(o.health, finding{metav1.ConditionUnknown, v1alpha1.ReasonNotProbed, "no instance is known to be running"})
	switch {
	case provisioned.status != metav1.ConditionTrue:
		return provisioned, healthy, provisioned
	case o.secret != finding{}:
		return provisioned, healthy, o.secret
	case healthy.status == metav1.ConditionFalse:
		return provisioned, healthy, healthy
	}
	return provisioned, healthy, provisioned
}

// report stores the status if it differs from stored, and emits an Event if Ready has a new reason.
func (r *proxyReconciler) report(ctx context.Context, p *v1alpha1.Proxy, stored *v1alpha1.ProxyStatus, o outcome) error {
	provisioned, healthy, ready := o.conditions()
	p.Status.Phase, p.Status.ObservedGeneration = o.phase, p.Generation
	now := r.options.clock.Now()
	provisioned.set(&p.Status.Conditions, v1alpha1.ConditionProvisioned, p.Generation, now)
	healthy.set(&p.Status.Conditions, v1alpha1.ConditionHealthy, p.Generation, now)
	ready.set(&p.Status.Conditions, v1alpha1.ConditionReady, p.Generation, now)
	if equality.Semantic.DeepEqual(&p.Status, stored) {
		return nil
	}
	if err := commit.Status(ctx, r.client, p); err != nil {
		return err
	}
	if o.replaced != "" {
		replacements.WithLabelValues(p.Spec.Provider, string(o.replaced)).Inc()
	}
	if ready.isNews(stored.Conditions) {
		r.events.Eventf(p, nil, ready.eventType(), ready.reason, "Reconcile", "%s", clip.To(maxMessage, ready.message))
	}
	return nil
}

func (f finding) set(conditions *[]metav1.Condition, conditionType string, generation int64, now time.Time) {
	meta.SetStatusCondition(conditions, metav1.Condition{
		Type: conditionType, Status: f.status, Reason: f.reason, Message: clip.To(maxMessage, f.message),
		ObservedGeneration: generation, LastTransitionTime: metav1.NewTime(now),
	})
}

// isNews reports whether f has another reason than the stored Ready condition.
func (f finding) isNews(stored []metav1.Condition) bool {
	ready := meta.FindStatusCondition(stored, v1alpha1.ConditionReady)
	return ready == nil || ready.Reason != f.reason
}

func (f finding) eventType() string {
	switch f.reason {
	case v1alpha1.ReasonProvisioning, v1alpha1.ReasonRunning, v1alpha1.ReasonReplacing, v1alpha1.ReasonDeleting,
		v1alpha1.ReasonExternalEndpoint, v1alpha1.ReasonAvailable:
		return corev1.EventTypeNormal
	}
	return corev1.EventTypeWarning
}
