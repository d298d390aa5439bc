// Package device knows the names under which a pod can ask for the same devices, and which GPU
// classes it could get them from.
package device

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	quota "k8s.io/apiserver/pkg/quota/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// Is reports whether a resource is a device, under any of its names.
func Is(name corev1.ResourceName) bool {
	return strings.Contains(string(name), "/") && name != v1alpha1.ResourceProxies && !strings.HasPrefix(string(name), v1alpha1.ResourceProxyProviderPrefix)
}

// In returns the part of a list that is devices, or nil.
func In(list corev1.ResourceList) (devices corev1.ResourceList) {
	for name, quantity := range list {
		if Is(name) && quantity.Sign() > 0 {
			if devices == nil {
				devices = corev1.ResourceList{}
			}
			devices[name] = quantity.DeepCopy()
		}
	}
	return devices
}

// OfDeviceClass is the resource name that Kubernetes gives the devices of every DeviceClass.
func OfDeviceClass(class string) corev1.ResourceName {
	return corev1.ResourceName(resourcev1.ResourceDeviceClassPrefix + class)
}

// ClassOf is the inverse of OfDeviceClass.
func ClassOf(name corev1.ResourceName) (class string, ok bool) {
	return strings.CutPrefix(string(name), resourcev1.ResourceDeviceClassPrefix)
}

// OfGPUClass is the resource name under which a Budget limits the devices of a GPUClass.
func OfGPUClass(class string) corev1.ResourceName {
	return corev1.ResourceName(v1alpha1.ResourceGPUClassPrefix + class)
}

// GPUClassOf is the inverse of OfGPUClass.
func GPUClassOf(name corev1.ResourceName) (class string, ok bool) {
	return strings.CutPrefix(string(name), v1alpha1.ResourceGPUClassPrefix)
}

// IsGPUClass reports whether a resource is named after a GPUClass.
func IsGPUClass(name corev1.ResourceName) bool {
	_, ok := GPUClassOf(name)
	return ok
}

// Claimed returns the most devices that a claim can get, by OfDeviceClass. A request for all the
// devices of a class is among unbounded. It counts as what it was allocated, and until then as the
// most that a claim can hold, as in a ResourceQuota. The allocation may be nil.
func Claimed(claim *resourcev1.DeviceClaim, allocation *resourcev1.AllocationResult) (devices corev1.ResourceList, unbounded []corev1.ResourceName) {
	devices = corev1.ResourceList{}
	for _, request := range claim.Requests {
		options := request.FirstAvailable
		// Admin access is for monitoring. It takes a device from nobody.
		if exact := request.Exactly; exact != nil && (exact.AdminAccess == nil || !*exact.AdminAccess) {
			options = []resourcev1.DeviceSubRequest{{DeviceClassName: exact.DeviceClassName, AllocationMode: exact.AllocationMode, Count: exact.Count}}
		}
		var most corev1.ResourceList
		for _, option := range options {
			name, count := OfDeviceClass(option.DeviceClassName), max(option.Count, 1)
			if option.AllocationMode == resourcev1.DeviceAllocationModeAll {
				count, unbounded = allocatedTo(request.Name, allocation), append(unbounded, name)
			}
			most = quota.Max(most, corev1.ResourceList{name: *resource.NewQuantity(count, resource.DecimalSI)})
		}
		devices = quota.Add(devices, most)
	}
	slices.Sort(unbounded)
	return devices, slices.Compact(unbounded)
}

func allocatedTo(request string, allocation *resourcev1.AllocationResult) (count int64) {
	if allocation == nil {
		return resourcev1.AllocationResultsMaxSize
	}
	for _, result := range allocation.Devices.Results {
		if parent, _, _ := strings.Cut(result.Request, "/"); parent == request {
			count++
		}
	}
	return count
}
