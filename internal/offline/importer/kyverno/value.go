package kyverno

import (
	"fmt"
	"slices"
	"strings"

	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/offline/importer/expr"
)

// sort is what a value is known to be. Kyverno compares values of any sort, and CEL is shorter where the sort is known.
type sort int

const (
	anySort sort = iota
	textSort
	numberSort
	boolSort
	// quantitySort is a quantity, or a field that is a number or a string.
	quantitySort
	listSort
	mapSort
	imageSort
)

// valueType is what is known of a value before there is an object.
type valueType struct {
	sort sort
	// shapes has the value's schema in each matched kind that has it.
	shapes []kinds.Shape
	// element, if set, overrides the shapes for a list's elements or a map's values.
	element *valueType
	// isPlain is set for text that cannot have * or ? in it, such as a name, and for what holds only such text.
	isPlain bool
}

func typeOfShapes(shapes []kinds.Shape) valueType {
	sorts := make([]sort, len(shapes))
	for i, shape := range shapes {
		switch form := shape.Form(); {
		case form == kinds.List:
			sorts[i] = listSort
		case form == kinds.Map, form == kinds.Struct:
			sorts[i] = mapSort
		case strings.HasSuffix(shape.ID(), ".Quantity"), strings.HasSuffix(shape.ID(), ".IntOrString"):
			sorts[i] = quantitySort
		case form == kinds.Scalar:
			sorts[i] = map[string]sort{"string": textSort, "numeric": numberSort, "boolean": boolSort}[shape.ScalarType()]
		}
	}
	if sorts = slices.Compact(sorts); len(sorts) == 1 {
		return valueType{sort: sorts[0], shapes: shapes}
	}
	return valueType{shapes: shapes}
}

func (t valueType) child(name string) valueType {
	if t.element != nil {
		return *t.element
	}
	var shapes []kinds.Shape
	for _, shape := range t.shapes {
		if _, has := shape.Field(name); has || shape.Form() != kinds.Struct {
			shapes = append(shapes, shape.Child(name))
		}
	}
	child := typeOfShapes(shapes)
	child.isPlain = t.isPlain || child.sort == quantitySort || slices.Contains([]string{"labels", "namespace", "kind", "apiVersion"}, name) ||
		name == "name" && len(t.shapes) > 0 && strings.HasSuffix(t.shapes[0].ID(), ".ObjectMeta")
	return child
}

func listOf(element valueType) valueType { return valueType{sort: listSort, element: &element} }

// value is a value of Kyverno's, as CEL reads it.
type value struct {
	expr.Field
	valueType
	// name is that of the field which holds it.
	name string
	// literal is the value itself, if isLiteral.
	literal   any
	isLiteral bool
	// projected, if set, is the list from which this one was made. If that is absent, this one is null, and reads as empty.
	projected *expr.Field
	// nullUnless are true unless the value lies in the old object of a create, or past the end of a list. It is then null, and no error.
	nullUnless []expr.Expr
	// needs are true unless Kyverno fails to compute the value, as it does for a function of an absent field.
	needs []expr.Expr
	// members, if set, are the only fields that can be read of a value that does not exist in CEL.
	members map[string]value
	// parts, if set, are the elements of a list that an expression spells out.
	parts []value
}

func computed(e expr.Expr, s sort) value {
	return value{Field: expr.At(e), valueType: valueType{sort: s}}
}

func plainText(e expr.Expr) value {
	return value{Field: expr.At(e), valueType: valueType{sort: textSort, isPlain: true}}
}

func literalValue(literal any) value {
	v := value{Field: expr.At(expr.JSON(literal)), literal: literal, isLiteral: true}
	switch literal := literal.(type) {
	case string:
		v.sort, v.isPlain = textSort, !expr.HasWildcard(literal)
	case int64, float64:
		v.sort = numberSort
	case bool:
		v.sort = boolSort
	case []any:
		v.sort = listSort
	case map[string]any:
		v.sort = mapSort
	}
	return v
}

func (v value) field(name string) value {
	if member, ok := v.members[name]; ok {
		return member
	}
	return value{Field: v.Child(name), valueType: v.child(name), name: name, nullUnless: v.nullUnless}
}

// text is a scalar as a string.
func (v value) text() expr.Expr {
	switch {
	case v.sort == textSort:
		return v.Value()
	case v.isLiteral:
		return expr.String(fmt.Sprint(v.literal))
	}
	return expr.Call("string", v.Value())
}

// isSet is false for a value that is null, such as a list that was projected from an absent one.
func (v value) isSet() expr.Expr {
	if v.projected != nil {
		return v.projected.Has()
	}
	return expr.And(v.nullUnless...)
}

// isTruthy follows JMESPath, in which 0 is true and what is empty is false.
func (v value) isTruthy() expr.Expr {
	switch {
	case v.isLiteral:
		return expr.Bool(v.literal != nil && !slices.Contains([]string{"''", "false", "[]", "{}"}, v.Value().Line()))
	case v.sort == boolSort:
		return expr.And(v.Has(), v.Value())
	case v.sort == textSort:
		return expr.Binary(v.OrValue(expr.String("")), "!=", expr.String(""))
	case v.sort == listSort:
		return expr.Binary(expr.Call("size", v.OrValue(expr.List())), ">", expr.Name("0"))
	case v.sort == numberSort, v.sort == quantitySort:
		return v.Has()
	}
	return expr.And(v.Has(), expr.Not(expr.Binary(expr.Call("dyn", v.Value()), "in", expr.JSON([]any{nil, "", false, []any{}, map[string]any{}}))))
}

// singular names an element of a list after the list's field.
func singular(name string) string {
	if strings.HasSuffix(name, "Containers") {
		return "container"
	}
	for _, ending := range [][2]string{{"ies", "y"}, {"sses", "ss"}, {"ss", "ssItem"}, {"s", ""}} {
		if stem, ok := strings.CutSuffix(name, ending[0]); ok && expr.IsIdentifier(stem+ending[1]) {
			name = stem + ending[1]
			if slices.Contains(reservedNames, name) {
				break
			}
			return name
		}
	}
	return "entry"
}

// reservedNames are the words of CEL, and the variables of a Policy, that a list's name could give.
var reservedNames = []string{
	"a", "as", "break", "const", "continue", "else", "for", "function", "if", "import", "let", "loop", "package", "namespace", "return", "var", "void", "while",
	"object", "oldObject", "request", "variable", "item", "demand", "authorizer", "type", "list", "map", "string", "int", "uint", "bool", "double", "optional",
	"subject", "ip", "cidr", "format", "resource", "version",
}
