package budget

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/kube/condition"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/text/clip"
)

const maxSummary = 1024

// setReady reports whether the condition is final for this generation.
func (r *reconciler) setReady(ctx context.Context, b *v1alpha1.Budget) bool {
	ready := meta.FindStatusCondition(b.Status.Conditions, v1alpha1.ConditionReady)
	if ready != nil && ready.ObservedGeneration == b.Generation && ready.Reason != v1alpha1.ReasonRegistering && !r.SwitchedOff() {
		return true
	}
	var reason, message string
	if errs := budget.Validate(b); len(errs) > 0 {
		reason, message = v1alpha1.ReasonInvalid, fieldpath.Describe(errs)[0]
	} else {
		reason, message = r.Readiness(ctx, b)
	}
	conditionsOf(b).Set(v1alpha1.ConditionReady, condition.Status(reason == v1alpha1.ReasonEnforced), reason, message)
	return reason != v1alpha1.ReasonRegistering
}

func summarize(b *v1alpha1.Budget) {
	var all, over []string
	for _, name := range budget.Limited(b) {
		used, limit := b.Status.Used[name], b.Spec.Limits[name]
		all = append(all, fmt.Sprintf("%s %s/%s", name, &used, &limit))
		if used.Cmp(limit) > 0 {
			over = append(over, fmt.Sprintf("%s of %s %s", &used, &limit, name))
		}
	}
	b.Status.Summary = clip.To(maxSummary, strings.Join(all, ", "))
	if len(over) == 0 {
		conditionsOf(b).Set(v1alpha1.ConditionOverLimit, metav1.ConditionFalse, v1alpha1.ReasonWithinLimits, "usage is within every limit")
		return
	}
	conditionsOf(b).Set(v1alpha1.ConditionOverLimit, metav1.ConditionTrue, v1alpha1.ReasonAboveLimit,
		"usage is above the limit, with "+strings.Join(over, ", ")+"; nothing is evicted")
}

func conditionsOf(b *v1alpha1.Budget) condition.Setter {
	return condition.Setter{Conditions: &b.Status.Conditions, Generation: b.Generation}
}
