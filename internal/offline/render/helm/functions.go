package helm

import (
	"fmt"
	"maps"
	"math"
	"reflect"
	"regexp"
	"regexp/syntax"
	"strconv"
	"strings"
	"text/template"

	"github.com/Masterminds/sprig/v3"
)

const (
	scryptSteps     = 100_000
	maxPatternBytes = 1 << 20
)

// functions returns Sprig's functions and Go's formatting ones, metered and with repeatable results.
func functions(m *meter) template.FuncMap {
	all := sprig.TxtFuncMap()
	maps.Copy(all, repeatable(all))
	maps.Copy(all, template.FuncMap{
		"print": fmt.Sprint, "printf": fmt.Sprintf, "println": fmt.Sprintln,
		"html": template.HTMLEscaper, "js": template.JSEscaper, "urlquery": template.URLQueryEscaper,
	})
	for name, function := range all {
		switch name {
		case "env", "expandenv", "getHostByName", "fail", "toJson", "mustToJson", "fromJson":
			// Helm removes these, or has its own.
			delete(all, name)
		case "default", "empty", "coalesce", "all", "any", "ternary", "typeOf", "typeIs", "typeIsLike", "kindOf", "kindIs",
			"get", "set", "unset", "hasKey", "dig", "first", "mustFirst", "last", "mustLast":
			// These neither walk their arguments nor make anything.
		default:
			all[name] = m.metered(name, reflect.ValueOf(function))
		}
	}
	return all
}

// metered wraps a function in one of the same type. That panics at a limit, which a template turns into an error.
func (m *meter) metered(name string, function reflect.Value) any {
	return reflect.MakeFunc(function.Type(), func(arguments []reflect.Value) (results []reflect.Value) {
		if err := m.admit(name, arguments); err != nil {
			panic(err)
		}
		if function.Type().IsVariadic() {
			results = function.CallSlice(arguments)
		} else {
			results = function.Call(arguments)
		}
		if err := m.allocate(ownBytes(results[0])); err != nil {
			panic(err)
		}
		return results
	}).Interface()
}

// admit refuses a call that would take too much.
func (m *meter) admit(name string, arguments []reflect.Value) error {
	var input size
	switch name {
	case "list", "tuple", "append", "mustAppend", "push", "mustPush", "prepend", "mustPrepend", "pick", "omit", "keys", "values", "pluck":
		// These only refer to what they are given, which is often the whole context.
	case "dict":
		for i := 0; i < arguments[0].Len(); i += 2 {
			m.measure(arguments[0].Index(i))
		}
	default:
		for _, argument := range arguments {
			one := m.measure(argument)
			input.nodes, input.bytes = input.nodes+one.nodes, input.bytes+one.bytes
		}
	}
	// This comes first, since the growth of a replacement is found by matching.
	if name != "regexQuoteMeta" && (strings.HasPrefix(name, "regex") || strings.HasPrefix(name, "mustRegex")) &&
		m.step(matchingSteps(arguments[0].String(), arguments[1].Len())) != nil {
		return m.err
	}
	if growth(name, arguments, input) > maxValueBytes {
		return m.refuse(errTooLarge)
	}
	switch name {
	case "uniq", "mustUniq", "without", "mustWithout":
		return m.step(input.nodes * input.nodes / (nodesPerStep * nodesPerStep))
	case "deepCopy", "mustDeepCopy", "merge", "mustMerge", "mergeOverwrite", "mustMergeOverwrite":
		_ = m.allocate(input.nodes * nodeBytes) // It stays in m.err.
	case "mustFromJson":
		_ = m.allocate(input.bytes * parsedFactor)
	case "derivePassword":
		return m.step(scryptSteps)
	}
	return m.step(1 + input.bytes>>12)
}

// matchingSteps is the cost of compiling a pattern, and of the slowest match in a text of that length.
func matchingSteps(pattern string, length int) int {
	if len(pattern) > maxPatternBytes {
		return maxSteps
	}
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return len(pattern)
	}
	return instructionsOf(parsed) * (length + 256) >> 10
}

