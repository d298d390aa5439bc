package kyverno

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/usher-k8s/usher/internal/kube/quantity"
	"github.com/usher-k8s/usher/internal/offline/importer/expr"
)

// term is one comparison in a pattern's value, such as ">= 2Gi" or "!*:latest".
type term struct{ operator, operand string }

var (
	termOperator = regexp.MustCompile(`^(>=|<=|[<>!])?\s*((?s).*)$`)
	termRange    = regexp.MustCompile(`^([-+]?\d+(?:\.\d+)?[A-Za-z]*)(!?)-([-+]?\d+(?:\.\d+)?[A-Za-z]*)$`)
)

// alternatives parses a pattern's value, whose terms are joined by | and &.
// test gives the CEL for a term.
func alternatives(pattern string, test func(term) expr.Expr) expr.Expr {
	var options []expr.Expr
	for alternative := range strings.SplitSeq(pattern, "|") {
		var all []expr.Expr
		for text := range strings.SplitSeq(alternative, "&") {
			text = strings.Trim(text, " ")
			bounds, parts := termRange.FindStringSubmatch(text), termOperator.FindStringSubmatch(text)
			switch {
			case bounds != nil && bounds[2] == "":
				all = append(all, test(term{">=", bounds[1]}), test(term{"<=", bounds[3]}))
			case bounds != nil:
				all = append(all, expr.Or(test(term{"<", bounds[1]}), test(term{">", bounds[3]})))
			case len(text) < 2 || parts[1] == "":
				all = append(all, test(term{"==", text}))
			default:
				all = append(all, test(term{strings.Replace(parts[1], "!", "!=", 1), strings.TrimSpace(parts[2])}))
			}
		}
		options = append(options, expr.And(all...))
	}
	return expr.Or(options...)
}

// amounts says what an operand can be read as. "500m" is both a quantity and a duration.
func amounts(operand string) (q *resource.Quantity, d *time.Duration) {
	if quantity.OutOfRange(operand) {
		return nil, nil
	}
	if parsed, err := resource.ParseQuantity(operand); err == nil { //nolint:forbidigo // Its range is checked above.
		q = &parsed
	}
	if parsed, err := time.ParseDuration(operand); err == nil {
		d = &parsed
	}
	return q, d
}

func holds(comparison int, operator string) bool {
	return slices.Contains(map[int][]string{-1: {"<", "<=", "!="}, 0: {"==", "<=", ">="}, 1: {">", ">=", "!="}}[comparison], operator)
}

// holdsForAbsent reports whether the term holds for an absent field, which Kyverno compares as 0.
func (t term) holdsForAbsent() expr.Expr {
	switch q, d := amounts(t.operand); {
	case d != nil:
		return expr.Bool(holds(cmp.Compare(0, *d), t.operator))
	case q != nil:
		return expr.Bool(holds(-q.Sign(), t.operator))
	}
	return expr.False
}

const durationSyntax = `^[-+]?([0-9.]+(ns|us|ms|s|m|h))+$`

// test compares a value as a duration if both sides are one, else as a quantity, and else as text.
func (t term) test(v value) expr.Expr {
	if t.operator == "!=" {
		return expr.Not(term{"==", t.operand}.test(v))
	}
	q, d := amounts(t.operand)
	switch {
	case v.sort == boolSort:
		is := func(b bool) expr.Expr {
			return expr.Bool(t.operator == "==" && regexp.MustCompile(expr.GlobRegexp(t.operand)).MatchString(strconv.FormatBool(b)))
		}
		if is(true).IsTrue() == is(false).IsTrue() {
			return is(true)
		}
		return expr.Or(expr.And(is(true), v.Value()), expr.And(is(false), expr.Not(v.Value())))
	case q == nil && d == nil && t.operator == "==":
		return expr.Matches(v.text(), t.operand)
	case v.sort == numberSort && q != nil:
		if whole, ok := q.AsInt64(); ok {
			return expr.Binary(v.Value(), t.operator, expr.JSON(whole))
		}
		return expr.Binary(expr.Call("double", v.Value()), t.operator, expr.JSON(q.AsApproximateFloat64()))
	}
	result, text := expr.False, v.text()
	if q != nil {
		result = expr.And(expr.Call("isQuantity", text), compareQuantities(text, t.operator, expr.String(t.operand)))
	}
	if d == nil || v.sort == quantitySort {
		return result
	}
	isDuration := text.Method("matches", expr.String(durationSyntax))
	comparison := expr.Binary(expr.Call("duration", text), t.operator, expr.Call("duration", expr.String(t.operand)))
	if q == nil {
		return expr.And(expr.Or(isDuration, expr.OneOf(text, "0")), comparison)
	}
	return expr.If(isDuration, comparison, result)
}

