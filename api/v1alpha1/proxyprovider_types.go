package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ProxyProvider is a place where Managed Proxies run, and the limits on what they may ask of
// it. Its deletion waits until no Proxy names it, and its instances are gone.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=ushprov,categories=usher
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Type",type=string,JSONPath=`.spec.type`
// +kubebuilder:printcolumn:name="Default",type=boolean,JSONPath=`.spec.default`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ProxyProvider struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata. A Proxy gives the name as its spec.provider.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says what runs the proxies and what they may ask for.
	// +required
	Spec ProxyProviderSpec `json:"spec"`
	// status says whether the provider can run proxies.
	// +optional
	Status ProxyProviderStatus `json:"status,omitzero"`
}

// ProxyProviderList is a list of ProxyProviders.
//
// +kubebuilder:object:root=true
type ProxyProviderList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ProxyProvider `json:"items"`
}

// ProxyProviderSpec says what runs proxies and what they may ask for.
//
// +kubebuilder:validation:XValidation:rule="has(self.endpoint) == has(oldSelf.endpoint) && (!has(self.endpoint) || self.endpoint == oldSelf.endpoint)",fieldPath=".endpoint",message="endpoint is immutable, or running instances would be lost; create another ProxyProvider"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.ec2) || !has(oldSelf.ec2.region) || has(self.ec2) && has(self.ec2.region) && self.ec2.region == oldSelf.ec2.region",fieldPath=".ec2.region",message="region is immutable, or running instances would be lost; create another ProxyProvider"
type ProxyProviderSpec struct {
	// type says what runs the proxies. Local is a process beside Usher, for demos and tests,
	// and needs `usher serve --local-provider-dir`. Kubernetes is a Squid pod in this cluster.
	// Hetzner and EC2 are a Squid server with a public address. It cannot be changed.
	// +required
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="type is immutable; create another ProxyProvider"
	Type ProxyProviderType `json:"type"`

	// default makes this the provider of new Managed Proxies that name none. At most one
	// provider is the default.
	// +optional
	Default bool `json:"default,omitempty"`

	// credentialsSecretRef names a Secret in Usher's namespace with the credentials of a cloud
	// account. Hetzner needs it, with the key `token`. EC2 may have it, with AWS_ACCESS_KEY_ID,
	// AWS_SECRET_ACCESS_KEY and optionally AWS_SESSION_TOKEN. The other types take none.
	// +optional
	CredentialsSecretRef *SecretReference `json:"credentialsSecretRef,omitempty"`

	// locations are the values that a Proxy's spec.location may take, the first being the
	// default. Without any, every value is allowed. A change leaves running proxies alone.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-zA-Z0-9]([-_.a-zA-Z0-9]*[a-zA-Z0-9])?$`
	Locations []string `json:"locations,omitempty"`

	// sizes are the values that a Proxy's spec.size may take, the first being the default.
	// Without any, every value is allowed. A change leaves running proxies alone.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-zA-Z0-9]([-_.a-zA-Z0-9]*[a-zA-Z0-9])?$`
	Sizes []string `json:"sizes,omitempty"`

	// defaultAllowedSources are the CIDRs that a Proxy serves if it lists none. A change leaves
	// running proxies alone.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=49
	DefaultAllowedSources []string `json:"defaultAllowedSources,omitempty"`

	// probeSources are the CIDRs from which Usher reaches Hetzner or EC2 proxies. They pass the
	// firewall and may check credentials, but are not served. A change leaves running proxies
	// alone.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=49
	ProbeSources []string `json:"probeSources,omitempty"`

	// replaceAfterSeconds is how long a proxy may fail its probe before it is replaced. It must
	// cover the time that a server takes to install Squid.
	// +optional
	// +kubebuilder:default=600
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=604800
	ReplaceAfterSeconds int32 `json:"replaceAfterSeconds,omitempty"`

	// maxReplacements is how many unhealthy proxies are replaced at a time. A replacement lasts
	// until the new instance passes its probe. With 0, none is replaced.
	// +optional
	// +kubebuilder:default=2
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000
	MaxReplacements *int32 `json:"maxReplacements,omitempty"`

	// image is a container image with Debian's or Ubuntu's Squid for Kubernetes, and a Debian or
	// Ubuntu system with cloud-init for Hetzner and EC2. A change leaves running proxies alone.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:Pattern=`^[a-zA-Z0-9][-_.:/@a-zA-Z0-9]*$`
	Image string `json:"image,omitempty"`

	// endpoint is the URL of a Hetzner or EC2 API other than the usual one. It receives the
	// credentials, so `usher serve --provider-endpoints` must list it. It cannot be changed.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=512
	Endpoint string `json:"endpoint,omitempty"`

	// ec2 says where an EC2 provider launches instances.
	// +optional
	EC2 *EC2Placement `json:"ec2,omitempty"`
}

// EC2Placement says where instances are launched.
type EC2Placement struct {
	// region is the provider's only region; its locations are availability zones there. It
	// cannot be changed once set. The default, with no credentialsSecretRef, is the SDK's.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Region string `json:"region,omitempty"`
	// subnetID names a subnet with a route to the internet. The default is one of the default VPC.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^subnet-[0-9a-zA-Z]+$`
	SubnetID string `json:"subnetID,omitempty"`
}

// ProxyProviderType says what runs a provider's proxies.
//
// +kubebuilder:validation:Enum=Local;Kubernetes;Hetzner;EC2
type ProxyProviderType string

// The values of ProxyProviderType.
const (
	ProviderLocal      ProxyProviderType = "Local"
	ProviderKubernetes ProxyProviderType = "Kubernetes"
	ProviderHetzner    ProxyProviderType = "Hetzner"
	ProviderEC2        ProxyProviderType = "EC2"
)

// ProxyProviderStatus says whether a provider can run proxies.
type ProxyProviderStatus struct {
	// observedGeneration is the generation that the conditions describe.
	// +optional
	// +kubebuilder:validation:Minimum=0
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// conditions holds Ready, which is true while the provider takes new proxies, and after a
	// restore AwaitingTakeOver.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// ProxyProviderFinalizer holds a ProxyProvider until no Proxy names it.
const ProxyProviderFinalizer = "usher.dev/provider-in-use"

// The reasons of a ProxyProvider's Ready condition, beside ReasonInvalidSpec,
// ReasonCredentialsUnavailable, ReasonRateLimited and ReasonProviderError.
const (
	ReasonAvailable           = "Available"
	ReasonTypeDisabled        = "TypeDisabled"
	ReasonEndpointNotAllowed  = "EndpointNotAllowed"
	ReasonCredentialsRejected = "CredentialsRejected"
	ReasonSweeping            = "Sweeping"
	ReasonInUse               = "InUse"
)
