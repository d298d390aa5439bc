package kyverno

import (
	"cmp"
	"slices"
	"strconv"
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
	if c.Deny == nil && c.Pattern == nil && len(c.AnyPattern) == 0 {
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

// forEachEntry has the message of the first entry that does not hold.
func (t *translator) forEachEntry(entries []forEach, text string) translated {
	result := translated{holds: expr.True, message: expr.String(text)}
	if len(entries) == 0 || !t.enter() {
		result.holds = t.fail("it has nothing to validate; give it a pattern, anyPattern, deny, foreach, podSecurity or cel")
		return result
	}
	defer t.leave()
	for i, entry := range slices.Backward(entries) {
		one := t.forEach(entry, text)
		if i < len(entries)-1 && one.message.Line() != result.message.Line() {
			one.message = expr.If(one.holds, result.message, one.message)
		}
		result = translated{t.bounded(expr.And(one.holds, result.holds)), t.bounded(one.message), one.isDynamic || result.isDynamic}
	}
	return result
}

func (t *translator) forEach(entry forEach, text string) translated {
	query := strings.TrimSpace(entry.List)
	if strings.HasPrefix(query, "{{") {
		query = strings.TrimSuffix(strings.TrimPrefix(query, "{{"), "}}")
	}
	list := t.query(query)
	if list.sort != listSort {
		list.Field = expr.At(expr.If(list.Has(), asList(list).Value(), expr.List()))
		list.valueType = listOf(list.valueType)
	}
	var each translated
	variable := t.eachOf(list, func(element value) {
		defer t.withContext(nil)()
		t.names["element"], t.names["element"+strconv.Itoa(t.loops)] = element, element
		t.loops++
		defer func() { t.loops-- }()
		t.withContext(entry.Context)
		subject := element
		if entry.ElementScope != nil && !*entry.ElementScope || element.sort != mapSort && element.sort != anySort {
			subject = t.object()
		}
		applies := t.conditions(entry.Preconditions)
		each = t.check(entry.check, subject, text)
		each.holds = expr.Or(expr.Not(applies), each.holds)
	})
	elements := list.OrValue(expr.List())
	if expr.Mentions(each.message.Line(), variable) {
		each.message = expr.Name(elements.Macro("filter", variable, expr.Not(each.holds)).Macro("map", variable, each.message).String() + "[0]")
	}
	each.holds = elements.All(variable, each.holds)
	return each
}
