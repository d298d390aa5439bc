package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ProxyPool is one address in front of many proxies, which are its members. Pods use it by naming the
// Secret `<name>-pool` in their envFrom. Its URL and login never change.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Namespaced,shortName=ushpool,categories=usher
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.replicas,statuspath=.status.replicas,selectorpath=.status.selector
// +kubebuilder:printcolumn:name="Desired",type=integer,JSONPath=`.spec.replicas`
// +kubebuilder:printcolumn:name="Available",type=integer,JSONPath=`.status.readyReplicas`
// +kubebuilder:printcolumn:name="Up-to-date",type=integer,JSONPath=`.status.updatedReplicas`
// +kubebuilder:printcolumn:name="External",type=integer,JSONPath=`.status.readyExternalMembers`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Members",type=string,JSONPath=`.status.conditions[?(@.type=="Complete")].reason`
// +kubebuilder:printcolumn:name="Address",type=string,JSONPath=`.status.address`,priority=1
// +kubebuilder:printcolumn:name="Secret",type=string,JSONPath=`.status.secretName`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="the name is a label of the pool's members; use at most 63 characters"
type ProxyPool struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata. The name has at most 63 characters. Members get the labels.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says which members the pool has, and how they are replaced.
	// +optional
	// +kubebuilder:default={}
	Spec ProxyPoolSpec `json:"spec"`
	// status says where the pool listens, and how many members serve it.
	// +optional
	Status ProxyPoolStatus `json:"status,omitzero"`
}

// ProxyPoolList is a list of ProxyPools.
//
// +kubebuilder:object:root=true
type ProxyPoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ProxyPool `json:"items"`
}

// ProxyPoolSpec says which members a pool has, and how they are replaced.
type ProxyPoolSpec struct {
	// replicas is the number of Managed members. The default is 1, or 0 for a pool with an
	// externalSecretRef.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000
	Replicas *int32 `json:"replicas,omitempty"`

	// template is the spec of each Managed member. A change replaces them, a few at a time.
	// +optional
	// +kubebuilder:default={}
	Template ProxyTemplate `json:"template,omitzero"`

	// externalSecretRef names a Secret in this namespace whose key `urls` has an http, https or socks5
	// URL a line. Each becomes an External member. Whoever applies the pool must be allowed to read it.
	// +optional
	ExternalSecretRef *SecretReference `json:"externalSecretRef,omitempty"`

	// rotation says when and how fast members are replaced.
	// +optional
	// +kubebuilder:default={}
	Rotation ProxyRotation `json:"rotation,omitzero"`

	// healthCheck is a page that each member must be able to fetch. A change replaces the members.
	// +optional
	HealthCheck *ProxyHealthCheck `json:"healthCheck,omitempty"`

	// noProxy are the hosts, domains and CIDRs that pods reach without the pool, beside the cluster's own.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=254
	NoProxy []string `json:"noProxy,omitempty"`
}

// ProxyTemplate is the spec of a Managed Proxy. Unlike in a Proxy, the provider may be changed.
type ProxyTemplate struct {
	// mode can only be Managed. External members come from externalSecretRef.
	// +optional
	// +kubebuilder:validation:XValidation:rule="self == 'Managed'",message="a template is for Managed members; list External ones in the Secret that externalSecretRef names"
	Mode ProxyMode `json:"mode,omitempty"`

	// provider names the ProxyProvider that runs the members. The default is the one that is marked
	// default when a member is created.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Provider string `json:"provider,omitempty"`

	// port is the TCP port that the members listen on. It has no bearing on the pool's URL.
	// +optional
	// +kubebuilder:default=3128
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port,omitempty"`

	// location is the provider's name for where the members run, such as "fsn1".
	// +optional
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-zA-Z0-9]([-_.a-zA-Z0-9]*[a-zA-Z0-9])?$`
	Location string `json:"location,omitempty"`

	// size is the provider's name for the members' machine type, such as "t3.micro".
	// +optional
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-zA-Z0-9]([-_.a-zA-Z0-9]*[a-zA-Z0-9])?$`
	Size string `json:"size,omitempty"`

	// allowedSources are the CIDRs that are served. On a cloud they are the cluster's egress addresses, from
	// which the gateway connects to members. Otherwise they are the pool's clients.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=49
	AllowedSources []string `json:"allowedSources,omitempty"`

	// allowedDestinations are the domains that the pool connects to, through its External members too.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=254
	AllowedDestinations []string `json:"allowedDestinations,omitempty"`
}

