package screen

import (
	"regexp"
	"slices"
	"strconv"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
)

var identifier = regexp.MustCompile(`^[a-zA-Z_]\w*$`)

// access writes the selection of a field, its optional selection, and the test for it.
func access(from, name string) (direct, optional, test string) {
	if identifier.MatchString(name) && !slices.Contains([]string{"in", "null", "true", "false"}, name) {
		return from + "." + name, from + ".?" + name, "has(" + from + "." + name + ")"
	}
	return accessByKey(from, strconv.Quote(name))
}

func accessByKey(from, key string) (direct, optional, test string) {
	return from + "[" + key + "]", from + "[?" + key + "]", from + "[?" + key + "].hasValue()"
}

// container guards what is selected from, and gives its shape. A selection from an optional is optional too, and an
// optional selection from null finds nothing.
func (s scope) container(from value, k kind, optional bool) (_ value, inside shape, isOptional bool) {
	switch {
	case from.shape.has(optionalKind):
		from = s.require(from, optionalKind)
		if inside = from.shape.contents(optionalKind); inside.is(k, nullKind, requestKind) {
			return from, inside, true
		}
		return s.guarded(from, or(not(from.text+".hasValue()"), hasKind(from.text+".value()", k))), inside.narrowed(k), true
	case from.shape.is(requestKind), optional && from.shape.is(k, nullKind):
	case from.shape.is(k, nullKind) && from.shape.has(k) && from.shape.has(nullKind):
		from.shape = from.shape.narrowed(k)
		from = s.guarded(from, notNull(from.text))
	default:
		from = s.require(from, k)
	}
	return from, from.shape, optional
}

func notNull(text string) string { return "(null != " + text + ")" }

func (s scope) member(from value, name string, optional bool) value {
	from, inside, optional := s.container(from, mapKind, optional)
	found, present := inside.field(name)
	if inside.has(requestKind) && len(found) == 0 {
		return s.fail("it reads the field %s of request, which Usher may see differently", name)
	}
	return s.selection(from, found, optional, present, func(from string) (string, string, string) { return access(from, name) })
}

// selection is the value that write finds in from.
func (s scope) selection(from value, found shape, optional, present bool, write func(from string) (direct, optional, test string)) value {
	direct, optionalText, test := write(from.text)
	if !optional {
		v := computed(direct, found, from)
		if present {
			return v
		}
		return s.guarded(v, test)
	}
	v := computed(optionalText, holding(optionalKind, found), from)
	if !from.shape.has(optionalKind) {
		v.direct, v.ifPresent = direct, []string{test}
	} else if from.direct != "" {
		v.direct, _, test = write(from.direct)
		v.ifPresent = append(slices.Clip(from.ifPresent), test)
	}
	return v
}

func (s scope) has(e ast.Expr) value {
	if name, isVariable := s.variableName(e); isVariable {
		return value{text: strconv.FormatBool(s.variables[name] != nil), shape: boolean}
	}
	if e.Kind() != ast.SelectKind {
		return s.fail("it calls has on something other than a field")
	}
	name, from := e.AsSelect().FieldName(), s.selectable(e.AsSelect().Operand())
	found := s.member(from, name, true)
	_, _, test := access(from.text, name)
	if from.shape.has(optionalKind) {
		test = found.text + ".hasValue()"
	}
	v := computed(test, boolean, found)
	v.ifTrue = found.ifPresent
	return v
}

func (s scope) index(operand, index ast.Expr, optional bool) value {
	from := s.translate(operand)
	if name, isText := index.AsLiteral().(types.String); isText {
		return s.member(from, string(name), optional)
	}
	key, k := s.translate(index), mapKind
	if key.shape.has(intKind) && !key.shape.has(stringKind) {
		key, k = s.require(key, intKind), listKind
	} else {
		key = s.require(key, stringKind)
	}
	from, inside, optional := s.container(from, k, optional)
	if inside.isUnordered() {
		return s.fail("it depends on the order of a map's keys")
	}
	from.guards = computed("", nil, from, key).guards
	return s.selection(from, inside.contents(k), optional, false, func(from string) (string, string, string) { return accessByKey(from, key.text) })
}

func (s scope) orValue(optional, fallback value) value {
	optional = s.require(optional, optionalKind)
	v := computed(optional.text+".orValue("+fallback.text+")", optional.shape.contents(optionalKind).or(fallback.shape), optional)
	v.fallback, v.ifPresent = fallback.text, optional.ifPresent
	if len(fallback.guards) > 0 {
		return s.guarded(v, or(optional.text+".hasValue()", and(fallback.guards...)))
	}
	return v
}
