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

// checkPlacement holds a Work to the cluster that it names. It may admit by a stale cache, since the
// controller checks again, but never refuses by one.
func checkPlacement(ctx context.Context, r *review.Review, w *v1alpha1.Work) error {
	member, namespace, err := placement(ctx, r, w)
	if err == nil && len(work.ValidatePlacement(w, member, namespace)) > 0 {
		member, namespace, err = placement(ctx, r, w, view.Fresh)
	}
	if err == nil && member == nil && wasStoredBefore(r, v1alpha1.WorkFinalizer) {
		r.Warn("spec.cluster: MemberCluster %.40q does not exist yet; the restored Work waits for it", w.Spec.Cluster)
	} else if err == nil {
		enforce(r, w, func(w *v1alpha1.Work) field.ErrorList { return work.ValidatePlacement(w, member, namespace) })
	}
	return err
}

// placement finds a Work's cluster, which may be nil, and as much of its namespace as that needs.
// Offline, the namespace need not be in the input unless the selector reads its labels.
func placement(ctx context.Context, r *review.Review, w *v1alpha1.Work, opts ...client.ListOption) (*v1alpha1.MemberCluster, *corev1.Namespace, error) {
	var clusters v1alpha1.MemberClusterList
	if err := r.View.List(ctx, &clusters, opts...); err != nil {
		return nil, nil, fmt.Errorf("listing MemberClusters: %w", err)
	}
	named := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.Namespace}}
	i := slices.IndexFunc(clusters.Items, func(c v1alpha1.MemberCluster) bool { return c.Name == w.Spec.Cluster })
	if i < 0 {
		return nil, named, nil
	} else if !readsLabels(&clusters.Items[i]) {
		return &clusters.Items[i], named, nil
	}
	namespace, err := r.NamespaceObject(ctx)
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
