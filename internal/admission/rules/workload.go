package rules

import (
	"context"
	"slices"

	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// oversizedWorkloads warns of a workload for which no request could ever be admitted. Budgets do not
// charge workloads, so it says nothing when it cannot tell.
var oversizedWorkloads = review.Kind{
	Validating: []review.Match{{Workloads: true, PerBudget: true, Optional: true}},
	Warn: func(ctx context.Context, r *review.Review) {
		if r.Workload() == nil || r.Is(kinds.PodTemplates) || r.Unchanged(specField) {
			return
		}
		selecting := r.Ledger.CachedBudgets(ctx, r.Namespace)
		if len(selecting) == 0 {
			return
		}
		total, _ := r.Demand(ctx)
		for _, b := range selecting {
			for _, name := range budget.Limited(b) {
				if asked, limit := total.Resources[name], b.Spec.Limits[name]; asked.Cmp(limit) > 0 {
					r.Warn("needs %s %s, more than the whole of budget %s (%s)", &asked, name, b.Name, &limit)
				}
			}
		}
	},
}

// misannotatedWorkloads warns of a common mistake: a workload's own annotations never reach its pods.
var misannotatedWorkloads = review.Kind{
	Validating: []review.Match{{Workloads: true, Conditions: []string{hasConsumeAnnotation}, Optional: true}},
	Warn: func(ctx context.Context, r *review.Review) {
		kind := r.Workload()
		if kind == nil || consumedName(r.Object) == "" {
			return
		}
		templates, _ := kind.Templates(ctx, r.View, r.Namespace, r.Object)
		for _, t := range templates {
			if consumedName(t.Content) == "" {
				r.Warn("the consume annotation is on the %s, where it does nothing; move it to %s", kind.Kind, slices.Concat(t.Path, annotationsField))
			}
		}
	},
}
