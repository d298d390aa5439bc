package policy

import (
	"context"
	"slices"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/interpreter"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/usher-k8s/usher/internal/admission/policy/cost"
)

// Where a cost.Bound proves that a policy's conditions and rules cost little for this input, they run
// without counting, and the bound is charged instead. Messages and audit annotations are always counted.

// maxShortcutCost is a tenth of the lowest of Kubernetes' limits, since an uncounted expression
// waits for no turn.
const maxShortcutCost = 100_000

// planShortcut sets maxCost if the policy has one, and prepares what the uncounted run evaluates.
func (c *compiler) planShortcut(p *Policy) {
	if len(c.errors) > 0 || len(p.rules) == 0 {
		return
	}
	reached := slices.Clone(p.conditions)
	var roots []cost.Root
	for _, e := range p.conditions {
		roots = append(roots, cost.Root{Checked: c.drafts[e].checked})
	}
	for _, rule := range p.rules {
		reached, roots = append(reached, rule.expression), append(roots, cost.Root{Checked: c.drafts[rule.expression].checked, ForEach: rule.forEach})
	}
	p.maxCost = cost.Of(roots, func(name string) *cel.Ast {
		e := p.variables[p.variableIndex[name]]
		reached = append(reached, e)
		return c.drafts[e].checked
	})
	for _, e := range reached {
		if p.maxCost != nil && e.uncounted == nil {
			e.uncounted = planUncounted(c.drafts[e].checked)
			p.shortcutLoops = p.shortcutLoops || hasLoop(c.drafts[e].checked)
		}
	}
}

func hasLoop(checked *cel.Ast) bool {
	return len(ast.MatchDescendants(ast.NavigateAST(checked.NativeRep()), ast.KindMatcher(ast.ComprehensionKind))) > 0
}

// takeShortcut gives what a counted run would, or false.
func (p *Policy) takeShortcut(ctx context.Context, in *Input, param map[string]any) (Result, bool) {
	if p.maxCost == nil || in.maxCost(p.maxCost, param) > maxShortcutCost {
		return Result{}, false
	}
	r := p.newRun(ctx, in, param)
	r.budget, r.uncounted = r.budget-maxShortcutCost, must(interpreter.NewExecutionFrame(r))
	defer r.uncounted.Close()
	// CEL looks at the context only in a loop, and to set one takes as long as a short rule does.
	if p.shortcutLoops && r.uncounted.SetContext(ctx, celconfig.CheckFrequency) != nil {
		return Result{}, false
	}
	result := r.judge()
	// If the messages used up the rest of the budget, only exact costs can tell at which one.
	return result, r.budget >= 0
}

func (in *Input) maxCost(bound *cost.Bound, param map[string]any) float64 {
	if in.sizes == nil {
		in.sizes = &cost.Sizes{}
		in.sizes.Add(in.Object)
		in.sizes.Add(in.OldObject)
	}
	if param == nil {
		return bound.At(in.sizes)
	}
	withParam := *in.sizes
	withParam.Add(param)
	return bound.At(&withParam)
}
