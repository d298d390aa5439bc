package apiserver

import (
	"context"
	"math"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/model"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/common"
)

// validateCustom reports what the schema and the rules of a CRD have against an object.
func (d *decoder) validateCustom(object, old map[string]any) {
	if d.kind.custom.rules() != nil {
		before := len(d.Undecided)
		d.checkRuleInputs(nil, object, d.kind.custom.structural, nil)
		d.checkRuleInputs(nil, old, d.kind.custom.structural, nil)
		if len(d.Undecided) > before {
			return
		}
	}
	errs, ranRules := d.kind.custom.validate(object, old)
	d.addErrors(d.withoutNewerChoices(errs), object)
	if !ranRules && len(d.Errors) == 0 && !d.stopped() && d.kind.custom.rules() != nil {
		d.Warnings = append(d.Warnings, "encrypted values kept the CRD's validation rules from being checked")
	}
}

// validate takes the steps of apiextensions-apiserver's strategy, which compiles every rule when it
// is made and needs the whole CRD.
func (c *customSchema) validate(object, old map[string]any) (_ field.ErrorList, ranRules bool) {
	// Cost limits bound the rules, and nothing here waits.
	ctx := context.Background()

	var errs field.ErrorList
	var ruleOptions []cel.Option
	// A nil map in an interface would pass for an old object.
	var oldSelf any
	if old == nil {
		errs = validation.ValidateCustomResource(nil, object, c.values)
	} else {
		// Ratcheting: what was invalid already may stay so while it does not change.
		correlated := common.NewCorrelatedObject(object, old, &model.Structural{Structural: c.structural})
		errs = validation.ValidateCustomResourceUpdate(nil, object, old, c.values, validation.WithRatcheting(correlated))
		oldSelf, ruleOptions = old, []cel.Option{cel.WithRatcheting(correlated)}
	}
	errs = append(errs, c.validateScale(object)...)
	errs = append(errs, objectmeta.Validate(ctx, nil, object, c.structural, false)...)
	if old == nil || len(listtype.ValidateListSetsAndMaps(nil, c.structural, old)) == 0 {
		errs = append(errs, listtype.ValidateListSetsAndMaps(nil, c.structural, object)...)
	}
	if slices.ContainsFunc(errs, blocksRules) {
		return errs, false
	}
	ruleErrs, _ := c.rules().Validate(ctx, nil, c.structural, object, oldSelf, celconfig.RuntimeCELCostBudget, ruleOptions...)
	return append(errs, ruleErrs...), true
}

// blocksRules reports whether an error breaks what CEL rules assume: types, presence and sizes.
func blocksRules(err *field.Error) bool {
	return slices.Contains([]field.ErrorType{
		field.ErrorTypeNotSupported, field.ErrorTypeRequired, field.ErrorTypeTooLong, field.ErrorTypeTooMany, field.ErrorTypeTypeInvalid,
	}, err.Type)
}

func (c *customSchema) validateScale(object map[string]any) field.ErrorList {
	if c.version.Subresources == nil || c.version.Subresources.Scale == nil {
		return nil
	}
	path := strings.TrimPrefix(c.version.Subresources.Scale.SpecReplicasPath, ".")
	if replicas, _, err := unstructured.NestedInt64(object, strings.Split(path, ".")...); err != nil || replicas < 0 || replicas > math.MaxInt32 {
		return field.ErrorList{field.Invalid(field.NewPath(path), replicas, "must be a whole number from 0 to 2147483647")}
	}
	return nil
}
