package review

import (
	"context"
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/budget"
	"github.com/usher-k8s/usher/internal/fieldpath"
	"github.com/usher-k8s/usher/internal/work"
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
	enforce(v, w, func(w *v1alpha1.Work) field.ErrorList {
		_, errs := work.Validate(w)
		return errs
	})
	v.judgeManifests(ctx, w, old)
	return v.checkPlacement(ctx, w)
}

func (v *review) checkPlacement(ctx context.Context, w *v1alpha1.Work) error {
	var clusters v1alpha1.MemberClusterList
	if err := v.View.List(ctx, &clusters); err != nil {
		return fmt.Errorf("listing MemberClusters: %w", err)
	}
	var member *v1alpha1.MemberCluster
	for i := range clusters.Items {
		if clusters.Items[i].Name == w.Spec.Cluster {
			member = &clusters.Items[i]
		}
	}
	// Offline, a namespace that is not in the input matters only if the selector reads its labels.
	namespace := &corev1.Namespace{}
	if namespace.Name = w.Namespace; member != nil && readsLabels(member) {
		var err error
		if namespace, err = v.in.NamespaceObject(ctx); err != nil {
			return err
		}
	}
	enforce(v, w, func(w *v1alpha1.Work) field.ErrorList { return work.ValidatePlacement(w, member, namespace) })
	return nil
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
	return v.requireAccess(ctx, field.NewPath("spec", "kubeconfigSecretRef", "name"),
		authorizer.AttributesRecord{Verb: "get", Resource: "secrets", Namespace: v.Namespace, Name: member.Spec.KubeconfigSecretRef.Name})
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
