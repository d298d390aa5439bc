// Package v1beta1 describes what users write in Flux's ArtifactGenerator.
//
// +groupName=source.extensions.fluxcd.io
package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// +kubebuilder:subresource:status
// +kubebuilder:object:root=true
type ArtifactGenerator struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec   Spec                 `json:"spec,omitempty"`
	Status runtime.RawExtension `json:"status,omitempty"`
}

type Spec struct {
	// +kubebuilder:validation:MinItems=1
	Sources []Source `json:"sources"`
	// +kubebuilder:validation:MinItems=1
	Artifacts      []Artifact `json:"artifacts"`
	PathPattern    string     `json:"pathPattern,omitempty"`
	CommonMetadata Metadata   `json:"commonMetadata,omitempty"`
}

type Metadata struct {
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

type Source struct {
	Alias string `json:"alias"`
	// +kubebuilder:validation:Enum=Bucket;GitRepository;OCIRepository;HelmChart;ExternalArtifact
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
}

type Artifact struct {
	Name string `json:"name"`
	// +kubebuilder:validation:Pattern=`^@`
	Revision string `json:"revision,omitempty"`
	// +kubebuilder:validation:Pattern=`^@`
	OriginRevision string `json:"originRevision,omitempty"`
	// +kubebuilder:validation:MinItems=1
	Copy []Copy `json:"copy"`
}

type Copy struct {
	// +kubebuilder:validation:Pattern=`^@[^/]+/`
	From string `json:"from"`
	// +kubebuilder:validation:Pattern=`^@artifact/`
	To      string   `json:"to"`
	Exclude []string `json:"exclude,omitempty"`
	// +kubebuilder:validation:Enum=Overwrite;Merge;Extract
	Strategy string `json:"strategy,omitempty"`
}
