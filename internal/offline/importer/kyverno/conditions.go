package kyverno

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/json"

	"github.com/usher-k8s/usher/internal/offline/importer/expr"
)

var orderings = map[string]string{"greaterthan": ">", "greaterthanorequals": ">=", "lessthan": "<", "lessthanorequals": "<="}

// conditions translates preconditions, or the conditions of a denial or an exception.
func (t *translator) conditions(c conditions) expr.Expr {
	each := func(list []condition) (all []expr.Expr) {
		for _, condition := range list {
			all = append(all, t.condition(condition))
		}
		return all
	}
	all := each(c.All)
	if c.Any != nil {
		all = append(all, expr.Or(each(c.Any)...))
	}
	return t.bounded(expr.And(all...))
}

// condition fails with an error where Kyverno does, on a variable that names an absent field. In an exception it is false then.
func (t *translator) condition(c condition) expr.Expr {
	key, operand := t.substitute(c.Key), t.substitute(c.Value)
	operator := strings.ToLower(c.Operator)
	t.checkOldOperator(operator, key, operand)
	var result expr.Expr
	switch operator {
	case "equal", "equals":
		result = equals(key, operand, !t.exempts)
	case "notequal", "notequals":
		result = expr.Not(equals(key, operand, t.exempts))
	case "anyin":
		result = t.forSome(key, func(element value) expr.Expr { return t.isIn(element, operand, !t.exempts) })
	case "allin", "in":
		result = expr.Not(t.forSome(key, func(element value) expr.Expr { return expr.Not(t.isIn(element, operand, !t.exempts)) }))
	case "anynotin", "notin":
		result = t.forSome(key, func(element value) expr.Expr { return expr.Not(t.isIn(element, operand, t.exempts)) })
	case "allnotin":
		result = expr.Not(t.forSome(key, func(element value) expr.Expr { return t.isIn(element, operand, t.exempts) }))
	default:
		if orderings[operator] == "" {
			return t.fail("its operator %q is not converted; use Equals, NotEquals, AnyIn, AllIn, AnyNotIn, AllNotIn, or one that compares numbers", c.Operator)
		}
		result = t.order(key, orderings[operator], operand)
	}
	if strings.HasPrefix(operator, "notequal") {
		result = expr.Or(expr.Not(operand.isSet()), result)
	} else {
		result = expr.And(operand.isSet(), result)
	}
	// No operator holds for a key that is null. An empty list gives the same wherever one element is enough.
	if !strings.HasPrefix(operator, "any") || key.projected == nil {
		result = expr.And(key.isSet(), result)
	}
	if t.exempts {
		return expr.And(expr.And(key.needs...), expr.And(operand.needs...), result)
	}
	return result
}

// checkOldOperator refuses In and NotIn where they differ from AllIn and AnyNotIn, which have replaced them.
func (t *translator) checkOldOperator(operator string, key, operand value) {
	switch text, isText := operand.literal.(string); {
	case operator != "in" && operator != "notin":
	case key.sort == listSort && expr.HasWildcard(fmt.Sprint(key.literal, operand.literal)):
		t.fail("its operator In or NotIn takes no wildcards where the key is a list; use AllIn or AnyNotIn, which do")
	case operator == "notin" && isText && !strings.HasPrefix(text, "["):
		t.fail("its operator NotIn never holds for the value %q, which is no list; use AnyNotIn", text)
	}
}

// forSome tests a scalar, or the elements of a list until one passes.
func (t *translator) forSome(v value, test func(value) expr.Expr) expr.Expr {
	switch {
	case v.isLiteral && v.sort == listSort:
		var tests []expr.Expr
		for _, element := range elementsOf(v) {
			tests = append(tests, test(element))
		}
		return expr.Or(tests...)
	case v.sort == listSort, v.sort == anySort:
		return t.exists(asList(v), test)
	}
	return test(v)
}

func elementsOf(list value) (elements []value) {
	if list.parts != nil {
		return list.parts
	}
	literals, _ := list.literal.([]any)
	for _, literal := range literals {
		elements = append(elements, literalValue(literal))
	}
	return elements
}

// matchesAny is true if a scalar matches one of the patterns.
func matchesAny(v value, patterns ...string) expr.Expr {
	if !v.isLiteral {
		return expr.Matches(v.text(), patterns...)
	}
	return expr.Bool(slices.ContainsFunc(patterns, func(pattern string) bool { return globMatches(pattern, fmt.Sprint(v.literal)) }))
}

func globMatches(pattern, text string) bool {
	return regexp.MustCompile(expr.GlobRegexp(pattern)).MatchString(text)
}

