package expr

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// String is a string literal.
func String(text string) Expr {
	quoted := strconv.Quote(text)
	if strings.Contains(text, "'") {
		return Name(quoted)
	}
	return Name("'" + strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`) + "'")
}

// List is a list literal.
func List(elements ...Expr) Expr {
	texts := make([]string, len(elements))
	for i, element := range elements {
		texts[i] = element.Line()
	}
	return Name("[" + strings.Join(texts, ", ") + "]")
}

// Strings is a list of string literals.
func Strings[T ~string](values []T) Expr {
	elements := make([]Expr, len(values))
	for i, value := range values {
		elements[i] = String(string(value))
	}
	return List(elements...)
}

// OneOf is true if subject is one of values.
func OneOf[T ~string](subject Expr, values ...T) Expr {
	switch len(values) {
	case 0:
		return False
	case 1:
		return Binary(subject, "==", String(string(values[0])))
	}
	return Binary(subject, "in", Strings(values))
}

// Sum joins strings or lists.
func Sum(first Expr, rest ...Expr) Expr {
	for _, e := range rest {
		first = Binary(first, "+", e)
	}
	return first
}

// JSON is the literal of a decoded JSON value.
func JSON(value any) Expr {
	text, _ := literal(value, "")
	return Name(text)
}

// literal also returns the type. The elements of a literal must be of one type, or else all dyn.
func literal(value any, indent string) (text, celType string) {
	switch value := value.(type) {
	case nil:
		return "null", "null"
	case string:
		return String(value).text, "string"
	case float64:
		if text = strconv.FormatFloat(value, 'g', -1, 64); !strings.ContainsAny(text, ".e") {
			text += ".0"
		}
		return text, "double"
	case []any:
		return aggregate("[", "]", make([]string, len(value)), value, indent)
	case map[string]any:
		var keys []string
		var values []any
		for _, key := range slices.Sorted(maps.Keys(value)) {
			keys, values = append(keys, String(key).text+": "), append(values, value[key])
		}
		return aggregate("{", "}", keys, values, indent)
	}
	return fmt.Sprint(value), fmt.Sprintf("%T", value)
}

func aggregate(open, closing string, prefixes []string, values []any, indent string) (text, celType string) {
	texts, types := make([]string, len(values)), make([]string, len(values))
	for i, value := range values {
		texts[i], types[i] = literal(value, indent+"  ")
	}
	if types = slices.Compact(types); len(types) > 1 {
		types = []string{"dyn"}
		for i := range texts {
			texts[i] = "dyn(" + texts[i] + ")"
		}
	}
	for i := range texts {
		texts[i] = prefixes[i] + texts[i]
	}
	if text = strings.Join(texts, ", "); len(indent)+len(text) > width || open == "{" && indent == "" && len(texts) > 1 {
		text = "\n" + indent + "  " + strings.Join(texts, ",\n"+indent+"  ") + "\n" + indent
	}
	return open + text + closing, open + strings.Join(types, "") + closing
}

// HasWildcard reports whether a pattern has * or ?.
func HasWildcard(pattern string) bool { return strings.ContainsAny(pattern, "*?") }

// GlobRegexp is the regular expression for a pattern in which * is any text and ? any character.
func GlobRegexp(pattern string) string {
	return "(?s)^" + strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(pattern)) + "$"
}

// Matches is true if a string matches any of the patterns, in which * is any text and ? any character.
func Matches(subject Expr, patterns ...string) Expr {
	exact := slices.DeleteFunc(slices.Clone(patterns), HasWildcard)
	tests := []Expr{OneOf(subject, exact...)}
	for _, pattern := range patterns {
		switch core := strings.Trim(pattern, "*"); {
		case !HasWildcard(pattern):
		case core == "":
			return True
		case core == "?" && pattern != core:
			tests = append(tests, Binary(subject, "!=", String("")))
		case HasWildcard(core):
			tests = append(tests, subject.Method("matches", String(GlobRegexp(pattern))))
		case strings.HasPrefix(pattern, core):
			tests = append(tests, subject.Method("startsWith", String(core)))
		case strings.HasSuffix(pattern, core):
			tests = append(tests, subject.Method("endsWith", String(core)))
		default:
			tests = append(tests, subject.Method("contains", String(core)))
		}
	}
	return Or(tests...)
}
