package screen

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
)

// call translates the calls that do not simply evaluate each of their operands.
func (s scope) call(call ast.CallExpr) value {
	name, args := call.FunctionName(), call.Args()
	switch name {
	case operators.LogicalAnd, operators.LogicalOr:
		return s.both(args[0], args[1], name == operators.LogicalOr)
	case operators.LogicalNot:
		return s.operand(args[0], boolKind).negated()
	case operators.Conditional:
		return s.conditional(args)
	case operators.OptSelect:
		field, _ := args[1].AsLiteral().(types.String)
		return s.member(s.selectable(args[0]), string(field), true)
	case operators.Index, operators.OptIndex:
		return s.index(args[0], args[1], name == operators.OptIndex)
	case operators.Has:
		return s.has(args[0])
	case operators.All, operators.Exists, operators.ExistsOne, operators.Filter, operators.Map:
		return s.loop(name, call.Target(), args)
	case "optMap":
		return s.optMap(call.Target(), args)
	}
	if call.IsMemberFunction() {
		args = append([]ast.Expr{call.Target()}, args...)
	}
	operands := make([]value, len(args))
	for i, arg := range args {
		operands[i] = s.translate(arg)
	}
	switch symbol, isOperator := operators.FindReverse(name); {
	case s.err != nil:
		return value{}
	case name == operators.Negate:
		return s.operator("-", value{text: "0", shape: integer, small: true}, operands[0])
	case isOperator:
		return s.operator(symbol, operands[0], operands[1])
	case name == overloads.Matches && args[1].Kind() != ast.LiteralKind:
		return s.fail("it matches a pattern that is not written in place")
	}
	return s.function(name, operands)
}

func (s scope) operator(symbol string, a, b value) value {
	switch symbol {
	case "==":
		return s.equal(a, b)
	case "!=":
		return s.equal(a, b).negated()
	case "<", "<=", ">", ">=":
		return s.order(symbol, a, b)
	case "in":
		return s.in(a, b)
	case "+":
		for _, k := range []kind{listKind, stringKind} {
			if a.shape.has(k) && b.shape.mayBe(k) || a.shape.mayBe(k) && b.shape.has(k) {
				a, b = s.require(a, k), s.require(b, k)
				return computed("("+a.text+" + "+b.text+")", a.shape.or(b.shape), a, b)
			}
		}
	}
	a, b = s.smallInt(a), s.smallInt(b)
	v := computed("("+a.text+" "+symbol+" "+b.text+")", integer, a, b)
	if symbol == "/" || symbol == "%" {
		return s.guarded(v, "("+b.text+" != 0)")
	}
	return v
}

// smallInt guards against an overflow.
func (s scope) smallInt(v value) value {
	if v = s.require(v, intKind); v.small {
		return v
	}
	return s.guarded(v, fmt.Sprintf("(%s < %d)", v.text, math.MaxInt32), fmt.Sprintf("(%s > %d)", v.text, math.MinInt32))
}

// method cannot fail on operands of these kinds.
type method struct {
	operands []kind
	result   shape
}

var methods = map[string]method{
	overloads.StartsWith: {[]kind{stringKind, stringKind}, boolean},
	overloads.EndsWith:   {[]kind{stringKind, stringKind}, boolean},
	overloads.Contains:   {[]kind{stringKind, stringKind}, boolean},
	overloads.Matches:    {[]kind{stringKind, stringKind}, boolean},
	"split":              {[]kind{stringKind, stringKind}, holding(listKind, text)},
	"lowerAscii":         {[]kind{stringKind}, text},
	"upperAscii":         {[]kind{stringKind}, text},
	"trim":               {[]kind{stringKind}, text},
	"isGreaterThan":      {[]kind{quantityKind, quantityKind}, boolean},
	"isLessThan":         {[]kind{quantityKind, quantityKind}, boolean},
	"compareTo":          {[]kind{quantityKind, quantityKind}, integer},
}

// plainQuantity has only quantities that parse, and quickly: no exponent, and few digits.
var plainQuantity = regexp.MustCompile(`^\d{1,15}(\.\d{1,9})?([KMGTP]i|[mkMGTP])?$`)

func (s scope) function(name string, operands []value) value {
	if m, found := methods[name]; found && len(operands) == len(m.operands) {
		texts := make([]string, len(operands))
		for i := range operands {
			operands[i] = s.require(operands[i], m.operands[i])
			texts[i] = operands[i].text
		}
		return computed(texts[0]+"."+name+"("+strings.Join(texts[1:], ", ")+")", m.result, operands...)
	}
	if name == "orValue" && len(operands) == 2 {
		return s.orValue(operands[0], operands[1])
	}
	if len(operands) == 1 {
		return s.unary(name, operands[0])
	}
	return s.fail("it calls %s, which a screen cannot", name)
}

func (s scope) unary(name string, x value) value {
	applied := func(x value, result shape) value { return computed(name+"("+x.text+")", result, x) }
	switch name {
	case "dyn":
		return applied(x, x.shape)
	case overloads.Size:
		v := applied(s.require(x, sizedKinds...), integer)
		v.small, v.counted = true, x.filtered
		return v
	case "string":
		if x.shape.is(stringKind) {
			return x
		}
		return applied(s.require(x, stringKind, intKind, boolKind), text)
	case "quantity":
		return applied(s.quantityText(x), only(quantityKind))
	case "isQuantity":
		return applied(s.quantityText(x), boolean)
	case "hasValue":
		v := computed(x.text+".hasValue()", boolean, s.require(x, optionalKind))
		v.ifTrue = x.ifPresent
		return v
	case "value":
		return s.guarded(computed(x.text+".value()", x.shape.contents(optionalKind), s.require(x, optionalKind)), x.text+".hasValue()")
	}
	return s.fail("it calls %s, which a screen cannot", name)
}

func (s scope) quantityText(x value) value {
	if literal, err := strconv.Unquote(x.text); err == nil && plainQuantity.MatchString(literal) {
		return x
	}
	return s.guarded(s.require(x, stringKind), x.text+".matches("+strconv.Quote(plainQuantity.String())+")")
}
