package rules

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

var budgets = review.Kind{
	Resource: kinds.Budgets,
	Type:     v1alpha1.GroupVersion.WithKind("Budget"),
	Reads:    []schema.GroupResource{kinds.Namespaces, budget.NodeKind.GroupResource()},
	Validate: onNewSpec(func(ctx context.Context, r *review.Review, b *v1alpha1.Budget) error {
		if enforce(r, b, budget.Validate); r.Denied() {
			return nil
		}
		warnOfUnmatched(ctx, r, b)
		old, err := decode[v1alpha1.Budget](r.OldObject)
		// Only a Budget that runs has hours to lose, so a verdict on files does not depend on the clock.
		if err == nil && old.Status.Hours != nil {
			r.Refuse(budget.ValidateZoneChange(old, b, r.Now))
		}
		return err
	}),
}

// warnOfUnmatched does not refuse, because a namespace, a class or a node may come after its Budget.
// It is silent about what it cannot read in a moment, which the Budget's status will tell.
func warnOfUnmatched(ctx context.Context, r *review.Review, b *v1alpha1.Budget) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	usage := budget.NewUsage()
	read := func(kind budget.Kind) bool { return usage.Read(ctx, r.View, kind, "") == nil }

	errs := usage.UnmatchedLimits(b, true)
	if len(errs) > 0 {
		for _, kind := range []budget.Kind{budget.GPUClassKind, budget.DeviceClassKind} {
			// Files with no class at all lack the one that the Budget names.
			if err := usage.Read(ctx, r.View, kind, ""); err != nil && !view.IsUnknown(err) {
				return
			}
		}
		knowsNodes := len(usage.UnmatchedLimits(b, true)) > 0 && read(budget.NodeKind)
		errs = usage.UnmatchedLimits(b, knowsNodes)
	}
	providers, _ := budget.UnmatchedProviders(ctx, r.View, b)
	errs = append(errs, providers...)
	if usage.UnmatchedSelector(b) != nil && read(budget.NamespaceKind) {
		if err := usage.UnmatchedSelector(b); err != nil {
			errs = append(errs, err)
		}
	}
	if ctx.Err() == nil {
		for _, warning := range fieldpath.Describe(errs) {
			r.Warn("%s", warning)
		}
	}
}
