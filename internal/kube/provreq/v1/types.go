// Package v1 is the wire format of Cluster Autoscaler's ProvisioningRequest, autoscaling.x-k8s.io/v1.
// The schema in config/crd/upstream is the authority, and a test holds these types to it.
//
// Cluster Autoscaler's own Go module cannot be had from every module proxy, so Usher does without it.
// The Kueue under test is built on this package too, and needs the names as they are.
//
// +kubebuilder:object:generate=true
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupName is the kind's API group.
const GroupName = "autoscaling.x-k8s.io"

// The types of a request's conditions.
const (
	Accepted        = "Accepted"
	Provisioned     = "Provisioned"
	Failed          = "Failed"
	BookingExpired  = "BookingExpired"
	CapacityRevoked = "CapacityRevoked"
)

// The classes that Cluster Autoscaler provisions.
const (
	ProvisioningClassCheckCapacity           = "check-capacity." + GroupName
	ProvisioningClassBestEffortAtomicScaleUp = "best-effort-atomic-scale-up." + GroupName
)

// The annotations by which a pod names the request that it consumes, and that request's class.
const (
	ProvisioningRequestPodAnnotationKey = GroupName + "/consume-provisioning-request"
	ProvisioningClassPodAnnotationKey   = GroupName + "/provisioning-class-name"
)

// SchemeGroupVersion is the version that Usher reads and writes.
var SchemeGroupVersion = schema.GroupVersion{Group: GroupName, Version: "v1"}

// AddToScheme registers the kind and its list.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(SchemeGroupVersion, &ProvisioningRequest{}, &ProvisioningRequestList{})
	metav1.AddToGroupVersion(scheme, SchemeGroupVersion)
	return nil
}

// ProvisioningRequest asks for room for a group of pods.
//
// +kubebuilder:object:root=true
type ProvisioningRequest struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   ProvisioningRequestSpec   `json:"spec"`
	Status ProvisioningRequestStatus `json:"status,omitempty"`
}

// ProvisioningRequestList is what listing requests returns.
//
// +kubebuilder:object:root=true
type ProvisioningRequestList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ProvisioningRequest `json:"items"`
}

// ProvisioningRequestSpec says which pods need room, and who is to find it.
type ProvisioningRequestSpec struct {
	PodSets               []PodSet             `json:"podSets"`
	ProvisioningClassName string               `json:"provisioningClassName"`
	Parameters            map[string]Parameter `json:"parameters,omitempty"`
}

// PodSet is Count pods of one template.
type PodSet struct {
	PodTemplateRef Reference `json:"podTemplateRef"`
	Count          int32     `json:"count"`
}

// Reference names a PodTemplate in the request's namespace.
type Reference struct {
	Name string `json:"name,omitempty"`
}

// Parameter is a setting that the class interprets.
type Parameter string

// ProvisioningRequestStatus is written by whoever provisions the class.
type ProvisioningRequestStatus struct {
	Conditions               []metav1.Condition `json:"conditions,omitempty"`
	ProvisioningClassDetails map[string]Detail  `json:"provisioningClassDetails,omitempty"`
}

// Detail is a fact that the class reports.
type Detail string
