package v1alpha1

import (
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Budget caps what the pods, ProvisioningRequests, Proxies and Works of some namespaces may hold together.
// No admission raises usage above a limit, however many come at once.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=ushbud,categories=usher
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Used/Limit",type=string,JSONPath=`.status.summary`
// +kubebuilder:printcolumn:name="Hours",type=string,JSONPath=`.status.hours.summary`,priority=1
// +kubebuilder:printcolumn:name="Action",type=string,JSONPath=`.spec.validationActions[0]`
// +kubebuilder:printcolumn:name="Over",type=string,JSONPath=`.status.conditions[?(@.type=="OverLimit")].status`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Budget struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says who shares the budget, and how much there is.
	// +required
	Spec BudgetSpec `json:"spec"`
	// status is Usher's ledger. Whoever may write it can lift the limits.
	// +optional
	Status BudgetStatus `json:"status,omitzero"`
}

// BudgetList is a list of Budgets.
//
// +kubebuilder:object:root=true
type BudgetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Budget `json:"items"`
}

// BudgetSpec holds the namespaces and the limits.
//
// +kubebuilder:validation:XValidation:rule="has(self.limits) || has(self.hours)",message="needs limits, hours or both"
type BudgetSpec struct {
	// namespaceSelector selects the namespaces that share the budget. The default is all of
	// them. Where several budgets select a namespace, each must have room.
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// limits cap resources by the names that pods request them by, such as cpu, memory or
	// nvidia.com/gpu, and also pods, usher.dev/proxies, proxyprovider.usher.dev/<name> and
	// gpuclass.usher.dev/<name>. Others are not capped. Lowering a limit evicts nothing.
	// +optional
	// +kubebuilder:validation:MinProperties=1
	// +kubebuilder:validation:MaxProperties=64
	Limits map[corev1.ResourceName]resource.Quantity `json:"limits,omitempty"`

	// hours is an allowance over time, such as 5,000 hours of one GPU class a month. A Budget is metered
	// with or without it.
	// +optional
	Hours *BudgetHours `json:"hours,omitempty"`

	// validationActions say what going over a limit does: Deny refuses the request, and Warn
	// admits it with a warning.
	// +optional
	// +listType=atomic
	// +kubebuilder:default={Deny}
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=1
	// +kubebuilder:validation:items:Enum=Deny;Warn
	ValidationActions []admissionregistrationv1.ValidationAction `json:"validationActions,omitempty"`
}

// MaxPendingCharges is the most pending charges that a Budget holds. Further writes wait.
const MaxPendingCharges = 1024

// BudgetStatus holds the usage and the writes in flight.
type BudgetStatus struct {
	// observedGeneration is the generation that used was counted for.
	// +optional
	// +kubebuilder:validation:Minimum=0
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// conditions holds Ready, which is true once this generation is counted and enforced,
	// OverLimit, which is true while usage is above a limit, Matching, which is false while
	// the selector or a limit matches nothing, and HoursLow.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// used is what stored objects hold of each limited resource.
	// +optional
	// +kubebuilder:validation:MaxProperties=80
	Used map[corev1.ResourceName]resource.Quantity `json:"used,omitempty"`
	// hours is what has been spent of spec.hours.
	// +optional
	Hours *BudgetHoursStatus `json:"hours,omitempty"`
	// summary is used against limits, for kubectl get.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Summary string `json:"summary,omitempty"`
	// reservations are the pending charges: writes that were admitted and are not in used yet.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=1024
	PendingCharges []PendingCharge `json:"reservations,omitempty"`
	// countedVersions has, for each resource that is counted, the resourceVersion up to which
	// used reflects it. A process whose view is older does not count the budget.
	// +optional
	// +kubebuilder:validation:MaxProperties=16
	CountedVersions map[string]ResourceVersion `json:"countedVersions,omitempty"`
}

// ResourceVersion is a resourceVersion of the API server.
//
// +kubebuilder:validation:MaxLength=64
type ResourceVersion string

// Digest is a hash in hexadecimal.
//
// +kubebuilder:validation:MaxLength=64
type Digest string

// PendingCharge is a write that was admitted, and may or may not have been stored since.
type PendingCharge struct {
	// id tells the attempt from any other.
	// +required
	// +kubebuilder:validation:MaxLength=64
	ID string `json:"id"`
	// resource is the object's resource, such as provisioningrequests.
	// +required
	// +kubebuilder:validation:MaxLength=63
	Resource string `json:"resource"`
	// namespace is the object's namespace.
	// +required
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace"`
	// name is the object's name.
	// +required
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
	// uid is the object's UID.
	// +required
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=64
	UID types.UID `json:"uid"`
	// after is the resourceVersion that an update replaces. It is absent for a create.
	// +optional
	After ResourceVersion `json:"after,omitempty"`
	// resources are what the write adds of the limited resources.
	// +optional
	// +kubebuilder:validation:MaxProperties=256
	Resources map[corev1.ResourceName]resource.Quantity `json:"resources,omitempty"`
	// request is the name of the ProvisioningRequest that a pod consumes.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	Request string `json:"request,omitempty"`
	// claims are the ResourceClaims and ResourceClaimTemplates that the object names.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	Claims []PendingClaim `json:"claims,omitempty"`
	// templates has a hash of the pod spec of each PodTemplate that the write stores or relies on.
	// +optional
	// +kubebuilder:validation:MaxProperties=32
	Templates map[string]Digest `json:"templates,omitempty"`
}

// MaxPendingClaims is the most claims that a pending charge names.
const MaxPendingClaims = 32

// PendingClaim is a ResourceClaim or a ResourceClaimTemplate that a pending charge was worked out from.
type PendingClaim struct {
	// resource is resourceclaims or resourceclaimtemplates.
	// +required
	// +kubebuilder:validation:MaxLength=63
	Resource string `json:"resource"`
	// name is the object's name.
	// +required
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
	// resources are the limited devices of a claim that pods can share. They are charged once.
	// +optional
	// +kubebuilder:validation:MaxProperties=80
	Resources map[corev1.ResourceName]resource.Quantity `json:"resources,omitempty"`
}

// The conditions of a Budget, beside ConditionReady.
const (
	// ConditionOverLimit is true while usage is above a limit.
	ConditionOverLimit = "OverLimit"
	// ConditionMatching is false while the selector or a limit matches nothing.
	ConditionMatching = "Matching"
)

// The reasons of a Budget's conditions, beside ReasonEnforced, ReasonRegistering and ReasonInvalid.
const (
	ReasonAboveLimit      = "AboveLimit"
	ReasonWithinLimits    = "WithinLimits"
	ReasonMatched         = "Matched"
	ReasonNoNamespace     = "NoNamespace"
	ReasonUnknownResource = "UnknownResource"
)

// ReasonOwnerFinished is the reason of the condition with which Usher ends a ProvisioningRequest
// whose owner has finished.
const ReasonOwnerFinished = "OwnerFinished"