// compareQuantities compares two strings as quantities.
func compareQuantities(left expr.Expr, operator string, right expr.Expr) expr.Expr {
	return expr.Binary(expr.Call("quantity", left).Method("compareTo", expr.Call("quantity", right)), operator, expr.Name("0"))
}

// isWord reports whether a term only compares text, so that several can be tested at once.
func (t term) isWord() bool {
	q, d := amounts(t.operand)
	return t.operator == "==" && q == nil && d == nil
}

// matchText is the CEL for a pattern's string, on a scalar that exists.
func matchText(v value, pattern string) expr.Expr {
	var words []string
	onlyWords := !strings.Contains(pattern, "&") && v.sort != boolSort
	result := alternatives(pattern, func(t term) expr.Expr {
		words, onlyWords = append(words, t.operand), onlyWords && t.isWord()
		return t.test(v)
	})
	switch {
	case onlyWords && v.sort != textSort && v.sort != anySort && slices.Contains(words, "?*"):
		return expr.True
	case onlyWords:
		return expr.Matches(v.text(), words...)
	case (v.sort == textSort || v.sort == anySort) && (termRange.MatchString(pattern) || strings.Contains(pattern, "&") && !strings.ContainsAny(pattern, "!<>")):
		// Kyverno first compares the whole text, which matters where the operators may not be meant as such.
		return expr.Or(expr.OneOf(v.text(), pattern), result)
	}
	return result
}

// matchScalar is the CEL for a pattern that is neither a map nor a list, on a scalar that exists.
func (t *translator) matchScalar(v value, pattern any) expr.Expr {
	if v.sort == mapSort || v.sort == listSort {
		return expr.False
	}
	switch pattern := pattern.(type) {
	case string:
		if strings.Contains(pattern, "{{") || reference.MatchString(pattern) {
			return t.matchVariable(v, pattern)
		}
		return matchText(v, pattern)
	case bool:
		if v.sort == boolSort {
			return matchText(v, strconv.FormatBool(pattern))
		}
		return expr.Binary(v.Value(), "==", expr.Bool(pattern))
	case nil:
		return expr.Binary(v.Value(), "in", expr.JSON([]any{nil, "", int64(0), false}))
	}
	if v.sort == numberSort {
		return expr.Binary(v.Value(), "==", expr.JSON(pattern))
	}
	return expr.Binary(v.text(), "==", literalValue(pattern).text())
}

// matchVariable takes the value of a variable as text to match, and never as operators.
func (t *translator) matchVariable(v value, pattern string) expr.Expr {
	pattern, isNegated := strings.CutPrefix(pattern, "!")
	if around := variable.ReplaceAllString(pattern, ""); strings.ContainsAny(around, "|&<>!") {
		return t.fail("the pattern %q has both variables and operators; write the rule in CEL", pattern)
	}
	wanted := t.substitute(pattern)
	if literal, ok := wanted.literal.(string); ok && !isNegated {
		return matchText(v, literal)
	}
	if isNegated {
		return expr.Not(matchesValue(v.text(), wanted))
	}
	return matchesValue(v.text(), wanted)
}

// matchesValue is true if text matches a value, in which * and ? are wildcards.
func matchesValue(text expr.Expr, pattern value) expr.Expr {
	switch literal, ok := pattern.literal.(string); {
	case ok:
		return expr.Matches(text, literal)
	case pattern.isPlain, pattern.sort == numberSort, pattern.sort == boolSort:
		return expr.Binary(text, "==", pattern.text())
	}
	// \Q and \E quote all but the wildcards, and any backslash is kept from ending the quotation.
	quoted := pattern.text().Method("replace", expr.String(`\`), expr.String(`\E\\\Q`)).
		Method("replace", expr.String("*"), expr.String(`\E.*\Q`)).Method("replace", expr.String("?"), expr.String(`\E.\Q`))
	return text.Method("matches", expr.Sum(expr.String(`(?s)^\Q`), quoted, expr.String(`\E$`)))
}

// holdsForAbsent reports whether a scalar pattern accepts a field that is absent.
func holdsForAbsent(pattern any) bool {
	text, isText := pattern.(string)
	return pattern == nil || isText && alternatives(text, term.holdsForAbsent).IsTrue()
}
