package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// MemberCluster is another cluster, to which Works carry manifests. Its deletion waits until no
// Work names it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=ushmember,categories=usher
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.status.kubernetesVersion`
// +kubebuilder:printcolumn:name="Free",type=string,JSONPath=`.status.summary`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type MemberCluster struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata. A Work gives the name as its spec.cluster.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says how to reach the cluster and who may use it.
	// +required
	Spec MemberClusterSpec `json:"spec"`
	// status says whether the cluster answers, and what room it has.
	// +optional
	Status MemberClusterStatus `json:"status,omitzero"`
}

// MemberClusterList is a list of MemberClusters.
//
// +kubebuilder:object:root=true
type MemberClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []MemberCluster `json:"items"`
}

// MemberClusterSpec says how to reach a cluster and who may use it.
type MemberClusterSpec struct {
	// kubeconfigSecretRef names a Secret in Usher's namespace with a kubeconfig, which must hold
	// inline data only: no programs, file paths, proxy or impersonation.
	// +required
	KubeconfigSecretRef KubeconfigReference `json:"kubeconfigSecretRef"`

	// namespaceSelector selects the namespaces whose Works may use the cluster. {} is all of them.
	// +required
	NamespaceSelector metav1.LabelSelector `json:"namespaceSelector"`
}

// KubeconfigReference says where in Usher's namespace a kubeconfig is.
type KubeconfigReference struct {
	// name is the Secret's name.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
	// key is the Secret's key that holds the kubeconfig.
	// +optional
	// +kubebuilder:default=kubeconfig
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[-._a-zA-Z0-9]+$`
	Key string `json:"key,omitempty"`
}

// MemberClusterStatus says whether a cluster answers, and what room it has.
type MemberClusterStatus struct {
	// observedGeneration is the generation that the conditions describe.
	// +optional
	// +kubebuilder:validation:Minimum=0
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// conditions holds Ready, which is true while the cluster answers, Usher's rights there suffice,
	// and it takes new Works.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// kubernetesVersion is the version that the cluster last reported.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	KubernetesVersion string `json:"kubernetesVersion,omitempty"`
	// gpuClasses counts the member's devices of each of the hub's GPUClasses. It is empty while
	// they cannot be counted.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=256
	GPUClasses []MemberGPUClass `json:"gpuClasses,omitempty"`
	// summary is the free and total devices of each class that has any, for kubectl get.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Summary string `json:"summary,omitempty"`
}

// MemberGPUClass counts a member's devices of one of the hub's GPUClasses.
type MemberGPUClass struct {
	// name is that of the GPUClass.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
	// total is the number of devices on the member's nodes of the class.
	// +required
	// +kubebuilder:validation:Minimum=0
	Total int64 `json:"total"`
	// free is the number that a new pod could get.
	// +required
	// +kubebuilder:validation:Minimum=0
	Free int64 `json:"free"`
	// maxFreePerNode is the most that are free on one node.
	// +required
	// +kubebuilder:validation:Minimum=0
	MaxFreePerNode int64 `json:"maxFreePerNode"`
}

// DefaultKubeconfigKey is the default of a MemberCluster's spec.kubeconfigSecretRef.key.
const DefaultKubeconfigKey = "kubeconfig"

// MemberClusterFinalizer holds a MemberCluster until no Work names it.
const MemberClusterFinalizer = "usher.dev/cluster-in-use"

// The reasons of a MemberCluster's Ready condition, beside ReasonReachable, ReasonUnreachable,
// ReasonCredentialsUnavailable, ReasonInvalidSpec and ReasonInUse.
const (
	ReasonInvalidKubeconfig  = "InvalidKubeconfig"
	ReasonCredentialsRefused = "CredentialsRefused"
	ReasonMissingRights      = "MissingRights"
)
