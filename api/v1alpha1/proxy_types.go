package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Proxy is an HTTP egress proxy: one that Usher runs on a ProxyProvider, or one that exists
// already. Pods use it by naming the Secret `<name>-proxy` in their envFrom.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Namespaced,shortName=ushproxy,categories=usher
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Mode",type=string,JSONPath=`.spec.mode`
// +kubebuilder:printcolumn:name="Provider",type=string,JSONPath=`.spec.provider`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="IP",type=string,JSONPath=`.status.ip`
// +kubebuilder:printcolumn:name="Port",type=integer,JSONPath=`.status.port`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Secret",type=string,JSONPath=`.status.secretName`,priority=1
// +kubebuilder:printcolumn:name="Instance",type=string,JSONPath=`.status.providerID`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Proxy struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata. The name has at most 247 characters, which
	// leaves room for the Secret's suffix.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says where the proxy runs and what it lets through. Left out, it asks for a
	// Managed proxy on the default provider.
	// +optional
	// +kubebuilder:default={}
	Spec ProxySpec `json:"spec"`
	// status says where the proxy listens and whether it can be used.
	// +optional
	Status ProxyStatus `json:"status,omitzero"`
}

// ProxyList is a list of Proxies.
//
// +kubebuilder:object:root=true
type ProxyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Proxy `json:"items"`
}

// ProxySpec says where a proxy runs and what it lets through.
//
// +kubebuilder:validation:XValidation:rule="has(self.provider) == has(oldSelf.provider) && (!has(self.provider) || self.provider == oldSelf.provider)",fieldPath=".provider",message="provider is immutable; delete the Proxy and create it again"
type ProxySpec struct {
	// mode Managed has Usher run the proxy. External records one that runs elsewhere, at
	// endpoint. It cannot be changed.
	// +optional
	// +kubebuilder:default=Managed
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="mode is immutable; delete the Proxy and create it again"
	Mode ProxyMode `json:"mode,omitempty"`

	// provider names the ProxyProvider that runs a Managed proxy. The default is the one
	// marked default. It cannot be changed, added or removed.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Provider string `json:"provider,omitempty"`

	// port is the TCP port that the proxy listens on. A change replaces a Managed proxy's
	// instance.
	// +optional
	// +kubebuilder:default=3128
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port,omitempty"`

	// location is the provider's name for where a Managed proxy runs, such as "fsn1". The
	// default is the first that the ProxyProvider lists. A change replaces the instance.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-zA-Z0-9]([-_.a-zA-Z0-9]*[a-zA-Z0-9])?$`
	Location string `json:"location,omitempty"`

	// size is the provider's name for a Managed proxy's machine type, such as "t3.micro". The
	// default is the first that the ProxyProvider lists. A change replaces the instance.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-zA-Z0-9]([-_.a-zA-Z0-9]*[a-zA-Z0-9])?$`
	Size string `json:"size,omitempty"`

	// allowedSources are the CIDRs, such as "203.0.113.0/24", that a Managed proxy serves.
	// The default is the ProxyProvider's. A Hetzner or EC2 proxy needs some; without any, the
	// others serve every address. Clients need the credentials either way. A change replaces
	// the instance.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=49
	AllowedSources []string `json:"allowedSources,omitempty"`

	// allowedDestinations are the domains that a Managed proxy connects to: "example.com" is
	// that host alone, and ".example.com" adds every name under it. Without any it connects to
	// every public address. A change replaces the instance.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=254
	AllowedDestinations []string `json:"allowedDestinations,omitempty"`

	// endpoint is where an External proxy listens. That mode needs it.
	// +optional
	Endpoint *ProxyEndpoint `json:"endpoint,omitempty"`

	// credentialsSecretRef names a Secret in this namespace with the keys `username` and
	// `password` of an External proxy. Whoever applies the Proxy must be allowed to read it.
	// +optional
	CredentialsSecretRef *SecretReference `json:"credentialsSecretRef,omitempty"`

	// noProxy are domains, IP addresses and CIDRs that clients reach directly. They are added
	// to the cluster's own in NO_PROXY. A domain includes the names under it.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=254
	NoProxy []string `json:"noProxy,omitempty"`

	// healthCheck is a request that must succeed through the proxy for it to be Ready.
	// +optional
	HealthCheck *ProxyHealthCheck `json:"healthCheck,omitempty"`
}

