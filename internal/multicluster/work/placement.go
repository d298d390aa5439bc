package work

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

var selectorPath = specPath.Child("placement", "clusterSelector")

// Allows reports whether the Works of a namespace may use a cluster. A selector that does not
// parse allows none.
func Allows(cluster *v1alpha1.MemberCluster, namespace *corev1.Namespace) bool {
	selector, err := metav1.LabelSelectorAsSelector(&cluster.Spec.NamespaceSelector)
	// A namespace that comes from a file lacks the label that the API server adds.
	return err == nil && selector.Matches(labels.Merge(namespace.Labels, labels.Set{corev1.LabelMetadataName: namespace.Name}))
}

// ValidatePlacement says why w, in namespace, may not use the cluster that it is on, which is
// nil if it does not exist. One that is being deleted keeps the Works that have reached it.
func ValidatePlacement(w *v1alpha1.Work, cluster *v1alpha1.MemberCluster, namespace *corev1.Namespace) field.ErrorList {
	switch path := specPath.Child("cluster"); {
	case cluster == nil:
		return invalid(path, "MemberCluster %q does not exist; name one from kubectl get memberclusters", ClusterOf(w))
	case !Allows(cluster, namespace):
		return invalid(path, "MemberCluster %q does not allow the namespace %q; ask an administrator to add it to the cluster's namespaceSelector",
			cluster.Name, namespace.Name)
	case cluster.DeletionTimestamp != nil && len(w.Status.Inventory) == 0:
		return invalid(path, "MemberCluster %q is being deleted; use another", cluster.Name)
	}
	return nil
}

// Selects reports whether a Work's placement selects a cluster.
func Selects(w *v1alpha1.Work, cluster *v1alpha1.MemberCluster) bool {
	if w.Spec.Placement == nil {
		return false
	}
	selector, err := metav1.LabelSelectorAsSelector(&w.Spec.Placement.ClusterSelector)
	return err == nil && selector.Matches(labels.Set(cluster.Labels))
}

// Candidates returns those of clusters on which w, in namespace, may be placed, or else why there are none.
func Candidates(w *v1alpha1.Work, clusters []v1alpha1.MemberCluster, namespace *corev1.Namespace) (found []*v1alpha1.MemberCluster, _ field.ErrorList) {
	selected := false
	for i := range clusters {
		if cluster := &clusters[i]; Selects(w, cluster) && cluster.DeletionTimestamp == nil {
			selected = true
			if Allows(cluster, namespace) {
				found = append(found, cluster)
			}
		}
	}
	switch {
	case !selected:
		return nil, invalid(selectorPath, "selects no MemberCluster; see kubectl get memberclusters --show-labels")
	case len(found) == 0:
		return nil, invalid(selectorPath, "no MemberCluster that it selects allows the namespace %q; ask an administrator to add it to a namespaceSelector", namespace.Name)
	}
	return found, nil
}
