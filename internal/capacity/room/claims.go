package room

import (
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/usher-k8s/usher/internal/capacity/workpods"
	"github.com/usher-k8s/usher/internal/kube/quantity"
)

// claimFields has, for each kind of the resource API that asks for devices, where it does.
var claimFields = map[string][]string{"ResourceClaim": {"spec", "devices"}, "ResourceClaimTemplate": {"spec", "spec", "devices"}}

// withLeastClaims returns the manifests with each DRA claim cut to what it cannot do without. A charge
// takes the most that a claim can get, for which a Work would wait in vain.
func withLeastClaims(manifests workpods.Manifests) workpods.Manifests {
	manifests.All = slices.Clone(manifests.All)
	for i, m := range manifests.All {
		fields := claimFields[m.GetKind()]
		if m.GroupKind().Group != resourcev1.GroupName || fields == nil {
			continue
		}
		var claim resourcev1.DeviceClaim
		if content, found, _ := unstructured.NestedMap(m.Object, fields...); !found || quantity.FromUnstructured(content, &claim) != nil {
			continue // Admission refuses what does not fit its type.
		}
		least := resourcev1.DeviceClaim{}
		for _, request := range claim.Requests {
			if exact := leastOf(request); exact != nil {
				least.Requests = append(least.Requests, resourcev1.DeviceRequest{Name: request.Name, Exactly: exact})
			}
		}
		object := m.DeepCopy()
		if content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&least); err == nil && unstructured.SetNestedMap(object.Object, content, fields...) == nil {
			manifests.All[i].Unstructured = object
		}
	}
	return manifests
}

// leastOf is nil for a request that has a choice of classes. One for all the devices of a class needs one.
func leastOf(request resourcev1.DeviceRequest) (least *resourcev1.ExactDeviceRequest) {
	if exact := request.Exactly; exact != nil {
		return &resourcev1.ExactDeviceRequest{DeviceClassName: exact.DeviceClassName, Count: max(exact.Count, 1), AdminAccess: exact.AdminAccess}
	}
	for _, option := range request.FirstAvailable {
		if least != nil && least.DeviceClassName != option.DeviceClassName {
			return nil
		} else if count := max(option.Count, 1); least == nil || count < least.Count {
			least = &resourcev1.ExactDeviceRequest{DeviceClassName: option.DeviceClassName, Count: count}
		}
	}
	return least
}
