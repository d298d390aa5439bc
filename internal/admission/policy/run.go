package policy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
	admissionauthorizer "k8s.io/apiserver/pkg/admission/plugin/authorizer"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/cel/library"
)

// TimeLimit is one policy's share of a request's time, so that a slow one leaves room for others.
const TimeLimit = 2 * time.Second

// The ways in which an expression runs away.
var (
	ErrCost = errors.New("it went over Kubernetes' CEL cost limit; make the expression loop less")
	ErrTime = errors.New("it ran out of time; make the expression loop less")
)

// ErrDeadline is no fault of the policy that gets it.
var ErrDeadline = errors.New("the request's time was used up first; try again, and look for a slow policy")

// run is one evaluation of a policy, with one parameter. It is the activation that CEL reads.
type run struct {
	ctx    context.Context //nolint:containedctx // CEL calls back for lazy values without one.
	policy *Policy
	in     *Input
	param  map[string]any
	// budget is the CEL cost that is left.
	budget    int64
	variables []ref.Val
	matching  bool
	// item is the element that a rule with forEach is being evaluated for.
	item any
	// readOthers is set once a look-up has read, with Usher's rights, beyond the request's namespace.
	readOthers bool
	// falseCondition names the match condition for which applies was false.
	falseCondition string
	// uncounted is set in a run that takes the shortcut, whose expressions share it.
	uncounted *interpreter.ExecutionFrame
	// hasTurn is set during a costly expression, whose variables need no turn of their own.
	hasTurn bool
	reads   reads
	// tracing is set in a run that only records what it reads.
	tracing *trace
}

func (p *Policy) newRun(ctx context.Context, in *Input, param map[string]any) *run {
	return &run{ctx: ctx, policy: p, in: in, param: param, budget: celconfig.RuntimeCELCostBudget}
}

// params returns what to run the policy with, or why it cannot run at all.
func (p *Policy) params(ctx context.Context, in *Input) ([]map[string]any, error) {
	if len(p.Errors) > 0 {
		return nil, fmt.Errorf("it does not compile: %s: %s", p.Errors[0].Field, p.Errors[0].Detail)
	}
	return p.Params(ctx, in.view, in.Namespace)
}

// applies evaluates the match conditions. A false one outweighs an error in another.
func (r *run) applies() (bool, error) {
	defer func(budget int64) { r.budget, r.matching = budget, false }(r.budget)
	r.budget, r.matching = celconfig.RuntimeCELCostBudgetMatchConditions, true

	var failure error
	for i, condition := range r.policy.conditions {
		if ok, err := r.test(condition); err != nil && failure == nil {
			failure = fmt.Errorf("match condition %s: %w", r.policy.Spec.MatchConditions[i].Name, err)
		} else if err == nil && !ok {
			r.falseCondition = r.policy.Spec.MatchConditions[i].Name
			return false, nil
		}
	}
	return failure == nil, failure
}

func (r *run) test(e *expression) (bool, error) {
	value, err := r.eval(e)
	if err != nil {
		return false, err
	}
	result, ok := value.(types.Bool)
	if !ok {
		return false, fmt.Errorf("it must give bool, but gave %s", value.Type().TypeName())
	}
	return bool(result), nil
}

func (r *run) eval(e *expression) (ref.Val, error) {
	switch {
	case r.budget < 0:
		return nil, ErrCost
	case r.ctx.Err() != nil:
		return nil, r.timeError()
	case r.tracing != nil:
		return r.evalExhaustively(e)
	}
	value, details, err := r.evalQuickly(e)
	if overCost(err) {
		value, details, err = r.evalInTurn(e)
	}
	if cost := details.ActualCost(); cost != nil {
		r.budget -= int64(min(*cost, celconfig.RuntimeCELCostBudget+1))
	}
	if err == nil && r.budget >= 0 {
		return value, nil
	}
	if r.budget < 0 || overCost(err) {
		return nil, ErrCost
	}
	if r.ctx.Err() != nil {
		return nil, r.timeError()
	}
	return nil, r.withoutQuotes(e, err)
}

func (r *run) evalQuickly(e *expression) (ref.Val, *cel.EvalDetails, error) {
	if r.uncounted != nil && e.uncounted != nil {
		value, err := e.uncounted.eval(r.uncounted)
		return value, nil, err
	}
	return r.evalCounted(e.quick)
}

func (r *run) evalCounted(plan plan) (ref.Val, *cel.EvalDetails, error) {
	program, err := plan()
	if err != nil {
		return nil, nil, err
	}
	return program.ContextEval(r.ctx, r)
}

