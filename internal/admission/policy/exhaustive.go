package policy

import (
	"fmt"
	"slices"
	"sync"

	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
)

// planExhaustive compiles, at its first use, an expression that takes every branch and ends no loop
// early. cel.OptExhaustiveEval would not do: a program with that option no longer counts its cost.
func planExhaustive(s source) func() (interpreter.InterpretableV2, error) {
	return sync.OnceValues(func() (interpreter.InterpretableV2, error) {
		checked, err := s.recompile()
		if err != nil {
			return nil, err
		}
		options := []interpreter.PlannerOption{interpreter.ExhaustiveEval(), interpreter.CostObserver(interpreter.CostTrackerFactory(newCostTracker))}
		if len(s.declared.lookups) > 0 {
			options = slices.Insert(options, 0, interpreter.CustomDecoratorV2(countingInLinearTime(checked)))
		}
		return interpret(checked, options...)
	})
}

func newCostTracker() (*interpreter.CostTracker, error) {
	return interpreter.NewCostTracker(&prices{}, interpreter.CostTrackerLimit(celconfig.PerCallLimit))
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
