// Package budget keeps the promise that no admission raises usage above a limit.
//
// A Budget's status is a ledger with two writers, each of which uses compare-and-swap. The
// webhook appends a pending charge before it admits a write (LiveLedger). The controller replaces
// pending charges by what it sees stored (Usage.Settle). What the ledger holds is therefore never
// less than what is stored or can still be.
package budget

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/text/suggest"
)

// Denies reports whether a budget refuses what goes over it.
func Denies(b *v1alpha1.Budget) bool {
	return !slices.Contains(b.Spec.ValidationActions, admissionregistrationv1.Warn)
}

// Selector selects a budget's namespaces. A bad one selects all, so that a mistake lifts no limit.
func Selector(b *v1alpha1.Budget) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(b.Spec.NamespaceSelector)
	if err != nil || b.Spec.NamespaceSelector == nil {
		return labels.Everything()
	}
	return selector
}

// Limited lists the resources that a budget caps, in order.
func Limited(b *v1alpha1.Budget) []corev1.ResourceName {
	return slices.Sorted(maps.Keys(b.Spec.Limits))
}

func isDevice(name corev1.ResourceName) bool {
	return strings.Contains(string(name), "/") && name != v1alpha1.ResourceProxies
}

var plainNames = []string{"cpu", "memory", "ephemeral-storage", "pods"}

// Validate finds what would keep a budget from capping anything. Each Detail is a whole message.
func Validate(b *v1alpha1.Budget) (errs field.ErrorList) {
	if _, err := metav1.LabelSelectorAsSelector(b.Spec.NamespaceSelector); err != nil {
		errs = append(errs, field.Invalid(field.NewPath("spec", "namespaceSelector"), nil, err.Error()))
	}
	for _, name := range Limited(b) {
		if problem := checkLimit(string(name), b.Spec.Limits); problem != "" {
			at := fieldpath.MustParse("spec.limits").Child(string(name))
			errs = append(errs, &field.Error{Type: field.ErrorTypeInvalid, Field: at.String(), Detail: problem})
		}
	}
	return errs
}

func checkLimit(name string, limits corev1.ResourceList) string {
	prefix, rest, _ := strings.Cut(name, ".")
	switch limit := limits[corev1.ResourceName(name)]; {
	case limit.Sign() < 0:
		return fmt.Sprintf("%s is negative; use 0 to allow none", limit.String())
	case prefix == "requests" || prefix == "limits":
		return fmt.Sprintf("that is how a ResourceQuota names it; write %q", rest)
	case len(validation.IsQualifiedName(name)) > 0:
		return fmt.Sprintf("%q is not a resource name; write one such as cpu or nvidia.com/gpu", name)
	case name == v1alpha1.ResourceProxies, slices.Contains(plainNames, name), strings.HasPrefix(name, corev1.ResourceHugePagesPrefix):
		return ""
	case !strings.Contains(name, "/"), strings.HasPrefix(name, v1alpha1.GroupName+"/"):
		return fmt.Sprintf("nothing demands %q; use cpu, memory, pods, %s or a device such as nvidia.com/gpu%s",
			name, v1alpha1.ResourceProxies, suggest.Hint(name, append(slices.Clip(plainNames), v1alpha1.ResourceProxies)))
	}
	return ""
}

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
