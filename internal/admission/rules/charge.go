package rules

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/device"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// demandField is where Usher records what an object was charged.
var demandField = annotationsField.Child(v1alpha1.AnnotationDemand)

func everyBudget(*v1alpha1.Budget) string { return "" }

// chargedByGrowth governs a charged kind that needs no more than this: a write must have room for
// what it adds to the object's charge.
func chargedByGrowth(kind budget.Kind, match review.Match) review.Kind {
	return review.Kind{
		Resource: kind.GroupResource(), Validating: []review.Match{match},
		Charge: func(ctx context.Context, r *review.Review) error {
			// Another version comes only because a policy asked for it, beside the call in this one.
			if match.Version != "" && r.Kind.Version != match.Version {
				return nil
			}
			write, adds, err := growthOf(ctx, r, kind)
			if adds {
				_, err = askLedger(ctx, r, write, specField)
			}
			return err
		},
	}
}

// growthOf describes the write of an object of a charged kind, and reports whether it may add anything.
func growthOf(ctx context.Context, r *review.Review, kind budget.Kind) (_ budget.Write, adds bool, _ error) {
	chargeOf := func(content map[string]any) (budget.Charge, error) {
		object := kind.New()
		if err := decodeInto(object, content); err != nil || content == nil {
			return budget.Charge{}, err
		}
		holder, err := kind.HolderOf(ctx, object)
		return holder.Charge, err
	}
	before, beforeErr := chargeOf(r.OldObject)
	after, err := chargeOf(r.Object)
	write := newWrite(r, after)
	write.Before = before
	err = cmp.Or(err, beforeErr)
	return write, err == nil && after.Resources != nil && !after.Gated && !equality.Semantic.DeepEqual(before, after), err
}

// newWrite describes the request to the ledger. One that will not be stored is only judged.
func newWrite(r *review.Review, charge budget.Charge) budget.Write {
	object, old := unstructured.Unstructured{Object: r.Object}, unstructured.Unstructured{Object: r.OldObject}
	return budget.Write{
		ID: string(r.UID), Key: budget.Key{Resource: r.Resource.Resource, Namespace: r.Namespace, Name: object.GetName()},
		UID: object.GetUID(), After: v1alpha1.ResourceVersion(old.GetResourceVersion()), Charge: charge, Now: r.Now, Commit: r.Allowed() && !r.IsDryRun(),
	}
}

// askLedger adds the budgets' objections to the verdict, and returns those that the write concerns.
func askLedger(ctx context.Context, r *review.Review, write budget.Write, at fieldpath.Path) ([]*v1alpha1.Budget, error) {
	write.Field = at.String()
	outcome, err := r.Ledger.Admit(ctx, write)
	r.AddObjections(outcome.Objections, at)
	return outcome.Budgets, err
}

// violateBudget adds a violation in the name of the strictest of budgets, if there are any.
func violateBudget(r *review.Review, budgets []*v1alpha1.Budget, at fieldpath.Path, message string) {
	if len(budgets) > 0 {
		strictest := budgets[max(0, slices.IndexFunc(budgets, budget.Denies))]
		r.AddObjections([]budget.Objection{{Budget: strictest, Message: message}}, at)
	}
}

// reportGaps says what a charge lacks that one of budgets limits. Either gap may be nil. Offline that
// leaves the charge undecided. In a cluster the pod is refused, or what is missing is judged when it comes.
func reportGaps(r *review.Review, budgets []*v1alpha1.Budget, overhead, claims *pod.Gap) error {
	if !slices.ContainsFunc(budgets, limitsOverhead) {
		overhead = nil
	}
	if claims != nil && !slices.ContainsFunc(budgets, func(b *v1alpha1.Budget) bool { return dependsOnClaims(b, claims) }) {
		claims = nil
	}
	for _, gap := range []*pod.Gap{overhead, claims} {
		if gap != nil && view.IsUnknown(gap) {
			return gap
		}
	}
	r.WarnOfGaps(pod.Demand{Overhead: overhead, Claims: claims})
	return nil
}

// dependsOnClaims reports whether a budget needs what a gap lacks. A DeviceClass only gives its devices other names.
func dependsOnClaims(b *v1alpha1.Budget, gap *pod.Gap) bool {
	return slices.ContainsFunc(budget.Counted(b), func(name corev1.ResourceName) bool {
		_, byClass := device.ClassOf(name)
		return device.Is(name) && (!byClass || gap.Kind != budget.DeviceClassKind.Kind)
	})
}

func limitsOverhead(b *v1alpha1.Budget) bool {
	return slices.ContainsFunc(budget.Counted(b), func(name corev1.ResourceName) bool { return slices.Contains(pod.OverheadResources, name) })
}
