package rules

import (
	"context"

	admissionv1 "k8s.io/api/admission/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

var podSetsField = fieldpath.MustParse("spec.podSets")

// newRecord is nil while a template is missing.
func newRecord(ctx context.Context, r *review.Review, templates client.Reader, object map[string]any) (*budget.Record, error) {
	request, err := decode[provreqv1.ProvisioningRequest](object)
	if err != nil {
		return nil, nil // The API server refuses an object that does not fit its schema.
	}
	request.Namespace = r.Namespace
	record, complete, err := budget.NewRecord(ctx, templates, request)
	if !complete {
		return nil, err
	}
	return record, nil
}

// recordDemand gives a new request its record, and keeps an update from leaving it out.
func recordDemand(ctx context.Context, r *review.Review, object map[string]any) (map[string]any, error) {
	if r.Operation == admissionv1.Update {
		if demandField.Get(object) != nil {
			return object, nil
		}
		return demandField.With(object, demandField.Get(r.OldObject)), nil
	}
	record, err := newRecord(ctx, r, r.Templates, object)
	if record == nil {
		return object, err
	}
	return demandField.With(object, record.String()), nil
}

// chargeRequest guards the record with or without a budget, since one may come later.
func chargeRequest(ctx context.Context, r *review.Review) error {
	if r.Unchanged(demandField) {
		return nil
	}
	record, err := newRecord(ctx, r, r.Templates, r.Object)
	matches := record != nil && demandField.Get(r.Object) == record.String()
	switch update := r.Operation == admissionv1.Update; {
	case err != nil:
		return err
	case update && (!matches || demandField.Get(r.OldObject) != nil):
		r.Deny(demandField, "is Usher's record of the demand at admission, and cannot be changed; leave it out")
		return nil
	case update:
		return nil // A request that is older than Usher gets its record late, and is counted already.
	case record == nil:
		r.Skip("budgets")
		return nil
	case !matches:
		r.Deny(demandField, "does not match the request's templates, which changed while it was being admitted; try again")
	}
	if r.Ledger == nil {
		return nil
	}

	write := newWrite(r, record.Resources)
	write.Templates, write.Uncountable = record.Templates, record.Claims
	budgets, err := askLedger(ctx, r, write, podSetsField)
	if err != nil || len(budgets) == 0 || !write.Commit || !r.Allowed() {
		return err
	}
	// From here on the pending charge freezes the templates. One may have changed just before.
	again, err := newRecord(ctx, r, r.View, r.Object)
	if err == nil && (again == nil || again.String() != record.String()) {
		violateBudget(r, budgets, podSetsField, "a template changed while the request was being admitted; try again")
	}
	if err != nil || !r.Allowed() {
		r.Ledger.Release(ctx, write)
	}
	return err
}
