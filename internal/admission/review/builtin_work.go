package review

import (
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/multicluster/work"
)

var manifestsField = fieldpath.MustParse("spec.manifests")

// works decodes a Work, and the one that it replaces if this is an update.
func (v *review) works(object map[string]any) (w, old *v1alpha1.Work, err error) {
	if w, err = decode[v1alpha1.Work](object); err != nil {
		return nil, nil, err
	}
	if w.Namespace = v.in.Namespace; v.in.Operation != admissionv1.Update {
		return w, nil, nil
	}
	if old, err = decode[v1alpha1.Work](v.in.OldObject); err != nil {
		return nil, nil, err
	}
	old.Namespace = v.in.Namespace
	return w, old, nil
}

func (v *review) checkWork(ctx context.Context) error {
	w, old, err := v.works(v.in.Object)
	if err != nil {
		return err
	}
	if v.NoMemberClusters {
		v.verdict.warn("this installation has member clusters switched off, so nothing will apply the Work")
	}
	enforce(v, w, func(w *v1alpha1.Work) field.ErrorList {
		_, errs := work.Validate(w)
		return errs
	})
	v.judgeManifests(ctx, w, old)
	return v.checkPlacement(ctx, w)
}

// checkPlacement may admit by a stale cluster, since the controller checks again, but never refuses by one.
func (v *review) checkPlacement(ctx context.Context, w *v1alpha1.Work) error {
	member, namespace, err := v.placement(ctx, w)
	if err == nil && len(work.ValidatePlacement(w, member, namespace)) > 0 {
		member, namespace, err = v.placement(ctx, w, view.Fresh)
	}
	if err == nil {
		enforce(v, w, func(w *v1alpha1.Work) field.ErrorList { return work.ValidatePlacement(w, member, namespace) })
	}
	return err
}

// placement finds a Work's cluster, which may be nil, and as much of its namespace as that needs.
// Offline, the namespace need not be in the input unless the selector reads its labels.
func (v *review) placement(ctx context.Context, w *v1alpha1.Work, opts ...client.ListOption) (*v1alpha1.MemberCluster, *corev1.Namespace, error) {
	var clusters v1alpha1.MemberClusterList
	if err := v.View.List(ctx, &clusters, opts...); err != nil {
		return nil, nil, fmt.Errorf("listing MemberClusters: %w", err)
	}
	named := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.Namespace}}
	i := slices.IndexFunc(clusters.Items, func(c v1alpha1.MemberCluster) bool { return c.Name == w.Spec.Cluster })
	if i < 0 {
		return nil, named, nil
	} else if !readsLabels(&clusters.Items[i]) {
		return &clusters.Items[i], named, nil
	}
	namespace, err := v.in.NamespaceObject(ctx)
	return &clusters.Items[i], namespace, err
}

func readsLabels(member *v1alpha1.MemberCluster) bool {
	selector := member.Spec.NamespaceSelector
	for key := range selector.MatchLabels {
		if key != corev1.LabelMetadataName {
			return true
		}
	}
	for _, requirement := range selector.MatchExpressions {
		if requirement.Key != corev1.LabelMetadataName {
			return true
		}
	}
	return false
}

func (v *review) checkMemberCluster(ctx context.Context) error {
	member, err := decode[v1alpha1.MemberCluster](v.in.Object)
	if err != nil {
		return err
	}
	enforce(v, member, work.ValidateCluster)
	return v.requireSecret(ctx, field.NewPath("spec", "kubeconfigSecretRef", "name"), v.Namespace, member.Spec.KubeconfigSecretRef.Name)
}

// workRecord is the value that a Work's annotation must have, or nil if it must have none. It
// changes only with the manifests, so that applying the same file again changes nothing.
func (v *review) workRecord(ctx context.Context, object map[string]any) any {
	if v.in.Operation == admissionv1.Update && sameAt(manifestsField, object, v.in.OldObject) {
		return demandField.Get(v.in.OldObject)
	}
	w, old, err := v.works(object)
	if err != nil {
		return nil // The API server refuses an object that does not fit its schema.
	}
	if record := budget.NewWorkRecord(ctx, w, old).String(); record != "" {
		return record
	}
	return nil
}

func (v *review) recordShares(ctx context.Context, object map[string]any) (map[string]any, error) {
	return withValue(object, demandField, v.workRecord(ctx, object)), nil
}

// chargeWork guards the record with or without a budget, and claims what the write adds.
func (v *review) chargeWork(ctx context.Context) error {
	if demandField.Get(v.in.Object) != v.workRecord(ctx, v.in.Object) {
		v.verdict.violate(Violation{Action: Deny, FieldPath: demandField.String(), Message: "is Usher's record of what the manifests demand, " +
			"and does not match them; leave it out, and check that no other webhook changes the manifests after Usher"})
		return nil
	}
	if v.Ledger == nil || v.unchanged(manifestsField) {
		return nil
	}
	w, old, err := v.works(v.in.Object)
	if err != nil {
		return err
	}
	if old == nil {
		old = &v1alpha1.Work{}
	}
	before, after := budget.WorkRecordOf(ctx, old), budget.WorkRecordOf(ctx, w)
	claim := v.newClaim(budget.Growth(before.Held(old.Status.Inventory), after.Held(old.Status.Inventory)))
	if claim.Uncountable = after.AddsClaims(before); len(claim.Resources) > 0 {
		_, err = v.claim(ctx, claim, manifestsField)
	}
	return err
}
