package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// PolicyStatus says whether a policy is being enforced.
type PolicyStatus struct {
	// observedGeneration is the generation that the conditions describe.
	// +optional
	// +kubebuilder:validation:Minimum=0
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// conditions holds Ready, which is true once this generation is being enforced.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// lastFailure is a recent request on which this generation could not be evaluated. It is
	// written at most once a minute by each replica.
	// +optional
	LastFailure *PolicyFailure `json:"lastFailure,omitempty"`
	// audit is how the stored objects fare under the policy. Run usher audit for the whole list.
	// +optional
	Audit *PolicyAudit `json:"audit,omitempty"`
}

// PolicyAudit sums up the latest audit of a policy.
type PolicyAudit struct {
	// generation is the generation of the policy that was audited.
	// +required
	// +kubebuilder:validation:Minimum=0
	Generation int64 `json:"generation"`
	// since is when an audit first gave this result.
	// +required
	Since metav1.Time `json:"since"`
	// checked counts the stored objects that the policy's match constraints select.
	// +optional
	// +kubebuilder:default=0
	// +kubebuilder:validation:Minimum=0
	Checked int64 `json:"checked"`
	// violations counts those that break at least one rule.
	// +optional
	// +kubebuilder:default=0
	// +kubebuilder:validation:Minimum=0
	Violations int64 `json:"violations"`
	// undecided counts those on which a rule could not be evaluated, or needs a requester.
	// +optional
	// +kubebuilder:default=0
	// +kubebuilder:validation:Minimum=0
	Undecided int64 `json:"undecided"`
	// incomplete says why some objects could not be listed, and so are in no count.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	Incomplete string `json:"incomplete,omitempty"`
	// rules counts the stored objects that break each rule, for the rules that any object breaks.
	// It names no object, because whoever may read policies can read it.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=512
	Rules []RuleAudit `json:"rules,omitempty"`
}

// RuleAudit is how the stored objects fare under one rule.
type RuleAudit struct {
	// name is the rule's. It is absent where the policy as a whole could not be evaluated.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name,omitempty"`
	// violations counts the stored objects that break the rule.
	// +required
	// +kubebuilder:validation:Minimum=1
	Violations int64 `json:"violations"`
}

// PolicyFailure records that a policy could not be evaluated. It holds nothing of the object.
type PolicyFailure struct {
	// time is when it happened.
	// +required
	Time metav1.Time `json:"time"`
	// generation is the generation of the policy that failed.
	// +required
	// +kubebuilder:validation:Minimum=0
	Generation int64 `json:"generation"`
	// message names the part of the policy, the kind of the object and the sort of failure.
	// +required
	// +kubebuilder:validation:MaxLength=1024
	Message string `json:"message"`
}

// ConditionScreened is true while the API server passes the objects that meet a Policy without calling Usher for it.
// Its reason may also be ReasonConfigurationTooLarge or ReasonRuleRefused.
const (
	ConditionScreened   = "Screened"
	ReasonScreened      = "Screened"
	ReasonNotScreenable = "NotScreenable"
	ReasonScreensOff    = "ScreensOff"
)

// The reasons of a Policy's Ready condition.
const (
	ReasonEnforced           = "Enforced"
	ReasonRegistering        = "Registering"
	ReasonRuleRefused        = "RuleRefused"
	ReasonInvalid            = "Invalid"
	ReasonParamsUnavailable  = "ParamsUnavailable"
	ReasonLookupsUnavailable = "LookupsUnavailable"
	ReasonWorkloadUnreadable = "WorkloadUnreadable"
)
