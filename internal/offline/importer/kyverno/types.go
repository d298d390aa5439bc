package kyverno

import (
	"bytes"
	"encoding/json"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/offline/importer/source"
)

// policySpec is the spec of a ClusterPolicy or a Policy.
type policySpec struct {
	Rules                            []rule                                    `json:"rules"`
	ApplyRules                       string                                    `json:"applyRules"`
	FailurePolicy                    admissionregistrationv1.FailurePolicyType `json:"failurePolicy"`
	ValidationFailureAction          string                                    `json:"validationFailureAction"`
	ValidationFailureActionOverrides []actionOverride                          `json:"validationFailureActionOverrides"`
	EmitWarning                      bool                                      `json:"emitWarning"`
	Admission                        *bool                                     `json:"admission"`
	WebhookConfiguration             struct {
		FailurePolicy   admissionregistrationv1.FailurePolicyType `json:"failurePolicy"`
		MatchConditions []v1alpha1.MatchCondition                 `json:"matchConditions"`
		TimeoutSeconds  source.Ignored                            `json:"timeoutSeconds"`
	} `json:"webhookConfiguration"`

	Background                     source.Ignored `json:"background"`
	SchemaValidation               source.Ignored `json:"schemaValidation"`
	WebhookTimeoutSeconds          source.Ignored `json:"webhookTimeoutSeconds"`
	UseServerSideApply             source.Ignored `json:"useServerSideApply"`
	GenerateExisting               source.Ignored `json:"generateExisting"`
	GenerateExistingOnPolicyUpdate source.Ignored `json:"generateExistingOnPolicyUpdate"`
	MutateExistingOnPolicyUpdate   source.Ignored `json:"mutateExistingOnPolicyUpdate"`
}

type actionOverride struct {
	Action            string                `json:"action"`
	Namespaces        []string              `json:"namespaces"`
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector"`
}

type rule struct {
	Name             string                    `json:"name"`
	Match            filters                   `json:"match"`
	Exclude          filters                   `json:"exclude"`
	Context          []contextEntry            `json:"context"`
	Preconditions    conditions                `json:"preconditions"`
	CELPreconditions []v1alpha1.MatchCondition `json:"celPreconditions"`
	Validate         validation                `json:"validate"`

	// These are read only to be refused by name. Kyverno stores some of them empty.
	Mutate       map[string]any `json:"mutate"`
	Generate     map[string]any `json:"generate"`
	VerifyImages []any          `json:"verifyImages"`

	SkipBackgroundRequests source.Ignored `json:"skipBackgroundRequests"`
	ReportProperties       source.Ignored `json:"reportProperties"`
}

// filters are a match or an exclude block. The first of Any, All and the inline filter that is set counts.
type filters struct {
	Any    []filter `json:"any"`
	All    []filter `json:"all"`
	filter `json:",inline"`
}

type filter struct {
	Resources struct {
		Kinds             []string              `json:"kinds"`
		Name              string                `json:"name"`
		Names             []string              `json:"names"`
		Namespaces        []string              `json:"namespaces"`
		Annotations       map[string]string     `json:"annotations"`
		Selector          *metav1.LabelSelector `json:"selector"`
		NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector"`
		Operations        []source.Operation    `json:"operations"`
	} `json:"resources"`
	Subjects     []rbacv1.Subject `json:"subjects"`
	Roles        []string         `json:"roles"`
	ClusterRoles []string         `json:"clusterRoles"`
}

type contextEntry struct {
	Name     string `json:"name"`
	Variable *struct {
		Value    any    `json:"value"`
		JMESPath string `json:"jmesPath"`
		Default  any    `json:"default"`
	} `json:"variable"`

	ConfigMap       source.Ignored `json:"configMap"`
	APICall         source.Ignored `json:"apiCall"`
	ImageRegistry   source.Ignored `json:"imageRegistry"`
	GlobalReference source.Ignored `json:"globalReference"`
}

// conditions hold if one of Any does, and all of All.
type conditions struct {
	Any []condition `json:"any"`
	All []condition `json:"all"`
}

// UnmarshalJSON also takes the older form, a plain list.
func (c *conditions) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte("[")) {
		return source.Decode(data, &c.All)
	}
	type plain conditions
	return source.Decode(data, (*plain)(c))
}

type condition struct {
	Key      any    `json:"key"`
	Operator string `json:"operator"`
	Value    any    `json:"value"`
	Message  string `json:"message"`
}

