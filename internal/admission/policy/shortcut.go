package policy

import (
	"context"
	"slices"

	"github.com/google/cel-go/interpreter"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
)

// Counting the cost of each step takes CEL longer than the steps do. So where a bound proves that
// a policy's conditions and rules cost little for this input, they run without counting, and the
// bound is charged instead. Messages and audit annotations are always counted.

// maxShortcutCost is a tenth of the lowest of Kubernetes' limits, since an uncounted expression
// waits for no turn.
const maxShortcutCost = 100_000

// planShortcut sets maxCost if the policy has one, and prepares what the uncounted run evaluates.
func (c *compiler) planShortcut(p *Policy) {
	if len(c.errors) > 0 || len(p.rules) == 0 {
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
		e.uncounted = planUncounted(c.drafts[e].checked)
	}
	p.maxCost = slices.Clip(cost)
}

// takeShortcut gives what a counted run would, or false.
func (p *Policy) takeShortcut(ctx context.Context, in *Input, param map[string]any) (Result, bool) {
	if p.maxCost == nil || in.maxCost(p.maxCost, param) > maxShortcutCost {
		return Result{}, false
	}
	r := p.newRun(ctx, in, param)
	r.budget, r.uncounted = r.budget-maxShortcutCost, must(interpreter.NewExecutionFrame(r))
	defer r.uncounted.Close()
	if r.uncounted.SetContext(ctx, celconfig.CheckFrequency) != nil {
		return Result{}, false
	}
	result := r.judge()
	// If the messages used up the rest of the budget, only exact costs can tell at which one.
	return result, r.budget >= 0
}

func (in *Input) maxCost(cost amount, param map[string]any) float64 {
	if in.sizes == nil {
		in.sizes = &sizes{}
		in.sizes.add(in.Object)
		in.sizes.add(in.OldObject)
	}
	if param == nil {
		return cost.at(in.sizes)
	}
	withParam := *in.sizes
	withParam.add(param)
	return cost.at(&withParam)
}
