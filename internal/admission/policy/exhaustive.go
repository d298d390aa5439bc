package policy

import (
	"fmt"
	"sync"

	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/library"
)

// planExhaustive compiles, at its first use, an expression that takes every branch and ends no loop
// early. cel.OptExhaustiveEval would not do: a program with that option no longer counts its cost.
func planExhaustive(text string, variables variableTypes) func() (interpreter.InterpretableV2, error) {
	return sync.OnceValues(func() (interpreter.InterpretableV2, error) {
		checked, err := recompile(text, variables)
		if err != nil {
			return nil, err
		}
		return interpret(checked, interpreter.ExhaustiveEval(), interpreter.CostObserver(interpreter.CostTrackerFactory(newCostTracker)))
	})
}

func newCostTracker() (*interpreter.CostTracker, error) {
	return interpreter.NewCostTracker(&library.CostEstimator{}, interpreter.CostTrackerLimit(celconfig.PerCallLimit))
}

// evalExhaustively notes in the trace when it cannot finish. CEL panics at the cost limit.
func (r *run) evalExhaustively(e *expression) (value ref.Val, err error) {
	defer func() {
		if stopped := recover(); stopped != nil {
			value, err = nil, fmt.Errorf("%v", stopped)
		}
		r.tracing.incomplete = r.tracing.incomplete || err != nil
	}()
	program, err := e.exhaustive()
	if err != nil {
		return nil, err
	}
	frame := must(interpreter.NewExecutionFrame(r))
	defer frame.Close()
	if err := frame.SetContext(r.ctx, celconfig.CheckFrequency); err != nil {
		return nil, err
	}
	// An error in the expression is a value like any other here.
	return program.Exec(frame), nil
}
