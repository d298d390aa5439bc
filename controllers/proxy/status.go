package proxy

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/kube/condition"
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

var noInstance = finding{metav1.ConditionUnknown, v1alpha1.ReasonNotProbed, "no instance is known to be running"}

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
	healthy = cmp.Or(o.health, noInstance)
	switch {
	case provisioned.status != metav1.ConditionTrue:
		return provisioned, healthy, provisioned
	case o.secret != finding{}:
		return provisioned, healthy, o.secret
	case healthy.status != metav1.ConditionTrue:
		return provisioned, healthy, healthy
	}
	return provisioned, healthy, provisioned
}

// report stores the status if it differs from stored, and emits an Event if Ready has a new reason.
func (r *proxyReconciler) report(ctx context.Context, p *v1alpha1.Proxy, stored *v1alpha1.ProxyStatus, o outcome) error {
	provisioned, healthy, ready := o.conditions()
	p.Status.Phase, p.Status.ObservedGeneration = o.phase, p.Generation
	conditions := condition.Setter{Conditions: &p.Status.Conditions, Generation: p.Generation, Now: r.options.clock.Now()}
	provisioned.set(conditions, v1alpha1.ConditionProvisioned)
	healthy.set(conditions, v1alpha1.ConditionHealthy)
	ready.set(conditions, v1alpha1.ConditionReady)
	if equality.Semantic.DeepEqual(&p.Status, stored) {
		return nil
	}
	if err := commit.Status(ctx, r.client, p); err != nil {
		return err
	}
	if o.replaced != "" {
		replacements.WithLabelValues(p.Spec.Provider, string(o.replaced)).Inc()
	}
	r.recordReady(p, ready, stored.Conditions)
	return nil
}

func (f finding) set(conditions condition.Setter, conditionType string) {
	conditions.Set(conditionType, f.status, f.reason, f.message)
}

// recordReady emits an Event if ready has another reason than the Ready condition in before.
func (c cluster) recordReady(object client.Object, ready finding, before []metav1.Condition) {
	if ready.reason != condition.Get(before, v1alpha1.ConditionReady).Reason {
		c.events.Eventf(object, nil, ready.eventType(), ready.reason, "Reconcile", "%s", clip.To(condition.MaxMessage, ready.message))
	}
}

func (f finding) eventType() string {
	switch f.reason {
	case v1alpha1.ReasonProvisioning, v1alpha1.ReasonRunning, v1alpha1.ReasonReplacing, v1alpha1.ReasonDeleting,
		v1alpha1.ReasonExternalEndpoint, v1alpha1.ReasonNotProbed, v1alpha1.ReasonAvailable:
		return corev1.EventTypeNormal
	}
	return corev1.EventTypeWarning
}