// ProxyRotation says when and how fast a pool's members are replaced.
type ProxyRotation struct {
	// maxAgeSeconds is the age at which a Managed member is replaced. By default none is, for its age.
	// +optional
	// +kubebuilder:validation:Minimum=1
	MaxAgeSeconds int32 `json:"maxAgeSeconds,omitempty"`

	// maxUnavailable is how many members are replaced at a time. A new member is ready before an old one
	// leaves, unless there is no room for both; then this many leave first. With 0, the pool waits for room.
	// +optional
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000
	MaxUnavailable *int32 `json:"maxUnavailable,omitempty"`

	// drainSeconds is how long a member that gets no new requests keeps its open connections.
	// +optional
	// +kubebuilder:default=60
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=86400
	DrainSeconds *int32 `json:"drainSeconds,omitempty"`
}

// ProxyPoolStatus says where a pool listens, and how many members serve it.
type ProxyPoolStatus struct {
	// observedGeneration is the generation that this status describes.
	// +optional
	// +kubebuilder:validation:Minimum=0
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// conditions holds Ready (the URL can be used) and Complete (every member is there, ready and up to date).
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// replicas counts the Managed members that are neither draining nor being deleted.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Replicas int32 `json:"replicas"`
	// readyReplicas counts those of them that serve the pool.
	// +optional
	// +kubebuilder:validation:Minimum=0
	ReadyReplicas int32 `json:"readyReplicas"`
	// updatedReplicas counts those of them that are not due to be replaced.
	// +optional
	// +kubebuilder:validation:Minimum=0
	UpdatedReplicas int32 `json:"updatedReplicas"`
	// externalMembers counts the External members that are neither draining nor being deleted.
	// +optional
	// +kubebuilder:validation:Minimum=0
	ExternalMembers int32 `json:"externalMembers"`
	// readyExternalMembers counts those of them that serve the pool.
	// +optional
	// +kubebuilder:validation:Minimum=0
	ReadyExternalMembers int32 `json:"readyExternalMembers"`
	// selector is the label selector of the members.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	Selector string `json:"selector,omitempty"`
	// address is the host and port that clients connect to.
	// +optional
	// +kubebuilder:validation:MaxLength=260
	Address string `json:"address,omitempty"`
	// secretName names the Secret that holds HTTP_PROXY and HTTPS_PROXY, once it exists.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	SecretName string `json:"secretName,omitempty"`
	// draining are the members that get no new requests, and are deleted after rotation.drainSeconds.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=4096
	Draining []DrainingMember `json:"draining,omitempty"`
	// rolloutReplicas is the most Managed members that the pool has had since it began to replace some, up
	// to spec.replicas. rotation.maxUnavailable counts from there.
	// +optional
	// +kubebuilder:validation:Minimum=0
	RolloutReplicas int32 `json:"rolloutReplicas,omitempty"`
	// rotation is the value of the annotation usher.dev/rotate that this status describes.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	Rotation string `json:"rotation,omitempty"`
}

// DrainingMember is a member that is about to be deleted.
type DrainingMember struct {
	// name is the Proxy's name.
	// +required
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
	// until is when it is deleted.
	// +required
	Until metav1.MicroTime `json:"until"`
}

// The defaults of a ProxyRotation.
const (
	DefaultMaxUnavailable = 1
	DefaultDrainSeconds   = 60
)

// AnnotationRotate asks for new instances of a Proxy or a ProxyPool, each time that it gets a new value.
const AnnotationRotate = "usher.dev/rotate"

// ProxyPoolFinalizer holds a ProxyPool until its gateway and its members are gone.
const ProxyPoolFinalizer = "usher.dev/proxy-pool"

// ConditionComplete says that every member of a ProxyPool is there, ready and up to date.
const ConditionComplete = "Complete"

// The reasons of a ProxyPool's conditions, beside some of a Proxy's.
const (
	ReasonServing            = "Serving"
	ReasonNoReadyMember      = "NoReadyMember"
	ReasonGatewayUnavailable = "GatewayUnavailable"
	ReasonUpToDate           = "UpToDate"
	ReasonScaling            = "Scaling"
	ReasonMemberRefused      = "MemberRefused"
	ReasonMemberNotReady     = "MemberNotReady"
	ReasonNoRoom             = "NoRoom"
	ReasonInvalidList        = "InvalidList"
)
