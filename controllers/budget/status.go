package budget

import (
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/kube/condition"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// setReady reports whether the condition is final for this generation.
func (r *reconciler) setReady(ctx context.Context, b *v1alpha1.Budget, s *state) (final bool, err error) {
	if errs := budget.Validate(b); len(errs) > 0 {
		conditionsOf(b).Set(v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonInvalid, fieldpath.Describe(errs)[0])
		return true, nil
	}
	ready := meta.FindStatusCondition(b.Status.Conditions, v1alpha1.ConditionReady)
	if ready != nil && ready.ObservedGeneration == b.Generation && ready.Reason != v1alpha1.ReasonRegistering && !r.SwitchedOff() {
		return true, nil
	}
	reason, message, err := r.readiness(ctx, b, s)
	conditionsOf(b).Set(v1alpha1.ConditionReady, condition.Status(reason == v1alpha1.ReasonEnforced), reason, message)
	return reason != v1alpha1.ReasonRegistering, err
}

func (r *reconciler) readiness(ctx context.Context, b *v1alpha1.Budget, s *state) (reason, message string, _ error) {
	if s.enforced != "" && !r.SwitchedOff() {
		return v1alpha1.ReasonEnforced, s.enforced, nil
	}
	// Writes wait for the first count, so that is stored before anything else takes time.
	if r.Usage.Clock.Since(s.firstSeen) < budget.MaxStaleness || b.Status.ObservedGeneration != b.Generation {
		return v1alpha1.ReasonRegistering, "waiting for every replica of the webhooks to have this generation", nil
	}
	if !budget.HoursAreCounted(b, time.Now()) {
		return v1alpha1.ReasonRegistering, "waiting for its hours to be counted", nil
	}
	if reason, message = r.Readiness(ctx, b); reason != v1alpha1.ReasonEnforced {
		return reason, message, nil
	}
	// Until now, pods could be stored with no pending charge.
	var namespaces []string
	r.Usage.With(func(u *budget.Usage) { namespaces = u.Selected(b) })
	if counted, err := r.Usage.CatchUp(ctx, budget.Kinds, namespaces); !counted {
		return v1alpha1.ReasonRegistering, "waiting for what exists to be counted", err
	}
	s.enforced = message
	return reason, message, nil
}

// setMatching leaves Ready alone: the namespace or the nodes may be yet to come, and are then covered.
func setMatching(b *v1alpha1.Budget, u *budget.Usage, providers field.ErrorList) {
	errs, reason := slices.Concat(budget.Validate(b), u.UnmatchedLimits(b, true), providers), v1alpha1.ReasonUnknownResource
	if err := u.UnmatchedSelector(b); err != nil {
		errs, reason = append(errs, err), v1alpha1.ReasonNoNamespace
	}
	if len(errs) == 0 {
		conditionsOf(b).Set(v1alpha1.ConditionMatching, metav1.ConditionTrue, v1alpha1.ReasonMatched, "it selects a namespace, and pods can ask for what it limits")
		return
	}
	conditionsOf(b).Set(v1alpha1.ConditionMatching, metav1.ConditionFalse, reason, strings.Join(fieldpath.Describe(errs), "; "))
}

func conditionsOf(b *v1alpha1.Budget) condition.Setter {
	return condition.Setter{Conditions: &b.Status.Conditions, Generation: b.Generation}
}
