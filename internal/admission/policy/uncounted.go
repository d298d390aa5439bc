package policy

import (
	"fmt"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
)

// uncountedProgram is an expression as runEnv would run it, but for the counting. A cel.Program
// would not do: no option takes cost tracking out of an environment, and each program has its own
// table of all functions, which is most of the memory that a policy takes.
type uncountedProgram struct{ root interpreter.InterpretableV2 }

var uncountedInterpreter = sync.OnceValue(func() interpreter.Interpreter {
	env, functions := runEnv(), interpreter.NewDispatcher()
	for _, function := range env.Functions() {
		if err := functions.Add(must(function.Bindings())...); err != nil {
			panic(err)
		}
	}
	attributes := interpreter.NewAttributeFactory(env.Container, env.CELTypeAdapter(), env.CELTypeProvider())
	return interpreter.NewInterpreter(functions, env.Container, env.CELTypeProvider(), env.CELTypeAdapter(), attributes)
})

// planUncounted gives nil for an expression that can only be counted.
func planUncounted(checked *cel.Ast) *uncountedProgram {
	root, err := interpret(checked)
	if err != nil {
		return nil
	}
	return &uncountedProgram{root}
}

func interpret(checked *cel.Ast, options ...interpreter.PlannerOption) (interpreter.InterpretableV2, error) {
	return uncountedInterpreter().NewInterpretable(checked.NativeRep(), append([]interpreter.PlannerOption{
		interpreter.CustomDecoratorV2(planOptionalOr), interpreter.InterruptableEval(), interpreter.Optimize(),
		interpreter.CompileRegexConstants(interpreter.MatchesRegexOptimization),
	}, options...)...)
}

func (p *uncountedProgram) eval(frame *interpreter.ExecutionFrame) (value ref.Val, err error) {
	defer func() {
		if r := recover(); r != nil {
			value, err = nil, fmt.Errorf("internal error: %v", r)
		}
	}()
	value = p.root.Exec(frame)
	if failure, failed := value.(*types.Err); failed {
		return value, failure
	}
	return value, nil
}

// optionalOr is or, or if it unwraps, orValue. They have no binding, since they evaluate their
// argument only if the optional is empty.
type optionalOr struct {
	id                 int64
	optional, fallback interpreter.InterpretableV2
	unwraps            bool
}

func planOptionalOr(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	call, ok := step.(interpreter.InterpretableCall)
	if !ok || call.Function() != "or" && call.Function() != "orValue" {
		return step, nil
	}
	return &optionalOr{call.ID(), call.Args()[0], call.Args()[1], call.Function() == "orValue"}, nil
}

func (o *optionalOr) ID() int64 { return o.id }

func (o *optionalOr) Eval(a interpreter.Activation) ref.Val { return o.Exec(interpreter.AsFrame(a)) }

func (o *optionalOr) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	value := o.optional.Exec(frame)
	switch optional, ok := value.(*types.Optional); {
	case !ok:
		return types.MaybeNoSuchOverloadErr(value)
	case !optional.HasValue():
		return o.fallback.Exec(frame)
	case o.unwraps:
		return optional.GetValue()
	}
	return value
}
