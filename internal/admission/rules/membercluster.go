package rules

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/multicluster/work"
)

// memberClusters have their kubeconfigs in Usher's namespace.
func memberClusters(namespace string) review.Kind {
	validate := func(ctx context.Context, r *review.Review, member *v1alpha1.MemberCluster) error {
		enforce(r, member, work.ValidateCluster)
		return requireSecret(ctx, r, field.NewPath("spec", "kubeconfigSecretRef", "name"), namespace, member.Spec.KubeconfigSecretRef.Name)
	}
	return review.Kind{Resource: kinds.MemberClusters, Type: v1alpha1.GroupVersion.WithKind("MemberCluster"), Validate: onNewSpec(validate)}
}

// checkPlacement holds a Work to the cluster that it is on, or else to those that it selects. It may admit
// by a stale cache, since the controller checks again, but never refuses by one.
func checkPlacement(ctx context.Context, r *review.Review, w *v1alpha1.Work) error {
	validate, exists, err := placement(ctx, r, w)
	if err == nil && len(validate(w)) > 0 {
		validate, exists, err = placement(ctx, r, w, view.Fresh)
	}
	switch {
	case err != nil:
	case exists || !wasStoredBefore(r, v1alpha1.WorkFinalizer):
		enforce(r, w, validate)
	case work.ClusterOf(w) != "":
		r.Warn("spec.cluster: MemberCluster %.40q does not exist yet; the restored Work waits for it", work.ClusterOf(w))
	default:
		r.Warn("spec.placement: selects no MemberCluster yet; the restored Work waits for one")
	}
	return err
}

// placement returns the rule for where a Work may be, and whether any cluster that it asks for exists.
// Offline, the namespace need not be in the input unless a selector reads its labels.
func placement(ctx context.Context, r *review.Review, w *v1alpha1.Work, opts ...client.ListOption) (_ func(*v1alpha1.Work) field.ErrorList, exists bool, err error) {
	var list v1alpha1.MemberClusterList
	if err := r.View.List(ctx, &list, opts...); err != nil {
		return nil, false, fmt.Errorf("listing MemberClusters: %w", err)
	}
	name := work.ClusterOf(w)
	asked := slices.DeleteFunc(slices.Clone(list.Items), func(c v1alpha1.MemberCluster) bool { return c.Name != name && (name != "" || !work.Selects(w, &c)) })
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.Namespace}}
	if slices.ContainsFunc(asked, func(c v1alpha1.MemberCluster) bool { return readsLabels(&c) }) {
		namespace, err = r.NamespaceObject(ctx)
	}
	return func(w *v1alpha1.Work) (errs field.ErrorList) {
		switch {
		case name == "":
			_, errs = work.Candidates(w, asked, namespace)
		case len(asked) == 0:
			errs = work.ValidatePlacement(w, nil, namespace)
		default:
			errs = work.ValidatePlacement(w, &asked[0], namespace)
		}
		return errs
	}, len(asked) > 0, err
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
