package work

import (
	"cmp"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/origin"
)

// ClusterOf names the member that a Work is on, and is empty until it has been placed. A restore
// drops the status, so the Work's origin has that too.
func ClusterOf(w *v1alpha1.Work) string {
	if cluster := cmp.Or(w.Spec.Cluster, w.Status.Cluster); cluster != "" {
		return cluster
	}
	return origin.Of(w).Cluster
}

// InventoryOf is a Work's status.inventory. One that was restored still knows what must not run again.
func InventoryOf(w *v1alpha1.Work) []v1alpha1.InventoryEntry {
	if w.Status.ObservedGeneration == 0 && len(w.Status.Inventory) == 0 {
		return origin.Of(w).Started
	}
	return w.Status.Inventory
}