// equals translates Equals. Kyverno takes a * or ? in a value of the object for a wildcard too. That is
// kept only if isGenerous, which is where it works against whoever wrote the object.
func equals(key, operand value, isGenerous bool) expr.Expr {
	if text, isText := operand.literal.(string); isText {
		return equalsText(key, text)
	}
	isKnown := func(v value) bool { return v.sort != anySort && v.sort != quantitySort }
	switch {
	case key.isLiteral && operand.isLiteral:
		return expr.Bool(key.Value().Line() == operand.Value().Line())
	case key.sort == boolSort && operand.sort == boolSort && operand.isLiteral:
		return matchText(key, fmt.Sprint(operand.literal))
	case key.sort == textSort && operand.sort == textSort && isGenerous:
		return matchesValue(key.Value(), operand)
	case key.sort == numberSort && operand.sort == textSort:
		return expr.Binary(key.text(), "==", operand.Value())
	case key.sort == quantitySort && operand.sort == quantitySort:
		areQuantities := expr.And(expr.Call("isQuantity", key.text()), expr.Call("isQuantity", operand.text()))
		return expr.If(areQuantities, compareQuantities(key.text(), "==", operand.text()), expr.Binary(key.text(), "==", operand.text()))
	case key.sort != operand.sort && isKnown(key) && isKnown(operand):
		return expr.False
	}
	return expr.Binary(key.Value(), "==", operand.Value())
}

func equalsText(key value, text string) expr.Expr {
	switch equality := (term{"==", text}); {
	case key.sort == boolSort, key.sort == listSort, key.sort == mapSort:
		return expr.False
	case key.isLiteral:
		return matchesAny(key, text)
	case !equality.isWord():
		return equality.test(key)
	case key.sort == numberSort:
		return expr.False
	case expr.HasWildcard(text):
		return expr.And(isString(key), matchesAny(key, text))
	}
	return expr.OneOf(key.Value(), text)
}

// isIn is true if a scalar is among the values of a condition. See equals for isGenerous.
func (t *translator) isIn(element, set value, isGenerous bool) expr.Expr {
	if text, isText := set.literal.(string); isText {
		var list []any
		switch {
		case termRange.MatchString(text) && !element.isLiteral:
			return matchText(element, text)
		case json.Unmarshal([]byte(text), &list) != nil:
			list = []any{text}
		}
		set = literalValue(list)
	}
	switch {
	case set.isLiteral && set.sort != listSort:
		return t.isIn(element, literalValue([]any{set.literal}), isGenerous)
	case set.isLiteral || set.parts != nil:
		var patterns []string
		var tests []expr.Expr
		for _, member := range elementsOf(set) {
			if member.isLiteral {
				patterns = append(patterns, fmt.Sprint(member.literal))
			} else {
				tests = append(tests, isMember(element, member, isGenerous))
			}
		}
		return expr.Or(append(tests, matchesAny(element, patterns...), t.coversAny(element, patterns, isGenerous))...)
	case set.sort == textSort && !set.isPlain:
		return t.fail("the value of one of its conditions is a string that may hold a list or a range; write the rule in CEL")
	case set.sort == listSort && set.child("").sort == textSort && element.isPlain && (set.child("").isPlain || !isGenerous):
		return expr.Binary(element.text(), "in", set.Value())
	}
	return t.forSome(set, func(member value) expr.Expr { return isMember(element, member, isGenerous) })
}

func isMember(element, member value, isGenerous bool) expr.Expr {
	tests := []expr.Expr{expr.Binary(member.text(), "==", element.text())}
	if element.isLiteral || isGenerous && !element.isPlain {
		tests = []expr.Expr{matchesValue(member.text(), element)}
	}
	if isGenerous && !member.isPlain {
		tests = append(tests, matchesValue(element.text(), member))
	}
	return expr.Or(tests...)
}

// coversAny is true if a value such as the verb "*", read as a wildcard, matches one of texts.
func (t *translator) coversAny(v value, texts []string, isGenerous bool) expr.Expr {
	if literal, ok := v.literal.(string); ok {
		return expr.Bool(slices.ContainsFunc(texts, func(text string) bool { return globMatches(literal, text) }))
	}
	if !isGenerous || v.isPlain || v.sort != textSort && v.sort != anySort || len(texts) == 0 {
		return expr.False
	}
	return expr.And(v.text().Method("matches", expr.String("[*?]")), expr.Strings(texts).Exists("listed", matchesValue(expr.Name("listed"), v)))
}

func (t *translator) order(key value, operator string, operand value) expr.Expr {
	switch text := fmt.Sprint(operand.literal); {
	case key.sort == numberSort && operand.sort == numberSort:
		return expr.Binary(key.Value(), operator, operand.Value())
	case operand.isLiteral && (term{"==", text}).isWord():
		return t.fail("it compares with %q, which is no number, quantity or duration; write the rule in CEL", text)
	case operand.isLiteral && key.sort != numberSort && key.sort != quantitySort && isSeconds(text):
		// A plain number is compared with a duration as seconds.
		return expr.Or(term{operator, text + "s"}.test(key), term{operator, text}.test(value{Field: key.Field, valueType: valueType{sort: quantitySort}}))
	case operand.isLiteral:
		return term{operator, text}.test(key)
	}
	// Anything but two quantities fails with an error.
	return compareQuantities(key.text(), operator, operand.text())
}

func isSeconds(text string) bool {
	_, d := amounts(text + "s")
	return d != nil && strings.Trim(text, "0123456789.") == ""
}
