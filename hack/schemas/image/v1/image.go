// Package v1 describes what users write in the kinds of Flux's image controllers.
//
// +groupName=image.toolkit.fluxcd.io
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// +kubebuilder:validation:Pattern=`^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$`
type Duration string

type Named struct {
	Name string `json:"name"`
}

// +kubebuilder:subresource:status
// +kubebuilder:object:root=true
type ImageRepository struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec   RepositorySpec       `json:"spec,omitempty"`
	Status runtime.RawExtension `json:"status,omitempty"`
}

type RepositorySpec struct {
	Image    string   `json:"image"`
	Interval Duration `json:"interval"`
	Timeout  Duration `json:"timeout,omitempty"`
	Suspend  bool     `json:"suspend,omitempty"`
	// +kubebuilder:default=generic
	// +kubebuilder:validation:Enum=generic;aws;azure;gcp
	Provider           string `json:"provider,omitempty"`
	ServiceAccountName string `json:"serviceAccountName,omitempty"`
	SecretRef          Named  `json:"secretRef,omitempty"`
	CertSecretRef      Named  `json:"certSecretRef,omitempty"`
	ProxySecretRef     Named  `json:"proxySecretRef,omitempty"`
	Insecure           bool   `json:"insecure,omitempty"`
	// +kubebuilder:validation:MaxItems=25
	ExclusionList []string `json:"exclusionList,omitempty"`
	AccessFrom    Access   `json:"accessFrom,omitempty"`
}

type Access struct {
	NamespaceSelectors []NamespaceSelector `json:"namespaceSelectors"`
}

type NamespaceSelector struct {
	MatchLabels map[string]string `json:"matchLabels,omitempty"`
}

// +kubebuilder:subresource:status
// +kubebuilder:object:root=true
type ImagePolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec   PolicySpec           `json:"spec,omitempty"`
	Status runtime.RawExtension `json:"status,omitempty"`
}

// +kubebuilder:validation:XValidation:rule="has(self.interval) == (self.digestReflectionPolicy == 'Always')",message="set interval if, and only if, digestReflectionPolicy is Always"
type PolicySpec struct {
	ImageRepositoryRef RepositoryReference `json:"imageRepositoryRef"`
	Policy             Choice              `json:"policy"`
	FilterTags         Filter              `json:"filterTags,omitempty"`
	// +kubebuilder:default=Never
	// +kubebuilder:validation:Enum=Always;IfNotPresent;Never
	DigestReflectionPolicy string   `json:"digestReflectionPolicy,omitempty"`
	Interval               Duration `json:"interval,omitempty"`
	Suspend                bool     `json:"suspend,omitempty"`
}

type RepositoryReference struct {
	Named     `json:",inline"`
	Namespace string `json:"namespace,omitempty"`
}

type Choice struct {
	Semver       Range `json:"semver,omitempty"`
	Alphabetical Order `json:"alphabetical,omitempty"`
	Numerical    Order `json:"numerical,omitempty"`
}

type Range struct {
	Range string `json:"range"`
}

type Order struct {
	// +kubebuilder:default=asc
	// +kubebuilder:validation:Enum=asc;desc
	Order string `json:"order,omitempty"`
}

type Filter struct {
	Pattern string `json:"pattern,omitempty"`
	Extract string `json:"extract,omitempty"`
}

// +kubebuilder:subresource:status
// +kubebuilder:object:root=true
type ImageUpdateAutomation struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec   AutomationSpec       `json:"spec,omitempty"`
	Status runtime.RawExtension `json:"status,omitempty"`
}

type AutomationSpec struct {
	SourceRef      SourceReference      `json:"sourceRef"`
	Interval       Duration             `json:"interval"`
	Suspend        bool                 `json:"suspend,omitempty"`
	Git            Git                  `json:"git,omitempty"`
	PolicySelector metav1.LabelSelector `json:"policySelector,omitempty"`
	Update         Update               `json:"update,omitempty"`
}

type SourceReference struct {
	Named      `json:",inline"`
	APIVersion string `json:"apiVersion,omitempty"`
	// +kubebuilder:default=GitRepository
	// +kubebuilder:validation:Enum=GitRepository
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
}

type Git struct {
	Checkout Checkout `json:"checkout,omitempty"`
	Commit   Commit   `json:"commit"`
	Push     Push     `json:"push,omitempty"`
}

type Checkout struct {
	Ref GitReference `json:"ref"`
}

type GitReference struct {
	Branch string `json:"branch,omitempty"`
	Tag    string `json:"tag,omitempty"`
	Semver string `json:"semver,omitempty"`
	Name   string `json:"name,omitempty"`
	Commit string `json:"commit,omitempty"`
}

type Commit struct {
	Author                Author            `json:"author"`
	MessageTemplate       string            `json:"messageTemplate,omitempty"`
	MessageTemplateValues map[string]string `json:"messageTemplateValues,omitempty"`
	SigningKey            SigningKey        `json:"signingKey,omitempty"`
}

type Author struct {
	Name  string `json:"name,omitempty"`
	Email string `json:"email"`
}

type SigningKey struct {
	SecretRef Named  `json:"secretRef"`
	Type      string `json:"type,omitempty"`
}

type Push struct {
	Branch  string            `json:"branch,omitempty"`
	Refspec string            `json:"refspec,omitempty"`
	Options map[string]string `json:"options,omitempty"`
}

type Update struct {
	Path string `json:"path,omitempty"`
	// +kubebuilder:default=Setters
	// +kubebuilder:validation:Enum=Setters
	Strategy string `json:"strategy,omitempty"`
}
