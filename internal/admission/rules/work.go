package rules

import (
	"context"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/workpods"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/kube/origin"
	"github.com/usher-k8s/usher/internal/multicluster/work"
)

var (
	manifestsField = fieldpath.MustParse("spec.manifests")
	ttlField       = fieldpath.MustParse("spec.ttlSecondsAfterFinished")
)

// works gives a Work's manifests their defaults, judges them, records what they demand, and charges that.
func works(o Options) review.Kind {
	onMember, withoutClasses := memberKinds(o.Caps, o.GPUClasses), memberKinds(o.Caps, false)
	return review.Kind{
		Resource: kinds.Works,
		Type:     budget.WorkKind.GroupVersionKind,
		Reads:    []schema.GroupResource{kinds.MemberClusters, kinds.GPUClasses},
		Mutate: func(ctx context.Context, r *review.Review, object map[string]any) (map[string]any, error) {
			object, err := withManifestDefaults(ctx, r, object, onMember)
			if err != nil {
				return nil, err
			}
			return demandField.With(object, workRecord(ctx, r, object)), nil
		},
		Validate: func(ctx context.Context, r *review.Review) error {
			guardManifestDefaults(r)
			if r.Unchanged(specField) {
				return nil
			} else if restoresWork(r) {
				return validateWork(ctx, r, withoutClasses)
			}
			return validateWork(ctx, r, onMember)
		},
		Charge: chargeWork,
	}
}

var worksOff = switchedOff(kinds.Works, "this installation has member clusters switched off, so nothing will apply the Work")

func validateWork(ctx context.Context, r *review.Review, onMember []review.Kind) error {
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
	if w.Spec.TTLSecondsAfterFinished != nil && len(workpods.Of(w, r.Workloads).Deciding()) == 0 {
		r.Warn("%s: the Work never finishes, since it has nothing that ends, or a workload that runs until changed", ttlField)
	}
	return checkPlacement(ctx, r, w)
}

// restoresWork reports whether an administrator brings a Work back from a backup. Its member has the
// manifests as they were sent then, whatever the classes are now.
func restoresWork(r *review.Review) bool {
	return r.Operation == admissionv1.Create && origin.Of(&unstructured.Unstructured{Object: r.Object}).Name != ""
}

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
