package rules

import (
	"context"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/multicluster/work"
)

var manifestsField = fieldpath.MustParse("spec.manifests")

// works judges a Work and what it carries, records what that demands, and charges it.
func works(caps reserve.Caps) review.Kind {
	onMember := memberKinds(caps)
	return review.Kind{
		Resource: kinds.Works,
		Type:     budget.WorkKind.GroupVersionKind,
		Reads:    []schema.GroupResource{kinds.MemberClusters},
		Mutate: func(ctx context.Context, r *review.Review, object map[string]any) (map[string]any, error) {
			return demandField.With(object, workRecord(ctx, r, object)), nil
		},
		Validate: func(ctx context.Context, r *review.Review) error {
			if r.Unchanged(specField) {
				return nil
			}
			w, old, err := decodeWorks(r, r.Object)
			if err != nil {
				return err
			}
			enforce(r, w, func(w *v1alpha1.Work) field.ErrorList {
				_, errs := work.Validate(w)
				return errs
			})
			if err := judgeManifests(ctx, r, w, old, onMember); err != nil {
				return err
			}
			return checkPlacement(ctx, r, w)
		},
		Charge: chargeWork,
	}
}

var worksOff = switchedOff(kinds.Works, "this installation has member clusters switched off, so nothing will apply the Work")

// decodeWorks decodes a Work, and the one that it replaces if this is an update.
func decodeWorks(r *review.Review, object map[string]any) (w, old *v1alpha1.Work, err error) {
	w, err = decode[v1alpha1.Work](object)
	w.Namespace = r.Namespace
	if err == nil && r.Operation == admissionv1.Update {
		old, err = decode[v1alpha1.Work](r.OldObject)
		old.Namespace = r.Namespace
	}
	return w, old, err
}

// workRecord is the value that a Work's annotation must have, or nil if it must have none. It
// changes only with the manifests, so that applying the same file again changes nothing.
func workRecord(ctx context.Context, r *review.Review, object map[string]any) any {
	if r.With(object).Unchanged(manifestsField) {
		return demandField.Get(r.OldObject)
	}
	w, old, err := decodeWorks(r, object)
	if err != nil {
		return nil // The API server refuses an object that does not fit its schema.
	}
	if record := budget.NewWorkRecord(ctx, w, old).String(); record != "" {
		return record
	}
	return nil
}

// chargeWork guards the record with or without a budget, and charges what the write adds.
func chargeWork(ctx context.Context, r *review.Review) error {
	record := workRecord(ctx, r, r.Object)
	if ctx.Err() != nil && !r.Unchanged(manifestsField) {
		return errOutOfTime // The record may lack what there was no time to work out.
	}
	if demandField.Get(r.Object) != record {
		r.Deny(demandField, "is Usher's record of what the manifests demand, "+
			"and does not match them; leave it out, and check that no other webhook changes the manifests after Usher")
		return nil
	}
	if r.Ledger == nil || r.Unchanged(manifestsField) {
		return nil
	}
	w, old, err := decodeWorks(r, r.Object)
	if err != nil {
		return err
	}
	if old == nil {
		old = &v1alpha1.Work{}
	}
	before, after := budget.WorkRecordOf(ctx, old), budget.WorkRecordOf(ctx, w)
	write := newWrite(r, budget.Charge{Resources: budget.Growth(before.Held(old.Status.Inventory), after.Held(old.Status.Inventory))})
	write.Uncountable = after.AddsClaims(before)
	if len(write.Resources) > 0 || write.Uncountable {
		_, err = askLedger(ctx, r, write, manifestsField)
	}
	return err
}
