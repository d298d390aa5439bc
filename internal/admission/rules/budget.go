package rules

import (
	"context"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

var budgets = review.Kind{
	Resource: kinds.Budgets,
	Type:     v1alpha1.GroupVersion.WithKind("Budget"),
	Validate: onNewSpec(func(_ context.Context, r *review.Review, b *v1alpha1.Budget) error {
		enforce(r, b, budget.Validate)
		return nil
	}),
}
