package work

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// User is whom Usher impersonates on a member for the Works of a namespace.
func User(namespace string) string { return "usher:" + namespace }

// Allows reports whether the Works of a namespace may use a cluster. A selector that does not
// parse allows none.
func Allows(cluster *v1alpha1.MemberCluster, namespace *corev1.Namespace) bool {
	selector, err := metav1.LabelSelectorAsSelector(&cluster.Spec.NamespaceSelector)
	// A namespace that comes from a file lacks the label that the API server adds.
	return err == nil && selector.Matches(labels.Merge(namespace.Labels, labels.Set{corev1.LabelMetadataName: namespace.Name}))
}

// ValidatePlacement says why w, in namespace, may not use the cluster that it names, which is
// nil if it does not exist. One that is being deleted keeps the Works that have reached it.
func ValidatePlacement(w *v1alpha1.Work, cluster *v1alpha1.MemberCluster, namespace *corev1.Namespace) field.ErrorList {
	switch path := specPath.Child("cluster"); {
	case cluster == nil:
		return invalid(path, "MemberCluster %q does not exist; name one from kubectl get memberclusters", w.Spec.Cluster)
	case !Allows(cluster, namespace):
		return invalid(path, "MemberCluster %q does not allow the namespace %q; ask an administrator to add it to the cluster's namespaceSelector",
			cluster.Name, namespace.Name)
	case cluster.DeletionTimestamp != nil && len(w.Status.Inventory) == 0:
		return invalid(path, "MemberCluster %q is being deleted; use another", cluster.Name)
	}
	return nil
}

// ValidateCluster lists every built-in rule that a MemberCluster's spec breaks. Package
// kubeconfig judges what its Secret holds.
func ValidateCluster(cluster *v1alpha1.MemberCluster) (errs field.ErrorList) {
	if name := cluster.Spec.KubeconfigSecretRef.Name; len(validation.IsDNS1123Subdomain(name)) > 0 {
		errs = invalid(specPath.Child("kubeconfigSecretRef", "name"),
			"%q is not the name of a Secret; use lower-case letters, digits, '-' and '.', with no namespace", name)
	}
	if _, err := metav1.LabelSelectorAsSelector(&cluster.Spec.NamespaceSelector); err != nil {
		errs = append(errs, invalid(specPath.Child("namespaceSelector"), "%v; correct the selector, or write {} for every namespace", err)...)
	}
	return errs
}
