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

// withExactClaims returns the manifests with each request of a DRA claim for a count of one class: the
// alternative at an index, or its last if it has fewer. It reports whether any has more. A charge
// takes the most that a claim can get, for which a Work would wait in vain.
func withExactClaims(manifests workpods.Manifests, alternative int) (_ workpods.Manifests, more bool) {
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
		for j, request := range claim.Requests {
			more = more || len(request.FirstAvailable) > alternative+1
			claim.Requests[j] = resourcev1.DeviceRequest{Name: request.Name, Exactly: exactOf(request, alternative)}
		}
		object := m.DeepCopy()
		if content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&claim); err == nil && unstructured.SetNestedMap(object.Object, content, fields...) == nil {
			manifests.All[i].Unstructured = object
		}
	}
	return manifests, more
}

// exactOf takes a request for all the devices of a class, which has no count, to need one.
func exactOf(request resourcev1.DeviceRequest, alternative int) *resourcev1.ExactDeviceRequest {
	if exact := request.Exactly; exact != nil {
		return &resourcev1.ExactDeviceRequest{DeviceClassName: exact.DeviceClassName, Count: max(exact.Count, 1), AdminAccess: exact.AdminAccess}
	} else if len(request.FirstAvailable) == 0 {
		return nil
	}
	option := request.FirstAvailable[min(alternative, len(request.FirstAvailable)-1)]
	return &resourcev1.ExactDeviceRequest{DeviceClassName: option.DeviceClassName, Count: max(option.Count, 1)}
}
