package rules

import (
	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/capacity/budget"
)

// A claim or a template can come after the pods that name it, or replace the one that they were
// charged for. Its spec cannot change.
var (
	claims         = chargedByGrowth(budget.ClaimKind, claimCreates)
	claimTemplates = chargedByGrowth(budget.ClaimTemplateKind, claimCreates)
)

var claimCreates = review.Match{Operations: creates, Version: budget.ClaimKind.Version, PerBudget: func(b *v1alpha1.Budget) string {
	if !budget.LimitsDevices(b) {
		return review.Never
	}
	return ""
}}
