package v1alpha1

import (
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Policy sets defaults on, mutates and validates the objects that it matches. It is a
// ValidatingAdmissionPolicy, a MutatingAdmissionPolicy and their binding in one object,
// with the same field names and CEL libraries.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=ushpol,categories=usher
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Action",type=string,JSONPath=`.spec.validationActions[0]`
// +kubebuilder:printcolumn:name="On Failure",type=string,JSONPath=`.spec.failurePolicy`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Violations",type=integer,JSONPath=`.status.audit.violations`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Policy struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata. Policies mutate in the order of their names.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says what the policy matches and what it does.
	// +required
	Spec PolicySpec `json:"spec"`
	// status says whether the policy is being enforced.
	// +optional
	Status PolicyStatus `json:"status,omitzero"`
}

// PolicyList is a list of Policies.
//
// +kubebuilder:object:root=true
type PolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Policy `json:"items"`
}

// PolicySpec says what a policy matches and what it does.
//
// +kubebuilder:validation:XValidation:rule="has(self.defaults) || has(self.mutations) || has(self.validations) || has(self.auditAnnotations)",message="does nothing; add defaults, mutations, validations or auditAnnotations"
// +kubebuilder:validation:XValidation:rule="!has(self.paramRef) || has(self.paramKind)",message="paramRef needs a paramKind"
type PolicySpec struct {
	// matchConstraints selects the requests that the policy sees.
	// +required
	MatchConstraints MatchConstraints `json:"matchConstraints"`

	// matchConditions narrow the match further: the policy applies when none is false.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	MatchConditions []MatchCondition `json:"matchConditions,omitempty"`

	// paramKind is the kind of the object that expressions see as `params`.
	// +optional
	ParamKind *ParamKind `json:"paramKind,omitempty"`

	// paramRef finds the objects of paramKind. The policy runs once for each. Without it,
	// `params` is null. Whoever applies the policy must be allowed to read them.
	// +optional
	ParamRef *ParamRef `json:"paramRef,omitempty"`

	// lookups name the kinds whose objects expressions may read, as `lookups.<name>`. Whoever
	// applies the policy must be allowed to list them.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=16
	Lookups []Lookup `json:"lookups,omitempty"`

	// variables name expressions, for use as `variables.<name>`. Each is evaluated when
	// first used, and may use those before it.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=256
	Variables []Variable `json:"variables,omitempty"`

	// defaults set fields that are absent, in order, before the mutations run.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	Defaults []Default `json:"defaults,omitempty"`

	// mutations change the object, in order. Applied to their own result, they must change
	// nothing more.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	Mutations []Mutation `json:"mutations,omitempty"`

	// validations are the rules that the final object must keep. Every broken one is reported.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	Validations []Validation `json:"validations,omitempty"`

	// auditAnnotations add values to the API server's audit event for the request.
	// +optional
	// +listType=map
	// +listMapKey=key
	// +kubebuilder:validation:MaxItems=20
	AuditAnnotations []AuditAnnotation `json:"auditAnnotations,omitempty"`

	// validationActions say what a broken rule does: Deny refuses the request, Warn tells
	// the client, and Audit records it in the audit event. Audit combines with either.
	// +optional
	// +listType=set
	// +kubebuilder:default={Deny}
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=3
	// +kubebuilder:validation:items:Enum=Deny;Warn;Audit
	// +kubebuilder:validation:XValidation:rule="!('Deny' in self && 'Warn' in self)",message="Deny and Warn would say the same twice; keep one"
	ValidationActions []admissionregistrationv1.ValidationAction `json:"validationActions,omitempty"`

	// failurePolicy says what happens when the policy cannot be evaluated, or Usher cannot
	// be reached. Fail treats that as a broken rule. Ignore skips what failed.
	// +optional
	// +kubebuilder:default=Fail
	// +kubebuilder:validation:Enum=Fail;Ignore
	FailurePolicy admissionregistrationv1.FailurePolicyType `json:"failurePolicy,omitempty"`

	// existingViolations says what happens to an update that breaks a rule which the stored
	// object already broke, and changes nothing that the rule reads or that is at its fieldPath.
	// Allow admits it with a warning. Deny treats it as any other violation, unless it only scales down.
	// +optional
	// +kubebuilder:default=Allow
	ExistingViolations ExistingViolations `json:"existingViolations,omitempty"`

	// podTemplates says how a policy that matches Pods treats the pod templates of workloads
	// such as Deployments and Jobs. Enforce judges each as the Pod that it would become, Warn
	// does so but never denies, and Ignore leaves them alone. A workload in a Work always gets
	// Enforce, because its pods are never judged.
	// +optional
	// +kubebuilder:default=Enforce
	PodTemplates PodTemplates `json:"podTemplates,omitempty"`
}

// ExistingViolations says how an update to an object that already breaks a rule is treated.
//
// +kubebuilder:validation:Enum=Allow;Deny
type ExistingViolations string

// The values of ExistingViolations.
const (
	ExistingViolationsAllow ExistingViolations = "Allow"
	ExistingViolationsDeny  ExistingViolations = "Deny"
)

// PodTemplates says how a policy on Pods treats the pod templates of workloads.
//
// +kubebuilder:validation:Enum=Enforce;Warn;Ignore
type PodTemplates string

