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

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// Bound is the most that some expressions can cost together.
type Bound struct{ total amount }

// Root is an expression that a run evaluates once, or once for each value that some paths reach.
type Root struct {
	Checked *cel.Ast
	ForEach []fieldpath.Path
}

// times bounds how often it is evaluated.
func (r Root) times() (total amount) {
	if len(r.ForEach) == 0 {
		return fixed(1)
	}
	for _, path := range r.ForEach {
		reached, list := fixed(1), anyField
		for _, step := range path {
			if step.IsEach() {
				reached = reached.times(sizeOf(list))
			}
			list = anyField
			if key, isKey := step.Key(); isKey {
				list = slotOf(key)
			}
		}
		total = total.plus(reached)
	}
	return total
}

// Of bounds a run that evaluates roots, and once each variable that they reach.
// variable returns the expression of one of the policy's variables, and is called for each that is
// reached. The result is nil if there is no bound.
func Of(roots []Root, variable func(name string) *cel.Ast) *Bound {
	total, values := fixed(1), map[*cel.Ast]extent{}
	var visit func(Root) extent
	visit = func(root Root) extent {
		e := root.Checked
		if _, seen := values[e]; !seen {
			b := bounder{checked: e.NativeRep(), variable: func(name string) extent { return visit(Root{Checked: variable(name)}) }}
			if len(root.ForEach) > 0 {
				b = b.with("item", measured)
			}
			own, value := b.bound(e.NativeRep().Expr())
			total, values[e] = total.plus(own.times(root.times())), value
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
