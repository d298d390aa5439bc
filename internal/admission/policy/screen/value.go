package screen

import (
	"cmp"
	"slices"
	"strings"
)

// value is a translated expression.
type value struct {
	// text gives what the expression does, and needs no brackets around it.
	text  string
	shape shape
	// guards are tests. If all are true, text does not fail. None fails if those before it are true.
	guards []string

	// opposite, where set, is a quicker form of the negation of text.
	opposite string
	// yes and no, where set, are quicker forms of whenTrue and whenFalse.
	yes, no conjunction
	// ifTrue and ifFalse are guards that need no test once a bool is known.
	ifTrue, ifFalse []string

	// For a chain of optional selections, direct is the same without question marks, and ifPresent are the guards
	// of that. After orValue, fallback is the text of its argument.
	direct, fallback string
	ifPresent        []string

	// filtered is set for the result of filter, and counted for the size of that.
	filtered, counted *filtered
	// written marks a list or a map that is written out.
	written bool
	// small marks an int that is too small for a sum or a product with another such to overflow.
	small bool
}

// whenTrue cannot fail, and holds only if v is true. If v has no guards, it holds whenever v is.
func (v value) whenTrue() conjunction {
	if v.yes != nil {
		return v.yes
	}
	return allOf(v.guardsAnd(v.text)...)
}

// whenFalse is whenTrue for the negation of v.
func (v value) whenFalse() conjunction {
	if v.no != nil {
		return v.no
	}
	return allOf(v.guardsAnd(v.negatedText())...)
}

// isTrue and isFalse are whenTrue and whenFalse in CEL.
func (v value) isTrue() string  { return v.whenTrue().text() }
func (v value) isFalse() string { return v.whenFalse().text() }

func (v value) negatedText() string { return cmp.Or(v.opposite, not(v.text)) }

func (v value) guardsAnd(tests ...string) []string { return slices.Concat(v.guards, tests) }

func (v value) negated() value {
	return value{
		text: v.negatedText(), opposite: v.text, shape: boolean, guards: v.guards, yes: v.whenFalse(), no: v.whenTrue(), ifTrue: v.ifFalse, ifFalse: v.ifTrue,
	}
}

// computed is the result of a step that cannot fail once its operands have their values.
func computed(text string, s shape, operands ...value) value {
	v := value{text: text, shape: s}
	for _, operand := range operands {
		v.guards = distinct(v.guardsAnd(operand.guards...))
	}
	return v
}

// not negates a test. It is in brackets, since a selection would bind more tightly.
func not(test string) string { return "(!" + test + ")" }

func and(tests ...string) string { return chain(" && ", "true", tests) }
func or(tests ...string) string  { return chain(" || ", "false", tests) }

// chain leaves out the tests that are neutral or repeated.
func chain(operator, neutral string, tests []string) string {
	switch tests = slices.DeleteFunc(distinct(tests), func(test string) bool { return test == neutral }); len(tests) {
	case 0:
		return neutral
	case 1:
		return tests[0]
	}
	return "(" + strings.Join(tests, operator) + ")"
}

func distinct(tests []string) (kept []string) {
	seen := make(map[string]bool, len(tests))
	for _, test := range tests {
		if !seen[test] {
			kept, seen[test] = append(kept, test), true
		}
	}
	return kept
}

// hasKind is CEL for a value that has one of the kinds.
func hasKind(text string, kinds ...kind) string {
	tests := make([]string, len(kinds))
	for i, k := range kinds {
		tests[i] = "(type(" + text + ") == " + string(k) + ")"
	}
	return or(tests...)
}

func loop(over, macro, variable, body string) string {
	return over + "." + macro + "(" + variable + ", " + body + ")"
}