// ownBytes is the size of a value without what it refers to.
func ownBytes(value reflect.Value) int {
	if value.Kind() == reflect.Interface {
		value = value.Elem()
	}
	switch value.Kind() {
	case reflect.String:
		return value.Len()
	case reflect.Slice, reflect.Map:
		return value.Len() * nodeBytes
	}
	return 0
}

// growth estimates the bytes that a function makes, for those whose result can be many times their input.
func growth(name string, a []reflect.Value, input size) float64 {
	number := func(i int) float64 { return float64(a[i].Int()) }
	length := func(i int) float64 { return float64(a[i].Len()) }
	switch name {
	case "repeat":
		return number(0) * length(1)
	case "randAlphaNum", "randAlpha", "randAscii", "randNumeric", "randBytes":
		return number(0)
	case "until":
		return math.Abs(number(0)) * nodeBytes
	case "untilStep":
		return sequenceBytes(number(0), number(1), number(2))
	case "seq":
		return seqBytes(a[0].Interface().([]int))
	case "indent", "nindent":
		return number(0) * float64(strings.Count(a[1].String(), "\n")+1)
	case "replace":
		return float64(strings.Count(a[2].String(), a[0].String())) * length(1)
	case "regexReplaceAll", "mustRegexReplaceAll", "regexReplaceAllLiteral", "mustRegexReplaceAllLiteral":
		return replacedBytes(a[0].String(), a[1].String(), a[2].String())
	case "wrapWith":
		return length(2) / max(number(0), 1) * length(1)
	case "join":
		return length(0) * float64(input.nodes)
	case "split", "splitList":
		return float64(strings.Count(a[1].String(), a[0].String())) * 4 * nodeBytes
	case "splitn":
		return float64(strings.Count(a[2].String(), a[0].String())) * 4 * nodeBytes
	case "regexSplit", "mustRegexSplit", "regexFindAll", "mustRegexFindAll":
		return length(1) * nodeBytes
	case "printf":
		return formattedBytes(a[0].String(), input)
	}
	return 0
}

func sequenceBytes(start, stop, step float64) float64 {
	// Near the ends of its range a counter would wrap around, and never reach stop.
	if math.Abs(stop)+math.Abs(step) >= math.MaxInt {
		return math.Inf(1)
	}
	return math.Abs(stop-start) / max(math.Abs(step), 1) * nodeBytes
}

func seqBytes(numbers []int) float64 {
	switch len(numbers) {
	case 1:
		return sequenceBytes(1, float64(numbers[0]), 1)
	case 2:
		return sequenceBytes(float64(numbers[0]), float64(numbers[1]), 1)
	case 3:
		return sequenceBytes(float64(numbers[0]), float64(numbers[2]), float64(numbers[1]))
	}
	return 0
}

func replacedBytes(pattern, text, replacement string) float64 {
	groups := float64(strings.Count(replacement, "$")) * float64(len(text))
	if worst := groups + float64(len(text)+1)*float64(len(replacement)); worst <= maxValueBytes {
		return worst
	}
	matches := 0
	if compiled, err := regexp.Compile(pattern); err == nil {
		compiled.ReplaceAllStringFunc(text, func(string) string { matches++; return "" })
	}
	return groups + float64(matches)*float64(len(replacement))
}

// formattedBytes allows for each verb's width, which pads every element of its operand, and for verbs
// that name their operand, and so can repeat it.
func formattedBytes(format string, input size) (total float64) {
	const widest = 1e6 // Package fmt refuses more.
	for _, verb := range strings.Split(format, "%")[1:] {
		flags := verb[:len(verb)-len(strings.TrimLeft(verb, "+-# 0123456789.*[]"))]
		if strings.Contains(flags, "[") {
			total += float64(input.bytes)
		}
		total += float64(strings.Count(flags, "*")) * widest * float64(input.nodes)
		for digits := range strings.FieldsFuncSeq(flags, func(r rune) bool { return r < '0' || r > '9' }) {
			width, _ := strconv.ParseFloat(digits, 64) // Too many digits give infinity.
			total += width * float64(input.nodes)
		}
	}
	return total
}
