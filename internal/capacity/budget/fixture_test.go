package budget

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

const gpu corev1.ResourceName = "nvidia.com/gpu"

func gpus(n int64) corev1.ResourceList {
	return corev1.ResourceList{gpu: *resource.NewQuantity(n, resource.DecimalSI)}
}

// budgetOf selects every namespace, and has counted those up to version 2.
func budgetOf(name string, limit int64) *v1alpha1.Budget {
	return &v1alpha1.Budget{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1alpha1.BudgetSpec{Limits: gpus(limit)},
		Status:     v1alpha1.BudgetStatus{CountedVersions: map[string]v1alpha1.ResourceVersion{Namespaces: "2"}},
	}
}

func namespaceOf(name, version string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: version, Labels: map[string]string{"team": name}}}
}

// pendingChargeOf is for a create in namespace a.
func pendingChargeOf(resource, name, uid string, n int64) v1alpha1.PendingCharge {
	return v1alpha1.PendingCharge{ID: uid, Resource: resource, Namespace: "a", Name: name, UID: types.UID(uid), Resources: gpus(n)}
}

// coveredWorker is the pending charge of a pod that consumes the request job.
func coveredWorker() v1alpha1.PendingCharge {
	write := Write{PendingCharge: pendingChargeOf(Pods, "worker", "worker", 3)}
	write.CoverBy(&Holder{Key: Key{Name: "job"}, UID: "first"})
	return write.PendingCharge
}
