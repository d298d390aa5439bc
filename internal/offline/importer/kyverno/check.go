package kyverno

import (
	"cmp"
	"slices"
	"strings"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/offline/importer/expr"
)

// translated is a check in CEL.
type translated struct {
	holds expr.Expr
	// message is the CEL for what to say when it does not hold, and isDynamic is set unless that is the rule's own text.
	message   expr.Expr
	isDynamic bool
}

// validation translates a rule with patterns, a denial or foreach.
func (t *translator) validation(name string, v validation) v1alpha1.Validation {
	text := cmp.Or(strings.TrimSpace(v.Message), "The object breaks the rule "+name+".")
	if converted, ok := t.asForEach(v.check, text); ok {
		return converted
	}
	result := t.check(v.check, t.object(), text)
	converted := v1alpha1.Validation{Expression: t.bounded(result.holds).String(), Message: text}
	if result.isDynamic {
		converted.MessageExpression = t.bounded(result.message).String()
	}
	if paths, item, each := sameForEach(t.object(), nil, v.Pattern); v.Deny == nil && len(paths) > 0 {
		// If one list's elements are all skipped, Kyverno may skip the lists after it.
		if o := t.match(item, each); len(paths) == 1 || o.skipped.IsFalse() {
			converted.ForEach, converted.Expression, converted.FieldPath = paths, o.ok.String(), commonPath(item, []any{each}).String()
			return converted
		}
	}
	if v.Pattern != nil {
		converted.FieldPath = commonPath(t.object(), []any{v.Pattern}).String()
	} else if len(v.AnyPattern) > 0 {
		converted.FieldPath = commonPath(t.object(), v.AnyPattern).String()
	}
	return converted
}

func (t *translator) check(c check, subject value, text string) (result translated) {
	if c.isLoop() {
		return t.forEachEntry(c.ForEach, text)
	}
	result.message, result.isDynamic = t.message(text)
	switch {
	case c.Deny != nil:
		result.holds = expr.Not(t.conditions(c.Deny.Conditions))
		for _, condition := range slices.Concat(c.Deny.Conditions.Any, c.Deny.Conditions.All) {
			if condition.Message != "" {
				detail, _ := t.message("; " + condition.Message)
				result.message, result.isDynamic = expr.Sum(result.message, expr.If(t.condition(condition), detail, expr.String(""))), true
			}
		}
	case c.Pattern != nil:
		result.holds = t.match(subject, c.Pattern).ok
	default:
		result.holds = t.anyPattern(subject, c.AnyPattern)
	}
	return result
}

func (c check) isLoop() bool { return c.Deny == nil && c.Pattern == nil && len(c.AnyPattern) == 0 }