// ProxyHealthCheck is a GET request that is sent through a proxy.
type ProxyHealthCheck struct {
	// url is an http or https URL, with no credentials. Redirects are not followed.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=2048
	URL string `json:"url"`
	// expectStatus is the HTTP status that passes.
	// +optional
	// +kubebuilder:default=200
	// +kubebuilder:validation:Minimum=200
	// +kubebuilder:validation:Maximum=599
	ExpectStatus int32 `json:"expectStatus,omitempty"`
}

// ProxyMode says who runs a proxy.
//
// +kubebuilder:validation:Enum=Managed;External
type ProxyMode string

// The values of ProxyMode.
const (
	ProxyModeManaged  ProxyMode = "Managed"
	ProxyModeExternal ProxyMode = "External"
)

// ProxyEndpoint is the address of a proxy that runs elsewhere.
type ProxyEndpoint struct {
	// scheme is the protocol that the proxy speaks: http, which is the default, https or socks5.
	// +optional
	Scheme ProxyScheme `json:"scheme,omitempty"`
	// host is a DNS name or an IP address, with no scheme, port or brackets.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Host string `json:"host"`
	// port is the TCP port. The default is spec.port.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port,omitempty"`
}

// ProxyScheme is the protocol between a client and a proxy.
//
// +kubebuilder:validation:Enum=http;https;socks5
type ProxyScheme string

// The values of ProxyScheme.
const (
	SchemeHTTP   ProxyScheme = "http"
	SchemeHTTPS  ProxyScheme = "https"
	SchemeSOCKS5 ProxyScheme = "socks5"
)

// SecretReference names a Secret. The field that holds it says in which namespace.
type SecretReference struct {
	// name is the Secret's name.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
}

// ProxyStatus says where a proxy listens and whether it can be used.
type ProxyStatus struct {
	// observedGeneration is the generation that this status describes.
	// +optional
	// +kubebuilder:validation:Minimum=0
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// phase sums up the conditions: Pending, Provisioning, Running, Deleting or Failed.
	// +optional
	Phase ProxyPhase `json:"phase,omitempty"`
	// conditions holds Provisioned (the proxy exists as specified), Healthy (it passes
	// its probe) and Ready (its Secret can be used).
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// ip is the address that clients connect to. For an External proxy it is endpoint.host,
	// which may be a DNS name.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	IP string `json:"ip,omitempty"`
	// port is the TCP port that clients connect to.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port,omitempty"`
	// secretName names the Secret that holds HTTP_PROXY and HTTPS_PROXY, once it exists.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	SecretName string `json:"secretName,omitempty"`
	// providerID is the provider's identifier of the current instance, once it is created.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	ProviderID string `json:"providerID,omitempty"`
	// attempt numbers the current instance, whose name derives from it. It is stored before
	// the instance is created, so a crash neither duplicates nor leaks one.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Attempt int64 `json:"attempt,omitempty"`
	// specHash identifies the spec that the current instance is built from. After a change it
	// advances only once the old instance is gone.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	SpecHash string `json:"specHash,omitempty"`
	// credentialsUID is the UID of the immutable Secret whose credentials the current
	// instance accepts.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=64
	CredentialsUID types.UID `json:"credentialsUID,omitempty"`
	// createTime is when the provider was last asked to create the current instance. It is
	// stored first, because for a while afterwards a cloud may deny that the instance exists.
	// +optional
	CreateTime *metav1.MicroTime `json:"createTime,omitempty"`
	// replacing says why the current instance is being deleted to make way for the next.
	// +optional
	Replacing ReplacementCause `json:"replacing,omitempty"`
	// healingGeneration is set from the replacement of an unhealthy instance until a probe
	// passes. It is the ProxyProvider's generation then; another replacement needs a new one.
	// +optional
	// +kubebuilder:validation:Minimum=0
	HealingGeneration int64 `json:"healingGeneration,omitempty"`
	// backoff spaces out creates after a failure.
	// +optional
	Backoff *ProxyBackoff `json:"backoff,omitempty"`
	// unseenInstances counts the instances in a row that the provider accepted and then never
	// showed. At three, Usher creates no more until the Proxy or its provider changes.
	// +optional
	// +kubebuilder:validation:Minimum=0
	UnseenInstances int32 `json:"unseenInstances,omitempty"`
	// previousIP is the address of the instance that is being replaced. The next one gets it
	// too, if its provider can choose.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	PreviousIP string `json:"previousIP,omitempty"`
	// rotation is the value of the annotation usher.dev/rotate that the current instance answers.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	Rotation string `json:"rotation,omitempty"`
	// inherited is set while the current instance is one from before a restore.
	// +optional
	Inherited *InheritedInstance `json:"inherited,omitempty"`
}

