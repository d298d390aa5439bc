package gatekeeper

import (
	"encoding/json"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/offline/importer/source"
)

type templateSpec struct {
	CRD struct {
		Spec struct {
			Names struct {
				Kind       string         `json:"kind"`
				ListKind   source.Ignored `json:"listKind"`
				Plural     source.Ignored `json:"plural"`
				Singular   source.Ignored `json:"singular"`
				ShortNames source.Ignored `json:"shortNames"`
			} `json:"names"`
			Validation struct {
				OpenAPIV3Schema map[string]any `json:"openAPIV3Schema"`
				LegacySchema    source.Ignored `json:"legacySchema"`
			} `json:"validation"`
		} `json:"spec"`
	} `json:"crd"`
	Targets []struct {
		Target     string             `json:"target"`
		Operations []source.Operation `json:"operations"`
		// Gatekeeper runs the CEL of a template that has both.
		Rego source.Ignored `json:"rego"`
		Libs source.Ignored `json:"libs"`
		Code []struct {
			Engine string          `json:"engine"`
			Source json.RawMessage `json:"source"`
		} `json:"code"`
	} `json:"targets"`
}

type celSource struct {
	Validations     []admissionregistrationv1.Validation      `json:"validations"`
	Variables       []v1alpha1.Variable                       `json:"variables"`
	MatchConditions []v1alpha1.MatchCondition                 `json:"matchConditions"`
	FailurePolicy   admissionregistrationv1.FailurePolicyType `json:"failurePolicy"`
	GenerateVAP     source.Ignored                            `json:"generateVAP"`
}

type constraintSpec struct {
	Match                    match  `json:"match"`
	Parameters               any    `json:"parameters"`
	EnforcementAction        string `json:"enforcementAction"`
	ScopedEnforcementActions []struct {
		Action            string `json:"action"`
		EnforcementPoints []struct {
			Name string `json:"name"`
		} `json:"enforcementPoints"`
	} `json:"scopedEnforcementActions"`
}

type match struct {
	Kinds []struct {
		APIGroups []string `json:"apiGroups"`
		Kinds     []string `json:"kinds"`
	} `json:"kinds"`
	Scope              admissionregistrationv1.ScopeType `json:"scope"`
	Namespaces         []string                          `json:"namespaces"`
	ExcludedNamespaces []string                          `json:"excludedNamespaces"`
	LabelSelector      *metav1.LabelSelector             `json:"labelSelector"`
	NamespaceSelector  *metav1.LabelSelector             `json:"namespaceSelector"`
	Name               string                            `json:"name"`
	Source             string                            `json:"source"`
}

type configSpec struct {
	Match []struct {
		ExcludedNamespaces []string `json:"excludedNamespaces"`
		Processes          []string `json:"processes"`
	} `json:"match"`
}

type expansionSpec struct {
	EnforcementAction string `json:"enforcementAction"`
}
