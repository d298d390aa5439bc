package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// WorkloadKind teaches Usher a custom kind that makes pods. Policies on Pods then judge the kind's
// templates, and its objects have a demand. Its name is that of the kind's CRD, <resource>.<group>.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=ushwk,categories=usher
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type WorkloadKind struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says which pods an object of the kind makes.
	// +required
	Spec WorkloadKindSpec `json:"spec"`
	// status says whether the webhooks see the kind.
	// +optional
	Status WorkloadKindStatus `json:"status,omitzero"`
}

// WorkloadKindList is a list of WorkloadKinds.
//
// +kubebuilder:object:root=true
type WorkloadKindList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []WorkloadKind `json:"items"`
}

// WorkloadKindSpec describes the objects of a kind, in every version.
type WorkloadKindSpec struct {
	// podSets say where an object has pod templates, and how many pods each one makes.
	// +required
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	PodSets []WorkloadPodSet `json:"podSets"`
	// finished is CEL over object. It is true for a workload that will make no more pods.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=4096
	Finished string `json:"finished,omitempty"`
}

// WorkloadPodSet is a group of like pods, or one for each element that its path reaches.
type WorkloadPodSet struct {
	// template is the path to a pod template, such as spec.roles[*].template. A [*] stands for each
	// element of a list, or each value of a map.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=512
	Template string `json:"template"`
	// count is CEL that gives how many of the pods run at once, such as item.?replicas.orValue(1). It
	// sees object, and as item the element at the path's last [*]. The default is one pod.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=4096
	Count string `json:"count,omitempty"`
}

// WorkloadKindStatus says whether a WorkloadKind is in use.
type WorkloadKindStatus struct {
	// observedGeneration is the generation that the conditions describe.
	// +optional
	// +kubebuilder:validation:Minimum=0
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// conditions holds Ready, which is true once the webhooks judge the kind by this generation.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