// InheritedInstance is the instance that a Proxy had when it was backed up.
type InheritedInstance struct {
	// name is the instance's name at the provider.
	// +required
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`
	// installation is the one that created the instance. Unless that is this one, or has been
	// taken over, the instance is used but never deleted.
	// +required
	// +kubebuilder:validation:MaxLength=127
	Installation string `json:"installation"`
}

// ReplacementCause says why an instance is replaced.
//
// +kubebuilder:validation:Enum=SpecChanged;CredentialsChanged;InstanceLost;Unhealthy;Rotated
type ReplacementCause string

// The values of ReplacementCause.
const (
	CauseSpecChanged        ReplacementCause = "SpecChanged"
	CauseCredentialsChanged ReplacementCause = "CredentialsChanged"
	CauseInstanceLost       ReplacementCause = "InstanceLost"
	CauseUnhealthy          ReplacementCause = "Unhealthy"
	CauseRotated            ReplacementCause = "Rotated"
)

// ProxyBackoff spaces out a Proxy's creates. A change to the Proxy or its provider ends it.
type ProxyBackoff struct {
	// failures counts the failed creates and lost instances since the proxy last stayed healthy.
	// +required
	// +kubebuilder:validation:Minimum=1
	Failures int32 `json:"failures"`
	// until is the earliest time of the next create.
	// +required
	Until metav1.MicroTime `json:"until"`
	// providerGeneration is the generation of the ProxyProvider at the last failure.
	// +required
	// +kubebuilder:validation:Minimum=0
	ProviderGeneration int64 `json:"providerGeneration"`
}

// ProxyPhase sums up the conditions of a proxy.
//
// +kubebuilder:validation:Enum=Pending;Provisioning;Running;Deleting;Failed
type ProxyPhase string

// The values of ProxyPhase.
const (
	ProxyPending      ProxyPhase = "Pending"
	ProxyProvisioning ProxyPhase = "Provisioning"
	ProxyRunning      ProxyPhase = "Running"
	ProxyDeleting     ProxyPhase = "Deleting"
	ProxyFailed       ProxyPhase = "Failed"
)

// DefaultProxyPort is the default of a Proxy's spec.port.
const DefaultProxyPort = 3128

// LabelPool is on a Proxy that is a member of a pool, and has the pool's name.
const LabelPool = "usher.dev/pool"

// ProxyFinalizer holds a Managed Proxy until its instance is gone.
const ProxyFinalizer = "usher.dev/proxy-instance"

// The conditions of a Proxy, beside ConditionReady.
const (
	ConditionProvisioned = "Provisioned"
	ConditionHealthy     = "Healthy"
)

// The reasons of a Proxy's conditions.
const (
	ReasonInvalidSpec            = "InvalidSpec"
	ReasonProviderUnavailable    = "ProviderUnavailable"
	ReasonProviderError          = "ProviderError"
	ReasonQuotaExceeded          = "QuotaExceeded"
	ReasonRateLimited            = "RateLimited"
	ReasonProvisioning           = "Provisioning"
	ReasonRunning                = "Running"
	ReasonReplacing              = "Replacing"
	ReasonInstanceLost           = "InstanceLost"
	ReasonInstanceNeverSeen      = "InstanceNeverSeen"
	ReasonDeleting               = "Deleting"
	ReasonExternalEndpoint       = "ExternalEndpoint"
	ReasonCredentialsUnavailable = "CredentialsUnavailable"
	ReasonSecretConflict         = "SecretConflict"
	ReasonSecretError            = "SecretError"
	ReasonReachable              = "Reachable"
	ReasonUnreachable            = "Unreachable"
	ReasonProbeFailed            = "ProbeFailed"
	ReasonNotProbed              = "NotProbed"
)
