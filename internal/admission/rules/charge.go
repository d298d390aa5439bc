package rules

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// demandField is where Usher records what an object was charged.
var demandField = annotationsField.Child(v1alpha1.AnnotationDemand)

// chargedByGrowth governs a charged kind that needs no more than this: a write must have room for
// what it adds to the object's charge.
func chargedByGrowth(kind budget.Kind) review.Kind {
	chargeOf := func(ctx context.Context, content map[string]any) (corev1.ResourceList, error) {
		object := kind.New()
		if err := decodeInto(object, content); err != nil || content == nil {
			return nil, err
		}
		holder, err := kind.HolderOf(ctx, object)
		return holder.Resources, err
	}
	return review.Kind{
		Resource: kind.GroupResource(), Validating: []review.Match{{PerBudget: true}},
		Charge: func(ctx context.Context, r *review.Review) error {
			before, beforeErr := chargeOf(ctx, r.OldObject)
			after, err := chargeOf(ctx, r.Object)
			err = cmp.Or(err, beforeErr)
			if err == nil && !pod.Covers(before, after) {
				_, err = askLedger(ctx, r, newWrite(r, budget.Growth(before, after)), specField)
			}
			return err
		},
	}
}

// newWrite describes the request to the ledger. One that will not be stored is only judged.
func newWrite(r *review.Review, resources corev1.ResourceList) budget.Write {
	object, old := unstructured.Unstructured{Object: r.Object}, unstructured.Unstructured{Object: r.OldObject}
	return budget.Write{
		Commit: r.Allowed() && !r.IsDryRun(),
		PendingCharge: v1alpha1.PendingCharge{
			ID: string(r.UID), Resource: r.Resource.Resource, Namespace: r.Namespace, Name: object.GetName(),
			UID: object.GetUID(), After: v1alpha1.ResourceVersion(old.GetResourceVersion()), Resources: resources,
		},
	}
}

// askLedger adds the budgets' objections to the verdict, and returns those that select the namespace.
func askLedger(ctx context.Context, r *review.Review, write budget.Write, at fieldpath.Path) ([]*v1alpha1.Budget, error) {
	outcome, err := r.Ledger.Admit(ctx, write)
	for _, objection := range outcome.Objections {
		violateBudget(r, []*v1alpha1.Budget{objection.Budget}, at, objection.Message)
	}
	return outcome.Budgets, err
}

// selectingBudgets returns the budgets of the request's namespace.
func selectingBudgets(ctx context.Context, r *review.Review) ([]*v1alpha1.Budget, error) {
	outcome, err := r.Ledger.Admit(ctx, budget.Write{PendingCharge: v1alpha1.PendingCharge{Namespace: r.Namespace}})
	return outcome.Budgets, err
}

// violateBudget adds a violation in the name of the strictest of budgets, if there are any.
func violateBudget(r *review.Review, budgets []*v1alpha1.Budget, at fieldpath.Path, message string) {
	if len(budgets) == 0 {
		return
	}
	violation := review.Violation{Budget: budgets[0].Name, Action: review.Warn, FieldPath: at.String(), Message: message}
	if i := slices.IndexFunc(budgets, budget.Denies); i >= 0 {
		violation.Budget, violation.Action = budgets[i].Name, review.Deny
	}
	r.Violate(violation)
}
