package screen

import (
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
)

// both translates &&. An alternative is the same with its operands and its result negated.
func (s scope) both(left, right ast.Expr, alternative bool) value {
	a, operator := s.operand(left, boolKind), " && "
	first := a
	if alternative {
		first, operator = a.negated(), " || "
	}
	b := s.knowing(first.ifTrue).operand(right, boolKind)
	second := b
	if alternative {
		second = b.negated()
	}

	v := value{shape: boolean, guards: a.guards, yes: first.whenTrue().and(second.whenTrue()), ifTrue: slices.Concat(first.ifTrue, second.ifTrue)}
	if more := slices.DeleteFunc(slices.Clone(b.guards), func(guard string) bool { return slices.Contains(a.guards, guard) }); len(more) > 0 {
		v.guards = v.guardsAnd(or(first.negatedText(), and(more...)))
	}
	v.no = allOf(or(first.isFalse(), second.isFalse()))
	if len(first.guards) > 0 && len(first.ifTrue) > 0 {
		// The second relies on the first being true, which it need not be just because it is not shown to be false.
		v.no = allOf(or(first.isFalse(), and(first.isTrue(), second.isFalse())))
	}
	if alternative {
		v = v.negated()
	}
	v.text, v.opposite = "("+a.text+operator+b.text+")", ""
	return v
}

func (s scope) conditional(args []ast.Expr) value {
	if slices.ContainsFunc(args[1:], isTestThroughOptional) {
		// CEL then gives an optional in place of the bool, and the rule fails.
		return s.fail("a branch of ?: calls has on an optional field; write hasValue() there")
	}
	test := s.operand(args[0], boolKind)
	a, b := s.knowing(test.ifTrue).translate(args[1]), s.knowing(test.ifFalse).translate(args[2])
	choose := func(a, b string) string { return "(" + test.text + " ? " + a + " : " + b + ")" }
	v := computed(choose(a.text, b.text), a.shape.or(b.shape), test)
	if len(a.guards)+len(b.guards) > 0 {
		v.guards = v.guardsAnd(choose(and(a.guards...), and(b.guards...)))
	}
	if v.shape.is(boolKind) {
		v.yes, v.no = allOf(test.guardsAnd(choose(a.isTrue(), b.isTrue()))...), allOf(test.guardsAnd(choose(a.isFalse(), b.isFalse()))...)
	}
	return v
}

// isTestThroughOptional reports whether e is has(x.y), with an optional selection on the way to y.
func isTestThroughOptional(e ast.Expr) bool {
	if e.Kind() != ast.CallKind || e.AsCall().FunctionName() != operators.Has {
		return false
	}
	found := false
	ast.PreOrderVisit(e, ast.NewExprVisitor(func(below ast.Expr) {
		name := below.AsCall().FunctionName()
		found = found || name == operators.OptSelect || name == operators.OptIndex
	}))
	return found
}

// equal puts a scalar or a literal first. The API server's own form of a built-in object fails when it is compared with
// something of another kind, and compares whole structures by their meaning where Usher compares their JSON.
func (s scope) equal(a, b value) value {
	isSafeFirst := func(v value) bool { return v.shape.is(scalarKinds...) || v.written && v.shape.isPlain() }
	if b.text == "null" || !isSafeFirst(a) && isSafeFirst(b) {
		a, b = b, a
	}
	switch x, y := comparedContents(a.shape, b.shape); {
	case a.shape.isUnordered() || b.shape.isUnordered():
		return s.fail("it depends on the order of a map's keys")
	case isSafeFirst(a), a.shape.is(quantityKind) && b.shape.is(quantityKind):
	case x.isPlain() && x.or(y).isPlain():
	case a.shape.mayBe(stringKind, intKind, boolKind):
		a = s.require(a, stringKind, intKind, boolKind)
	default:
		return s.fail("it compares whole objects")
	}
	v := computed("("+a.text+" == "+b.text+")", boolean, a, b)
	v.opposite = "(" + a.text + " != " + b.text + ")"
	for _, pair := range [][2]value{{a, b}, {b, a}} {
		switch x, y := pair[0], pair[1]; {
		case x.text == "null":
			v.ifFalse = []string{notNull(y.text)}
		case x.fallback != "" && x.fallback == y.text:
			v.ifFalse = x.ifPresent
		case x.counted != nil && y.text == "0":
			v.yes = x.counted.every("false")
		}
	}
	return v
}

// comparedContents is what two optionals hold, or else the shapes themselves.
func comparedContents(a, b shape) (x, y shape) {
	x, y = a.contents(optionalKind), b.contents(optionalKind)
	// Inside an optional, null is of another kind like any other.
	if both := x.or(y); a.is(optionalKind) && b.is(optionalKind) && (both.is(scalarKinds...) || !both.has(nullKind)) {
		return x, y
	}
	return a, b
}

func (s scope) order(operator string, a, b value) value {
	kinds := []kind{intKind, doubleKind}
	if a.shape.has(stringKind) && b.shape.has(stringKind) || a.shape.is(stringKind) || b.shape.is(stringKind) {
		kinds = []kind{stringKind}
	}
	a, b = s.require(a, kinds...), s.require(b, kinds...)
	v := computed("("+a.text+" "+operator+" "+b.text+")", boolean, a, b)
	if a.counted != nil && operator == ">" && b.text == "0" {
		v.no = a.counted.every("false")
	}
	return v
}

func (s scope) in(element, collection value) value {
	kinds := []kind{stringKind, intKind, boolKind, nullKind}
	if element.shape.mayBe(stringKind) && collection.shape.mayBe(mapKind) {
		kinds, collection = []kind{stringKind}, s.require(collection, listKind, mapKind)
	} else {
		collection = s.require(collection, listKind)
	}
	element = s.require(element, kinds...)
	v := computed("("+element.text+" in "+collection.text+")", boolean, element, collection)
	if collection.fallback == "[]" || collection.fallback == "{}" {
		v.ifTrue = collection.ifPresent
	}
	return v
}
