package cost

import (
	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"

	"github.com/usher-k8s/usher/internal/admission/policy/functions"
)

// call is a function call. A receiver is its first operand.
type call struct {
	operands   []ast.Expr
	args       []extent
	resultType *types.Type
}

// price bounds what a function costs beyond stepCost, and its result.
type price func(call) (amount, extent)

// prices follow the run-time costs of cel-go and of Kubernetes' libraries, and a test holds them to
// those. An expression that calls any other function has no bound.
var prices = func() map[string]price {
	table := map[string]price{}
	set := func(p price, names ...string) {
		for _, function := range names {
			table[function] = p
		}
	}
	set(func(call) (amount, extent) { return nil, scalar },
		operators.LogicalAnd, operators.LogicalOr, operators.LogicalNot, operators.NotStrictlyFalse,
		operators.Negate, operators.Subtract, operators.Multiply, operators.Divide, operators.Modulo,
		overloads.Size, "int", "uint", "double", "bool", "type", "duration", "timestamp", "hasValue", "optional.none",
		"sign", "isInteger", "asInteger", "asApproximateFloat", "isGreaterThan", "isLessThan", "compareTo", "add", "sub")
	set(func(c call) (amount, extent) { return nil, c.args[0] }, "dyn", "value", "optional.of", "optional.ofNonZeroValue")
	set(func(c call) (amount, extent) { return nil, c.args[0].or(c.args[1]) }, "or", "orValue")
	set(func(c call) (amount, extent) { return nil, c.args[1].or(c.args[2]) }, operators.Conditional)
	set(func(c call) (amount, extent) { return walk(lesser(c.args[0].size, c.args[1].size)), scalar },
		operators.Equals, operators.NotEquals, operators.Less, operators.LessEquals, operators.Greater, operators.GreaterEquals)
	set(func(c call) (amount, extent) { return c.args[1].size, scalar }, operators.In)
	set(priceOfIndex, operators.Index, operators.OptIndex, operators.OptSelect)
	set(priceOfSum, operators.Add)

	set(func(c call) (amount, extent) { return walk(c.args[0].size), scalar }, "quantity", "isQuantity")
	set(priceOfString, "string")
	set(func(c call) (amount, extent) { return walk(c.args[0].size), c.args[0] }, "lowerAscii", "upperAscii", "trim", "substring")
	set(func(c call) (amount, extent) { return walk(c.args[1].size), scalar }, overloads.StartsWith, overloads.EndsWith)
	set(func(c call) (amount, extent) { return walk(c.args[0].size).times(walk(c.args[1].size)), scalar }, overloads.Contains)
	set(priceOfMatch, overloads.Matches)
	set(priceOfSplit, "split")

	set(priceOfParsing, functions.Parsers...)
	set(func(c call) (amount, extent) { return nil, extent{size: c.args[0].size} }, functions.ImageParts...)
	set(func(call) (amount, extent) { return nil, scalar }, "containsDigest")
	return table
}()

// walk is the cost of going through a string once, rounded up.
func walk(size amount) amount {
	return size.times(fixed(common.StringTraversalCostFactor)).plus(fixed(1))
}

func priceOfIndex(c call) (amount, extent) {
	if name, literal := c.operands[1].AsLiteral().(types.String); literal {
		return nil, c.args[0].field(string(name))
	}
	return stepCost, c.args[0].element()
}

func priceOfSum(c call) (amount, extent) {
	sum := c.args[0].or(c.args[1])
	if c.resultType.Kind() == types.ListKind {
		return nil, sum
	}
	return walk(sum.size), sum
}

func priceOfString(c call) (amount, extent) {
	// No number, time or duration is written with more characters.
	const longestScalar = 40
	return walk(c.args[0].size), extent{size: c.args[0].size.plus(fixed(longestScalar))}
}

func priceOfMatch(c call) (amount, extent) {
	pattern := c.args[1].size.times(fixed(common.RegexStringLengthCostFactor)).plus(fixed(1))
	return walk(c.args[0].size.plus(fixed(1))).times(pattern), scalar
}

func priceOfParsing(c call) (amount, extent) {
	// No default, such as index.docker.io, makes a part longer than the text by more.
	const longestDefault = 16
	part := c.args[0].size.plus(fixed(longestDefault))
	return c.args[0].size.plus(fixed(functions.ParseCost)), extent{size: part, inner: part, foreign: true}
}

func priceOfSplit(c call) (amount, extent) {
	text := c.args[0].size
	return walk(text.plus(text)), extent{size: text.plus(fixed(1)), inner: text}
}
