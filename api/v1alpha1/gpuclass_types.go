package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// LabelGPUClass names the GPUClass of a Pod or a PodTemplate.
const LabelGPUClass = "usher.dev/gpu-class"

// GPUClass is a model of GPU and the nodes that have it. A Pod or PodTemplate with the label
// usher.dev/gpu-class gets the class's node selector and tolerations, and is held to its maxCount.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=ushgpu,categories=usher
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="the name is used as a label value, so keep it to 63 characters"
// +kubebuilder:printcolumn:name="Model",type=string,JSONPath=`.spec.model`
// +kubebuilder:printcolumn:name="Resource",type=string,JSONPath=`.spec.resourceName`
// +kubebuilder:printcolumn:name="Total",type=integer,JSONPath=`.status.total`
// +kubebuilder:printcolumn:name="Free",type=integer,JSONPath=`.status.free`
// +kubebuilder:printcolumn:name="Max Per Node",type=integer,JSONPath=`.status.maxFreePerNode`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type GPUClass struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec describes the devices and how pods reach them.
	// +required
	Spec GPUClassSpec `json:"spec"`
	// status says how many there are, and how many are free.
	// +optional
	Status GPUClassStatus `json:"status,omitzero"`
}

// GPUClassList is a list of GPUClasses.
//
// +kubebuilder:object:root=true
type GPUClassList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []GPUClass `json:"items"`
}

// GPUClassSpec holds the class's settings.
type GPUClassSpec struct {
	// vendor is who makes the device, such as NVIDIA. It is for people.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Vendor string `json:"vendor,omitempty"`
	// model is the device, such as H100. It is for people.
	// +optional
	// +kubebuilder:validation:MaxLength=127
	Model string `json:"model,omitempty"`
	// resourceName is the extended resource that pods ask for, such as nvidia.com/gpu,
	// nvidia.com/mig-1g.10gb or amd.com/gpu.
	// +required
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?/[a-zA-Z0-9]([-_.a-zA-Z0-9]*[a-zA-Z0-9])?$`
	ResourceName corev1.ResourceName `json:"resourceName"`
	// nodeSelector has the labels of the nodes with this model, such as nvidia.com/gpu.product.
	// Without it, the class is every node that has the resource.
	// +optional
	// +kubebuilder:validation:MaxProperties=32
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	// tolerations let the class's pods onto its nodes. A node with another taint is not counted.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
	// maxCount is the most devices that one pod may ask for. The default is no limit.
	// +optional
	// +kubebuilder:validation:Minimum=1
	MaxCount int32 `json:"maxCount,omitempty"`
	// license delivers a vGPU licence to namespaces.
	// +optional
	License *GPULicense `json:"license,omitempty"`
	// price is what an hour of one device costs, for usher usage.
	// +optional
	Price *GPUPrice `json:"price,omitempty"`
}

// GPUPrice is the price of an hour of one device.
type GPUPrice struct {
	// perHour is a decimal number in quotes, such as "2.49".
	// +required
	// +kubebuilder:validation:MaxLength=20
	// +kubebuilder:validation:Pattern=`^[0-9]{1,12}(\.[0-9]{1,6})?$`
	PerHour string `json:"perHour"`
	// currency is an ISO 4217 code.
	// +optional
	// +kubebuilder:default=USD
	// +kubebuilder:validation:MaxLength=3
	// +kubebuilder:validation:Pattern=`^[A-Z]{3}$`
	Currency string `json:"currency,omitempty"`
}

// GPULicense is copied to each selected namespace as the Secret gpuclass-<class>-license.
type GPULicense struct {
	// secretName is a Secret in Usher's namespace with the key client_configuration_token.tok.
	// Whoever applies the class must be allowed to read it.
	// +required
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	SecretName string `json:"secretName"`
	// featureType goes into the generated gridd.conf: 1 for vGPU, 2 for RTX Virtual Workstation,
	// 4 for Virtual Compute Server, and 0 for none.
	// +optional
	// +kubebuilder:default=1
	// +kubebuilder:validation:Enum=0;1;2;4
	FeatureType *int32 `json:"featureType,omitempty"`
	// namespaceSelector selects the namespaces that get a copy. {} is all of them.
	// +required
	NamespaceSelector metav1.LabelSelector `json:"namespaceSelector"`
}

// GPUClassStatus counts devices on the Ready, schedulable nodes whose taints the class tolerates.
type GPUClassStatus struct {
	// observedGeneration is the generation that was counted.
	// +optional
	// +kubebuilder:validation:Minimum=0
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// conditions holds Ready, and says when the licence Secret is missing or another class
	// claims the same devices.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// total is the devices that device plugins and DRA drivers offer.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Total *int64 `json:"total,omitempty"`
	// free is total less what bound, unfinished pods request, placeholders included, and what
	// ResourceClaims hold.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Free *int64 `json:"free,omitempty"`
	// maxFreePerNode is the most that is free on one node, and so the largest pod that fits.
	// +optional
	// +kubebuilder:validation:Minimum=0
	MaxFreePerNode *int64 `json:"maxFreePerNode,omitempty"`
}
