// Package cost works out the most that CEL can charge for a policy's expressions, as a function of
// the sizes in their input. Counting the cost of each step takes CEL longer than the steps do, and
// a bound lets a policy run without that.
//
// CEL's own estimate would not do: it needs the sizes first, and charges nothing for reading the
// untyped objects that policies read.
package cost

import (
	"maps"
	"slices"

	"github.com/google/cel-go/cel"
)

// Bound is the most that some expressions can cost together.
type Bound struct{ total amount }

// Of bounds a run that evaluates each of roots once at most, and each variable that they reach.
// variable returns the expression of one of the policy's variables, and is called for each that is
// reached. The result is nil if there is no bound.
func Of(roots []*cel.Ast, variable func(name string) *cel.Ast) *Bound {
	total, values := fixed(1), map[*cel.Ast]extent{}
	var visit func(*cel.Ast) extent
	visit = func(e *cel.Ast) extent {
		if _, seen := values[e]; !seen {
			b := bounder{checked: e.NativeRep(), variable: func(name string) extent { return visit(variable(name)) }}
			own, value := b.bound(e.NativeRep().Expr())
			total, values[e] = total.plus(own), value
		}
		return values[e]
	}
	for _, root := range roots {
		visit(root)
	}
	if !total.bounded() {
		return nil
	}
	return &Bound{slices.Clip(total)}
}

// At is the bound for an input of these sizes.
func (b *Bound) At(sizes *Sizes) float64 { return b.total.at(sizes) }

// Functions lists the CEL functions that an expression with a bound may call.
func Functions() []string { return slices.Sorted(maps.Keys(prices)) }
