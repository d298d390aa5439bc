package budget

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// attempt is what pending charges have in common if at most one of their writes can be stored at a time.
type attempt struct {
	Key
	after v1alpha1.ResourceVersion
}

// Held is a resource's usage with the pending charges. Attempts at one name, from one version of
// the object, hold the largest of their demands.
func Held(status *v1alpha1.BudgetStatus, name corev1.ResourceName, more ...v1alpha1.PendingCharge) resource.Quantity {
	all := make([]*v1alpha1.PendingCharge, 0, len(status.PendingCharges)+len(more))
	for _, charges := range [][]v1alpha1.PendingCharge{status.PendingCharges, more} {
		for i := range charges {
			all = append(all, &charges[i])
		}
	}
	pods, largest := coveredPods(all, name), make(map[attempt]resource.Quantity, len(all))
	for _, r := range all {
		// Pods outlive their request, so one that takes its name comes on top of them.
		demand := r.Resources[name].DeepCopy()
		for pod, quantity := range pods[keyOf(r)] {
			if pod.request != r.UID {
				demand.Add(quantity)
			}
		}
		if at, asked := (attempt{keyOf(r), r.After}), excess(demand, r.Covered[name]); asked.Cmp(largest[at]) > 0 {
			largest[at] = asked
		}
	}
	held := status.Used[name].DeepCopy()
	for _, quantity := range largest {
		held.Add(quantity)
	}
	return held
}

type coveredPod struct {
	attempt
	request types.UID
}

// coveredPods maps a request's name to the demand of the pending pods that it covers.
func coveredPods(charges []*v1alpha1.PendingCharge, name corev1.ResourceName) map[Key]map[coveredPod]resource.Quantity {
	pods := map[Key]map[coveredPod]resource.Quantity{}
	for _, r := range charges {
		if r.RequestUID == "" {
			continue
		}
		request, pod := Key{Requests, r.Namespace, r.Request}, coveredPod{attempt{keyOf(r), r.After}, r.RequestUID}
		if pods[request] == nil {
			pods[request] = map[coveredPod]resource.Quantity{}
		}
		if covered := r.Covered[name]; covered.Cmp(pods[request][pod]) > 0 {
			pods[request][pod] = covered
		}
	}
	return pods
}
