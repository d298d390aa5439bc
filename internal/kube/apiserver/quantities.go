package apiserver

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/quantity"
)

// Kubernetes' code also parses quantities outside the fields of that type. This file finds those that are out of range.

// checkPageSize looks at a key of a map of quantities.
func (d *decoder) checkPageSize(parent fieldpath.Path, name string) {
	if quantity.PageSizeOutOfRange(name) {
		d.unreadable = true
		d.refuse(field.ErrorTypeInvalid, parent.Child(name), "the page size in this name must be "+quantity.Limits)
	}
}

// checkAutoscalerAnnotations looks at the JSON in which autoscaling/v1 keeps the fields of later versions.
func (d *decoder) checkAutoscalerAnnotations(object typedObject) {
	if d.kind.GVK.Group != "autoscaling" {
		return
	}
	for name, value := range object.GetAnnotations() {
		if strings.HasPrefix(name, "autoscaling.alpha.kubernetes.io/") && quantity.AnyOutOfRange([]byte(value)) {
			d.unreadable = true
			d.refuse(field.ErrorTypeInvalid, fieldpath.Path{}.Child("metadata").Child("annotations").Child(name), "each amount must be "+quantity.Limits)
		}
	}
}

var (
	parsesQuantity = regexp.MustCompile(`\b(?:quantity|isQuantity)\s*\(`)
	plainField     = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]*$`)
)

// checkRuleInputs leaves an object undecided if a rule of its CRD may parse a quantity that is out of range. Those rules run
// in Kubernetes' own CEL environment, whose functions cannot be replaced. rules are the ones above that can reach value.
func (d *decoder) checkRuleInputs(path fieldpath.Path, value any, s *structuralschema.Structural, rules []string) {
	if s == nil {
		return
	}
	for _, validation := range s.XValidations {
		if text := validation.Rule + "\n" + validation.MessageExpression; strings.Contains(text, "uantity") && parsesQuantity.MatchString(text) {
			rules = append(slices.Clip(rules), text)
			d.checkRuleInput(path, quantity.AnyOutOfRange([]byte(text)))
		}
	}
	switch value := value.(type) {
	case []any:
		for i, element := range value {
			d.checkRuleInputs(path.At(i), element, s.Items, rules)
		}
	case map[string]any:
		for name, child := range value {
			if property, ok := s.Properties[name]; ok {
				reaching := slices.DeleteFunc(slices.Clone(rules), func(rule string) bool { return plainField.MatchString(name) && !strings.Contains(rule, name) })
				d.checkRuleInputs(path.Child(name), child, &property, reaching)
			} else if s.AdditionalProperties != nil {
				d.checkRuleInput(path.Child(name), len(rules) > 0 && quantity.OutOfRange(name))
				d.checkRuleInputs(path.Child(name), child, s.AdditionalProperties.Structural, rules)
			}
		}
	default:
		d.checkRuleInput(path, len(rules) > 0 && quantity.ValueOutOfRange(value))
	}
}

func (d *decoder) checkRuleInput(path fieldpath.Path, outOfRange bool) {
	if outOfRange {
		d.Undecided = append(d.Undecided, fmt.Sprintf("%.300s: what a rule of the CRD reads as an amount %v", path.String(), quantity.ErrOutOfRange))
	}
}
