package rules

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

var templateSpecField = fieldpath.MustParse("template.spec")

// podTemplates keeps a tenant from growing a template after a request has been charged for it.
var podTemplates = review.Kind{
	Resource:   kinds.PodTemplates,
	Validating: []review.Match{{PerBudget: everyBudget, Conditions: []string{"object.?template.spec != oldObject.?template.spec"}}},
	Charge:     freezeTemplate,
}

// freezeTemplate keeps a template's name to the pod spec that a request was charged for. It first adds
// a pending charge, which meets the requests in flight and holds off new ones, and then reads the stored ones.
func freezeTemplate(ctx context.Context, r *review.Review) error {
	if r.Unchanged(templateSpecField) {
		return nil
	}
	template, err := decode[corev1.PodTemplate](r.Object)
	if err != nil {
		return err
	}
	write, digest := newWrite(r, budget.Charge{}), budget.TemplateDigest(&template.Template)
	write.Templates = map[string]v1alpha1.Digest{template.Name: digest}
	// Offline it may be unknown whether a budget applies, which matters only if there is a conflict.
	budgets, unknown := askLedger(ctx, r, write, templateSpecField)
	if len(budgets) == 0 && !view.IsUnknown(unknown) {
		return unknown
	}

	var stored provreqv1.ProvisioningRequestList
	err = r.View.List(ctx, &stored, client.InNamespace(r.Namespace))
	if budget.IsUnserved(err) {
		return nil
	}
	for i := range stored.Items {
		if request := &stored.Items[i]; budget.Freezes(request, template.Name, digest) {
			violateBudget(r, budgets, templateSpecField, fmt.Sprintf(
				"ProvisioningRequest %s was admitted with another pod spec under this name, and still counts; delete it first, or use a new name", request.Name))
			err = unknown
			break
		}
	}
	if write.Commit && (err != nil || !r.Allowed()) {
		r.Ledger.Release(ctx, write, budgets)
	}
	return err
}