func (r *run) timeError() error {
	if errors.Is(context.Cause(r.ctx), ErrTime) {
		return ErrTime
	}
	return ErrDeadline
}

// ResolveName implements interpreter.Activation.
func (r *run) ResolveName(name string) (any, bool) {
	value, found := r.resolve(name)
	if found && r.tracing != nil {
		value = r.tracing.watch(name, value, r)
	}
	return value, found
}

func (r *run) resolve(name string) (ref.Val, bool) {
	switch name {
	case plugincel.ObjectVarName:
		r.reads.object = true
		return toCEL(r.in.visibleObject()), true
	case itemVarName:
		return toCEL(r.item), true
	case lookupsVarName:
		return &lookups{run: r}, true
	case plugincel.VariableVarName:
		return (*variables)(r), true
	case plugincel.OldObjectVarName:
		r.reads.oldObject = true
		return toCEL(r.in.OldObject), true
	case plugincel.ParamsVarName:
		return toCEL(r.param), true
	case plugincel.RequestVarName:
		r.reads.requester = true
		return orError(r.in.requestVariable()), true
	case plugincel.NamespaceVarName:
		if r.matching && r.policy.engine.hidesNamespaceFromConditions() {
			return types.NullValue, true
		}
		return orError(r.in.namespaceVariable(r.ctx)), true
	case demandVarName:
		r.reads.object = true
		return orError(r.in.demandVariable(r.ctx)), true
	case plugincel.AuthorizerVarName, plugincel.RequestResourceAuthorizerVarName:
		r.reads.requester = true
		return orError(r.authorizerVariable(name)), true
	}
	return nil, false
}

// Parent implements interpreter.Activation.
func (*run) Parent() interpreter.Activation { return nil }

func orError(value ref.Val, err error) ref.Val {
	if err != nil {
		return types.WrapErr(err)
	}
	return value
}

func (r *run) authorizerVariable(name string) (ref.Val, error) {
	shared, err := r.in.authorizer.get(r.ctx, func() (authorizer.UnconditionalAuthorizer, error) {
		a, err := r.in.view.Authorizer()
		return admissionauthorizer.NewCachingAuthorizer(a), err
	})
	if err := cmp.Or(err, r.in.UnknownUser); err != nil {
		return nil, err
	}
	// The library passes no context of its own, so the run's deadline has to come this way.
	bounded := authorizer.AuthorizerFunc(func(_ context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
		return shared.Authorize(r.ctx, a)
	})
	if name == plugincel.AuthorizerVarName {
		return library.NewAuthorizerVal(r.in.User(), bounded), nil
	}
	return library.NewResourceAuthorizerVal(r.in.User(), bounded, &r.in.Request), nil
}

// variables is a run seen as the CEL value `variables`.
type variables run

// Get evaluates a variable on first use.
func (v *variables) Get(name ref.Val) ref.Val {
	text, _ := name.(types.String)
	i, ok := v.policy.variableIndex[string(text)]
	if !ok {
		return types.NewErr("no such variable: %v", name)
	}
	if v.variables == nil {
		v.variables = make([]ref.Val, len(v.policy.variables))
	}
	switch v.variables[i] {
	case nil:
		// dyn(variables) gets past the type checker, which otherwise rules out cycles.
		v.variables[i] = selfReference
		value, err := (*run)(v).eval(v.policy.variables[i])
		if err != nil {
			value = types.WrapErr(fmt.Errorf("variable %s: %w", text, err))
		}
		v.variables[i] = value
	case selfReference:
		return types.NewErr("variable %s uses itself", text)
	}
	return v.variables[i]
}

// selfReference stands for a variable while it is being evaluated.
var selfReference ref.Val = new(types.Unknown)

func (v *variables) IsSet(name ref.Val) ref.Val {
	text, _ := name.(types.String)
	_, ok := v.policy.variableIndex[string(text)]
	return types.Bool(ok)
}

func (*variables) ConvertToNative(to reflect.Type) (any, error) {
	return nil, fmt.Errorf("variables cannot be converted to %v", to)
}

func (*variables) ConvertToType(to ref.Type) ref.Val {
	return types.NewErr("variables cannot be converted to %s", to.TypeName())
}

func (v *variables) Equal(other ref.Val) ref.Val { return types.Bool(other == ref.Val(v)) }
func (*variables) Type() ref.Type                { return variablesType }
func (v *variables) Value() any                  { return v }
