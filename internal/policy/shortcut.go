package policy

import (
	"context"
	"slices"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/decls"
	"github.com/google/cel-go/interpreter"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
)

// Counting the cost of each step takes CEL longer than the steps do. So a policy whose cost is
// proved to be small for this input is first run without counting. That run can only clear the
// request. If a rule is broken or fails, the counted run follows and alone says what is found.

// maxShortcutCost bounds all of an uncounted run, which waits for no turn. It is a tenth of the
// lowest of Kubernetes' limits.
const maxShortcutCost = 100_000

// uncountedEnv runs the functions that have a price, as runEnv does. No option takes cost
// tracking out of an environment that has it.
var uncountedEnv = sync.OnceValue(func() *cel.Env {
	var functions []*decls.FunctionDecl
	for name, function := range runEnv().Functions() {
		if prices[name] != nil {
			functions = append(functions, function)
		}
	}
	return must(cel.NewCustomEnv(cel.OptionalTypes(), cel.FunctionDecls(functions...),
		cel.CustomTypeProvider(runEnv().CELTypeProvider()), cel.CustomTypeAdapter(jsonAdapter{})))
})

// planShortcut sets maxCost if the policy has one, and prepares what the uncounted run evaluates.
func (c *compiler) planShortcut(p *Policy) {
	if len(c.errors) > 0 || len(p.rules) == 0 || len(p.annotations) > 0 {
		return
	}
	cost, values := fixed(1), map[*expression]extent{}
	// A run evaluates each expression once at most, and the variables only that it reaches.
	var visit func(*expression) extent
	visit = func(e *expression) extent {
		if _, seen := values[e]; !seen {
			checked := c.drafts[e].checked.NativeRep()
			b := bounder{checked: checked, variable: func(name string) extent { return visit(p.variables[p.variableIndex[name]]) }}
			own, value := b.bound(checked.Expr())
			cost, values[e] = cost.plus(own), value
		}
		return values[e]
	}
	for _, condition := range p.conditions {
		visit(condition)
	}
	for _, rule := range p.rules {
		visit(rule.expression)
	}
	if !cost.bounded() {
		return
	}
	for e := range values {
		var err error
		if e.uncounted, err = uncountedEnv().Program(c.drafts[e].checked, uncountedOptions...); err != nil {
			return
		}
	}
	p.maxCost = slices.Clip(cost)
}

// clears reports whether an uncounted run shows that the policy has nothing to say.
func (p *Policy) clears(ctx context.Context, in *Input, param map[string]any) bool {
	if p.maxCost == nil || in.maxCost(p.maxCost, param) > maxShortcutCost {
		return false
	}
	r := p.newRun(ctx, in, param)
	r.uncounted = must(interpreter.NewExecutionFrame(r))
	defer r.uncounted.Close()
	if r.uncounted.SetContext(ctx, celconfig.CheckFrequency) != nil {
		return false
	}
	if applies, err := r.applies(); !applies {
		return err == nil
	}
	for i := range p.rules {
		if ok, _ := r.test(p.rules[i].expression); !ok {
			return false
		}
	}
	return true
}

func (in *Input) maxCost(cost amount, param map[string]any) float64 {
	if in.sizes == nil {
		in.sizes = measure(in.Object, in.OldObject)
	}
	if param == nil {
		return cost.at(in.sizes, nil)
	}
	return cost.at(in.sizes, measure(param))
}
