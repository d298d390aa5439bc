package review

import (
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

var (
	demandField       = annotationsField.Child(v1alpha1.AnnotationDemand)
	podSetsField      = fieldpath.MustParse("spec.podSets")
	templateSpecField = fieldpath.MustParse("template.spec")
)

// applyBudgets comes last, so that nothing is reserved for a request which is refused anyway.
func (v *review) applyBudgets(ctx context.Context) {
	if v.in.Object == nil || v.bookkeeping {
		return
	}
	var err error
	switch {
	case v.in.Is(kinds.ProvisioningRequests):
		err = v.chargeRequest(ctx)
	case v.in.Is(kinds.Works):
		err = v.chargeWork(ctx)
	case v.Ledger == nil:
	case v.in.Is(kinds.Proxies):
		err = v.chargeProxy(ctx)
	case v.exempt:
	case v.in.Is(kinds.PodTemplates):
		err = v.freezeTemplate(ctx)
	case v.in.GetResource().GroupResource() == kinds.Pods:
		err = v.chargePod(ctx)
	}
	if err != nil {
		v.verdict.leaveUndecided("budgets: %v", err)
	}
}

// newClaim starts a claim for this write. It only asks, if the write will not be stored.
func (v *review) newClaim(resources corev1.ResourceList) budget.Write {
	object, old := unstructured.Unstructured{Object: v.in.Object}, unstructured.Unstructured{Object: v.in.OldObject}
	return budget.Write{
		Commit: v.verdict.Allowed() && !v.in.IsDryRun(),
		PendingCharge: v1alpha1.PendingCharge{
			ID: string(v.in.UID), Resource: v.in.Resource.Resource, Namespace: v.in.Namespace, Name: object.GetName(),
			UID: object.GetUID(), After: v1alpha1.ResourceVersion(old.GetResourceVersion()), Resources: resources,
		},
	}
}

// claim adds the budgets' objections to the verdict, and returns those that select the namespace.
func (v *review) claim(ctx context.Context, claim budget.Write, at fieldpath.Path) ([]*v1alpha1.Budget, error) {
	outcome, err := v.Ledger.Admit(ctx, claim)
	for _, objection := range outcome.Objections {
		v.object([]*v1alpha1.Budget{objection.Budget}, at, objection.Message)
	}
	return outcome.Budgets, err
}

// selectingBudgets returns the budgets of the request's namespace.
func (v *review) selectingBudgets(ctx context.Context) ([]*v1alpha1.Budget, error) {
	outcome, err := v.Ledger.Admit(ctx, budget.Write{PendingCharge: v1alpha1.PendingCharge{Namespace: v.in.Namespace}})
	return outcome.Budgets, err
}

// object adds a violation in the name of the strictest of budgets, if there are any.
func (v *review) object(budgets []*v1alpha1.Budget, at fieldpath.Path, message string) {
	if len(budgets) == 0 {
		return
	}
	violation := Violation{Budget: budgets[0].Name, Action: Warn, FieldPath: at.String(), Message: message}
	if i := slices.IndexFunc(budgets, budget.Denies); i >= 0 {
		violation.Budget, violation.Action = budgets[i].Name, Deny
	}
	v.verdict.violate(violation)
}

// newRecord is nil while a template is missing.
func (v *review) newRecord(ctx context.Context, r client.Reader, object map[string]any) (*budget.Record, error) {
	request, err := decode[provreqv1.ProvisioningRequest](object)
	if err != nil {
		return nil, nil // The API server refuses an object that does not fit its schema.
	}
	request.Namespace = v.in.Namespace
	record, complete, err := budget.NewRecord(ctx, r, request)
	if !complete {
		return nil, err
	}
	return record, nil
}

// recordDemand gives a new request its record, and keeps an update from leaving it out.
func (v *review) recordDemand(ctx context.Context, object map[string]any) (map[string]any, error) {
	if v.in.Operation == admissionv1.Update {
		if demandField.Get(object) != nil {
			return object, nil
		}
		return withValue(object, demandField, demandField.Get(v.in.OldObject)), nil
	}
	record, err := v.newRecord(ctx, v.templates, object)
	if record == nil {
		return object, err
	}
	return withValue(object, demandField, record.String()), nil
}

// chargeRequest guards the record with or without a budget, since one may come later.
func (v *review) chargeRequest(ctx context.Context) error {
	if v.unchanged(demandField) {
		return nil
	}
	refuse := func(message string) {
		v.verdict.violate(Violation{Action: Deny, FieldPath: demandField.String(), Message: message})
	}
	record, err := v.newRecord(ctx, v.templates, v.in.Object)
	genuine := record != nil && demandField.Get(v.in.Object) == record.String()
	switch update := v.in.Operation == admissionv1.Update; {
	case err != nil:
		return err
	case update && (!genuine || demandField.Get(v.in.OldObject) != nil):
		refuse("is Usher's record of the demand at admission, and cannot be changed; leave it out")
		return nil
	case update:
		return nil // A request that is older than Usher gets its record late, and is counted already.
	case record == nil:
		v.unchecked = appendNew(v.unchecked, "budgets")
		return nil
	case !genuine:
		refuse("does not match the request's templates, which changed while it was being admitted; try again")
	}
	if v.Ledger == nil {
		return nil
	}

	claim := v.newClaim(record.Resources)
	claim.Templates, claim.Uncountable = record.Templates, record.Claims
	budgets, err := v.claim(ctx, claim, podSetsField)
	if err != nil || len(budgets) == 0 || !claim.Commit || !v.verdict.Allowed() {
		return err
	}
	// From here on the reservation freezes the templates. One may have changed just before.
	again, err := v.newRecord(ctx, v.View, v.in.Object)
	if err == nil && (again == nil || again.String() != record.String()) {
		v.object(budgets, podSetsField, "a template changed while the request was being admitted; try again")
	}
	if err != nil || !v.verdict.Allowed() {
		v.Ledger.Release(ctx, claim)
	}
	return err
}

func (v *review) chargeProxy(ctx context.Context) error {
	if v.in.Operation != admissionv1.Create {
		return nil
	}
	demand, err := v.demand(ctx, &v.in.Request)
	if err == nil && len(demand.Resources) > 0 {
		_, err = v.claim(ctx, v.newClaim(demand.Resources), specField)
	}
	return err
}

// freezeTemplate keeps a template's name to the pod spec that a request was charged for. It first
// reserves, which meets the requests in flight and holds off new ones, and then reads the stored ones.
func (v *review) freezeTemplate(ctx context.Context) error {
	if v.unchanged(templateSpecField) {
		return nil
	}
	template, err := decode[corev1.PodTemplate](v.in.Object)
	if err != nil {
		return err
	}
	claim, digest := v.newClaim(nil), budget.TemplateDigest(&template.Template)
	claim.Templates = map[string]v1alpha1.Digest{template.Name: digest}
	// Offline it may be unknown whether a budget applies, which matters only if there is a conflict.
	budgets, unknown := v.claim(ctx, claim, templateSpecField)
	if len(budgets) == 0 && !view.IsUnknown(unknown) {
		return unknown
	}

	var requests provreqv1.ProvisioningRequestList
	if err = v.View.List(ctx, &requests, client.InNamespace(v.in.Namespace)); meta.IsNoMatchError(err) {
		return nil
	}
	for i := range requests.Items {
		if request := &requests.Items[i]; budget.Freezes(request, template.Name, digest) {
			v.object(budgets, templateSpecField, fmt.Sprintf(
				"ProvisioningRequest %s was admitted with another pod spec under this name, and still counts; delete it first, or use a new name", request.Name))
			err = unknown
			break
		}
	}
	if claim.Commit && (err != nil || !v.verdict.Allowed()) {
		v.Ledger.Release(ctx, claim)
	}
	return err
}