// The values of PodTemplates.
const (
	PodTemplatesEnforce PodTemplates = "Enforce"
	PodTemplatesWarn    PodTemplates = "Warn"
	PodTemplatesIgnore  PodTemplates = "Ignore"
)

// Lookup gives expressions the objects of a kind, through `list()`, `list(namespace)`,
// `get(namespace, name)` and `where(path, value)`. They come from a watch, and may be a moment old.
type Lookup struct {
	// name is a CEL identifier, unique in the policy.
	// +required
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[_a-zA-Z][_a-zA-Z0-9]*$`
	Name string `json:"name"`
	// apiVersion is the kind's group and version, such as "v1" or "networking.k8s.io/v1".
	// +required
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:Pattern=`^([a-z0-9][-.a-z0-9]*/)?[a-z0-9]+$`
	APIVersion string `json:"apiVersion"`
	// kind is the kind, such as "Ingress".
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Kind string `json:"kind"`
	// namespace limits the look-up to one namespace. A message may then quote its objects to any requester.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespace string `json:"namespace,omitempty"`
	// selector limits the look-up to the objects with some labels.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
}

// Variable is a named expression.
type Variable struct {
	// name is a CEL identifier, unique in the policy.
	// +required
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[_a-zA-Z][_a-zA-Z0-9]*$`
	Name string `json:"name"`
	// expression is CEL of any type.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=100000
	Expression string `json:"expression"`
}

// Default is a field and the value that it gets.
type Default struct {
	// path is the field, such as `spec.port`, `metadata.labels['example.com/team']` or
	// `spec.containers[*].imagePullPolicy`. Missing parents are created; lists are not.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=1024
	Path string `json:"path"`
	// value is the default, as any JSON. Set either value or expression.
	// +optional
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	Value *runtime.RawExtension `json:"value,omitempty"`
	// expression is CEL that gives the default. If it gives null or an empty optional,
	// nothing is set.
	// +optional
	// +kubebuilder:validation:MaxLength=100000
	Expression string `json:"expression,omitempty"`
}

// Mutation changes an object.
//
// +kubebuilder:validation:XValidation:rule="has(self.jsonPatch) == (self.patchType == 'JSONPatch') && has(self.applyConfiguration) == (self.patchType == 'ApplyConfiguration')",message="set the one of jsonPatch and applyConfiguration that patchType names"
type Mutation struct {
	// patchType says which of the other two fields is set.
	// +required
	// +kubebuilder:validation:Enum=JSONPatch;ApplyConfiguration
	PatchType admissionregistrationv1.PatchType `json:"patchType"`
	// applyConfiguration gives a partial object, such as `Object{spec: Object.spec{port: 80}}`,
	// which is merged in as by server-side apply. An atomic list or map is replaced whole.
	// +optional
	ApplyConfiguration *Patch `json:"applyConfiguration,omitempty"`
	// jsonPatch gives a list of operations, such as
	// `[JSONPatch{op: 'add', path: '/spec/port', value: 80}]`. A failed `test` skips the list.
	// +optional
	JSONPatch *Patch `json:"jsonPatch,omitempty"`
}

// Patch is an expression that gives a change to an object.
type Patch struct {
	// expression is CEL, with the types `Object` and `JSONPatch`.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=100000
	Expression string `json:"expression"`
}

// Validation is a rule that an object must keep.
type Validation struct {
	// name identifies the rule in messages, and is unique in the policy. A PolicyException
	// can name only a named rule.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-zA-Z0-9]([-_.a-zA-Z0-9]*[a-zA-Z0-9])?$`
	Name string `json:"name,omitempty"`
	// forEach has paths into the object, such as `spec.containers[*]`. The rule then runs for each
	// value that they reach, as `item`, and a violation points at that one.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=1024
	ForEach []string `json:"forEach,omitempty"`
	// expression is CEL that is true when the rule is kept. It sees `object`, `oldObject`,
	// `request`, `namespaceObject`, `params`, `lookups`, `variables`, `authorizer` and `demand`.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=100000
	Expression string `json:"expression"`
	// message says what to change when the rule is broken. The default quotes the expression.
	// +optional
	// +kubebuilder:validation:MaxLength=5120
	Message string `json:"message,omitempty"`
	// messageExpression is CEL that gives the message. If it fails or gives an empty
	// string, message is used.
	// +optional
	// +kubebuilder:validation:MaxLength=100000
	MessageExpression string `json:"messageExpression,omitempty"`
	// reason sets the HTTP status of a denial that this rule leads. The default is Forbidden.
	// +optional
	// +kubebuilder:validation:Enum=Unauthorized;Forbidden;Invalid;RequestEntityTooLarge
	Reason metav1.StatusReason `json:"reason,omitempty"`
	// fieldPath is the field that the rule is about, such as `spec.podSets`. It is shown with
	// the message, and existingViolations looks for a change there, beside all that the rule reads.
	// Under forEach it starts at the element.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	FieldPath string `json:"fieldPath,omitempty"`
}

// AuditAnnotation adds a value to the audit event for a request.
type AuditAnnotation struct {
	// key names the annotation. It is stored as `<webhook>/<policy>.<key>`.
	// +required
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-zA-Z0-9]([-_.a-zA-Z0-9]*[a-zA-Z0-9])?$`
	Key string `json:"key"`
	// valueExpression is CEL that gives a string, or null for no annotation.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=5120
	ValueExpression string `json:"valueExpression"`
}
