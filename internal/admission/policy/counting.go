package policy

import (
	"slices"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
	"k8s.io/apiserver/pkg/cel/library"

	"github.com/usher-k8s/usher/internal/admission/policy/functions"
)

// prices are Kubernetes' run-time costs, and those of Usher's own functions.
type prices struct{ library.CostEstimator }

func (p *prices) CallCost(function, overloadID string, args []ref.Val, result ref.Val) *uint64 {
	switch {
	case slices.Contains(functions.Parsers, function):
		text, _ := args[0].(types.String)
		return new(functions.ParseCost + uint64(len(text)))
	case function == listFunction, function == whereFunction:
		if found, ok := result.(traits.Lister); ok {
			return new(1 + uint64(found.Size().(types.Int)))
		}
	}
	return p.CostEstimator.CallCost(function, overloadID, args, result)
}

// countingInLinearTime is for an expression that may loop over thousands of looked-up objects. CEL's cost tracker
// leaves two values on its stack at each turn of a loop, and searches that stack at each step, so the time of a loop
// grows with the square of its length. Here each turn takes the previous one's values off, at a cost of 1.
func countingInLinearTime(checked *cel.Ast) interpreter.InterpretableDecoratorV2 {
	conditions := map[int64]bool{}
	for _, loop := range ast.MatchDescendants(ast.NavigateAST(checked.NativeRep()), ast.KindMatcher(ast.ComprehensionKind)) {
		conditions[loop.AsComprehension().LoopCondition().ID()] = true
	}
	return func(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
		if !conditions[step.ID()] {
			return step, nil
		}
		return &loopTurn{step, []interpreter.InterpretableV2{step}}, nil
	}
}

// loopTurn is a loop's condition, shown to the tracker as a call whose argument is its own previous result. The tracker
// drops a call's arguments with all that came after them.
type loopTurn struct {
	interpreter.InterpretableV2
	args []interpreter.InterpretableV2
}

func (*loopTurn) Function() string                      { return "@turn" }
func (*loopTurn) OverloadID() string                    { return "usher_turn" }
func (t *loopTurn) Args() []interpreter.InterpretableV2 { return t.args }
