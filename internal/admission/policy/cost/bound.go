package cost

import (
	"maps"

	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/parser"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"
)

// stepCost is the most that CEL charges for a name, a selection, or a call that walks no argument.
var stepCost = fixed(2)

// extent bounds a value. As in CEL's costs, an optional has the size of what it holds.
type extent struct {
	// size bounds the value itself, and inner every key and value in it, at any depth.
	size, inner amount
	// foreign is set if it may be or hold a map that is no part of the measured input.
	foreign bool

	// These are set only by OfPlaces. The value may be the input at one of places, and may hold what
	// held bounds. inner covers neither.
	places []*place
	held   *extent
}

var (
	scalar   = extent{size: fixed(1)}
	measured = extent{size: sizeOf(anyField), inner: sizeOf(anyField)}
	unknown  = extent{size: unbounded, inner: unbounded, foreign: true}
)

// or bounds a value that is either of two, or both joined.
func (x extent) or(y extent) extent {
	both := x.either(y)
	both.size, both.inner = x.size.plus(y.size), x.inner.plus(y.inner)
	return both
}

// element bounds what an index gives, and iterated what a loop's first variable is.
func (x extent) element() extent  { return x.part(Step{Kind: Indexed}) }
func (x extent) iterated() extent { return x.part(Step{Kind: Iterated}) }

func (x extent) field(name string) extent {
	if x.foreign || x.isPlaced() {
		return x.part(Step{Name: name})
	}
	return extent{size: sizeOf(slotOf(name)), inner: sizeOf(anyField)}
}

// holding is x with one more element.
func (x extent) holding(element extent) extent {
	if element.isPlaced() {
		return x.or(extent{size: fixed(1), held: &element})
	}
	return x.or(extent{size: fixed(1), inner: element.size.plus(element.inner), foreign: element.foreign})
}

// bounder bounds one expression.
type bounder struct {
	checked *ast.AST
	// variable bounds the value of one of the policy's variables, whose cost is not the expression's.
	variable func(name string) extent
	// locals are the names that loops have bound, and the inputs of OfPlaces.
	locals map[string]extent
}

func (b bounder) bound(e ast.Expr) (cost amount, value extent) {
	switch e.Kind() {
	case ast.LiteralKind:
		return nil, literalExtent(e)
	case ast.IdentKind:
		return b.name(e)
	case ast.SelectKind:
		return b.selection(e.AsSelect())
	case ast.CallKind:
		return b.call(e)
	case ast.ComprehensionKind:
		return b.loop(e.AsComprehension())
	case ast.ListKind:
		return b.aggregate(common.ListCreateBaseCost, e.AsList().Elements())
	case ast.MapKind:
		var parts []ast.Expr
		for _, entry := range e.AsMap().Entries() {
			parts = append(parts, entry.AsMapEntry().Key(), entry.AsMapEntry().Value())
		}
		cost, value = b.aggregate(common.MapCreateBaseCost, parts)
		value.foreign = len(parts) > 0
		return cost, value
	default:
		return unbounded, unknown
	}
}

func literalExtent(e ast.Expr) extent {
	switch literal := e.AsLiteral().(type) {
	case types.String:
		return extent{size: fixed(float64(len(literal)))}
	case types.Bytes:
		return extent{size: fixed(float64(len(literal)))}
	}
	return scalar
}

func (b bounder) name(e ast.Expr) (amount, extent) {
	if local, ok := b.locals[e.AsIdent()]; ok {
		return stepCost, local
	}
	switch e.AsIdent() {
	case plugincel.ObjectVarName, plugincel.OldObjectVarName, plugincel.ParamsVarName:
		return stepCost, measured
	case plugincel.RequestVarName, plugincel.NamespaceVarName, "demand":
		return stepCost, unknown
	}
	if b.checked.GetType(e.ID()).Kind() == types.TypeKind {
		return stepCost, scalar
	}
	return unbounded, unknown
}

func (b bounder) selection(s ast.SelectExpr) (amount, extent) {
	if _, shadowed := b.locals[plugincel.VariableVarName]; !shadowed && s.Operand().AsIdent() == plugincel.VariableVarName {
		return stepCost.plus(stepCost), b.variable(s.FieldName())
	}
	cost, operand := b.bound(s.Operand())
	if s.IsTestOnly() {
		return cost.plus(stepCost), scalar
	}
	return cost.plus(stepCost), operand.field(s.FieldName())
}

func (b bounder) aggregate(baseCost float64, parts []ast.Expr) (cost amount, value extent) {
	cost = fixed(baseCost)
	for _, part := range parts {
		partCost, element := b.bound(part)
		cost, value = cost.plus(partCost), value.holding(element)
	}
	return cost, value
}

func (b bounder) call(e ast.Expr) (amount, extent) {
	price, known := prices[e.AsCall().FunctionName()]
	if !known {
		return unbounded, unknown
	}
	c := call{operands: e.AsCall().Args(), resultType: b.checked.GetType(e.ID())}
	if e.AsCall().IsMemberFunction() {
		c.operands = append([]ast.Expr{e.AsCall().Target()}, c.operands...)
	}
	cost := stepCost
	for _, operand := range c.operands {
		operandCost, arg := b.bound(operand)
		cost, c.args = cost.plus(operandCost), append(c.args, arg)
	}
	work, result := price(c)
	return cost.plus(work), result
}

// loop rests on how macros use their hidden accumulator: a step only adds to it, at a cost that
// does not depend on its size.
func (b bounder) loop(l ast.ComprehensionExpr) (amount, extent) {
	if l.AccuVar() != parser.HiddenAccumulatorName && !b.leavesListsAlone(l.Result()) {
		return unbounded, unknown
	}
	rangeCost, over := b.bound(l.IterRange())
	startCost, start := b.bound(l.AccuInit())

	body := b.with(l.AccuVar(), extent{}).with(l.IterVar(), over.iterated())
	if l.HasIterVar2() {
		body = body.with(l.IterVar2(), over.element())
	}
	conditionCost, _ := body.bound(l.LoopCondition())
	bodyCost, growth := body.bound(l.LoopStep())
	growth.size = growth.size.times(over.size)

	resultCost, result := b.with(l.AccuVar(), start.or(growth)).bound(l.Result())
	return rangeCost.plus(startCost).plus(over.size.times(conditionCost.plus(bodyCost))).plus(resultCost), result
}

// leavesListsAlone is for the body of an optMap, whose variable is an accumulator. If that starts as
// an empty list, + grows it in place, in the body or wherever the body's value takes it.
func (b bounder) leavesListsAlone(body ast.Expr) bool {
	sums := ast.MatchDescendants(ast.NavigateExpr(b.checked, body), ast.FunctionMatcher(operators.Add))
	return len(sums) == 0 && b.checked.GetType(body.ID()).Kind() == types.BoolKind
}

func (b bounder) with(name string, value extent) bounder {
	locals := map[string]extent{}
	maps.Copy(locals, b.locals)
	locals[name], b.locals = value, locals
	return b
}