// check is what a rule, or one of its foreach entries, asks of an object.
type check struct {
	Pattern    any   `json:"pattern"`
	AnyPattern []any `json:"anyPattern"`
	Deny       *struct {
		Conditions conditions `json:"conditions"`
	} `json:"deny"`
	ForEach []forEach `json:"foreach"`
}

type forEach struct {
	check         `json:",inline"`
	List          string         `json:"list"`
	ElementScope  *bool          `json:"elementScope"`
	Context       []contextEntry `json:"context"`
	Preconditions conditions     `json:"preconditions"`
}

type validation struct {
	check                   `json:",inline"`
	Message                 string           `json:"message"`
	FailureAction           string           `json:"failureAction"`
	FailureActionOverrides  []actionOverride `json:"failureActionOverrides"`
	AllowExistingViolations *bool            `json:"allowExistingViolations"`
	PodSecurity             *podSecurity     `json:"podSecurity"`
	CEL                     *struct {
		Expressions      []admissionregistrationv1.Validation `json:"expressions"`
		Variables        []v1alpha1.Variable                  `json:"variables"`
		AuditAnnotations []v1alpha1.AuditAnnotation           `json:"auditAnnotations"`
		ParamKind        *v1alpha1.ParamKind                  `json:"paramKind"`
		ParamRef         *v1alpha1.ParamRef                   `json:"paramRef"`
		Generate         source.Ignored                       `json:"generate"`
	} `json:"cel"`
}

type podSecurity struct {
	Level   string      `json:"level"`
	Version string      `json:"version"`
	Exclude []exclusion `json:"exclude"`
}

type exclusion struct {
	ControlName     string   `json:"controlName"`
	Images          []string `json:"images"`
	RestrictedField string   `json:"restrictedField"`
	Values          []string `json:"values"`
}

// exceptionSpec is the spec of a PolicyException of kyverno.io.
type exceptionSpec struct {
	Exceptions []struct {
		PolicyName string   `json:"policyName"`
		RuleNames  []string `json:"ruleNames"`
	} `json:"exceptions"`
	Match       filters        `json:"match"`
	Conditions  conditions     `json:"conditions"`
	PodSecurity []exclusion    `json:"podSecurity"`
	Background  source.Ignored `json:"background"`
}

type enabled struct {
	Enabled *bool `json:"enabled"`
}

// celPolicySpec is the spec of a ValidatingPolicy or a MutatingPolicy.
type celPolicySpec struct {
	MatchConstraints  v1alpha1.MatchConstraints                 `json:"matchConstraints"`
	MatchConditions   []v1alpha1.MatchCondition                 `json:"matchConditions"`
	Variables         []v1alpha1.Variable                       `json:"variables"`
	Validations       []admissionregistrationv1.Validation      `json:"validations"`
	AuditAnnotations  []v1alpha1.AuditAnnotation                `json:"auditAnnotations"`
	Mutations         []v1alpha1.Mutation                       `json:"mutations"`
	ValidationActions source.Actions                            `json:"validationActions"`
	FailurePolicy     admissionregistrationv1.FailurePolicyType `json:"failurePolicy"`
	Evaluation        struct {
		Mode                   string         `json:"mode"`
		Admission              enabled        `json:"admission"`
		MutateExisting         enabled        `json:"mutateExisting"`
		Background             source.Ignored `json:"background"`
		SkipBackgroundRequests source.Ignored `json:"skipBackgroundRequests"`
	} `json:"evaluation"`
	Autogen struct {
		PodControllers struct {
			Controllers []string `json:"controllers"`
		} `json:"podControllers"`
		ValidatingAdmissionPolicy source.Ignored `json:"validatingAdmissionPolicy"`
		MutatingAdmissionPolicy   source.Ignored `json:"mutatingAdmissionPolicy"`
	} `json:"autogen"`
	TargetMatchConstraints map[string]json.RawMessage `json:"targetMatchConstraints"`
	WebhookConfiguration   struct {
		TimeoutSeconds source.Ignored `json:"timeoutSeconds"`
	} `json:"webhookConfiguration"`
	ReinvocationPolicy source.Ignored `json:"reinvocationPolicy"`
}

// celExceptionSpec is the spec of a PolicyException of policies.kyverno.io.
type celExceptionSpec struct {
	PolicyRefs []struct {
		Name string `json:"name"`
		Kind string `json:"kind"`
	} `json:"policyRefs"`
	MatchConditions []v1alpha1.MatchCondition `json:"matchConditions"`
	Images          []string                  `json:"images"`
	AllowedValues   []string                  `json:"allowedValues"`
	ReportResult    source.Ignored            `json:"reportResult"`
}
