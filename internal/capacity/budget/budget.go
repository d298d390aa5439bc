// Package budget keeps the promise that no admission raises usage above a limit.
//
// A Budget's status is a ledger, which every writer updates by compare-and-swap. A webhook appends a
// pending charge before it admits a write (LiveLedger). Each process watches what is stored (Usage),
// and whichever first sees that the write has landed removes its pending charge and notes how far its
// view reaches (Usage.Settle). A view that reaches as far, together with the pending charges, is
// therefore never less than what is stored or can still be.
package budget

import (
	"maps"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/device"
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

// Counted is Limited, and the resources of which it caps only the hours. The ledger counts what is held of all these.
func Counted(b *v1alpha1.Budget) []corev1.ResourceName { return slices.Sorted(maps.Keys(counted(b))) }

// counted has a limit of each Counted resource, for its notation.
func counted(b *v1alpha1.Budget) corev1.ResourceList {
	if b.Spec.Hours == nil {
		return b.Spec.Limits
	}
	all := corev1.ResourceList{}
	for name := range b.Spec.Hours.Limits {
		all[name] = one
	}
	maps.Copy(all, b.Spec.Limits)
	return all
}

// LimitsDevices reports whether a budget caps any device.
func LimitsDevices(b *v1alpha1.Budget) bool { return limitsAny(b, device.Is) }

// LimitsClasses reports whether a budget caps a GPUClass or a DeviceClass. Only the cluster can then
// tell by which names pods ask for those devices.
func LimitsClasses(b *v1alpha1.Budget) bool { return limitsAny(b, isClass) }

func limitsAny(b *v1alpha1.Budget, matches func(corev1.ResourceName) bool) bool {
	for name := range counted(b) {
		if matches(name) {
			return true
		}
	}
	return false
}

func isClass(name corev1.ResourceName) bool { return device.IsGPUClass(name) || isDeviceClass(name) }

func isDeviceClass(name corev1.ResourceName) bool {
	_, ok := device.ClassOf(name)
	return ok
}
