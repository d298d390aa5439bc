package cost

import (
	"math"
	"slices"

	"github.com/google/cel-go/cel"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"
)

// Step leads from a value to what is in it.
type Step struct {
	Kind StepKind
	// Name is that of a field, or a map's key.
	Name string
}

// StepKind says how a step finds its values.
type StepKind int

const (
	// Named is the field or the key of one name.
	Named StepKind = iota
	// Iterated is every element of a list, or every key of a map.
	Iterated
	// Indexed is every element of a list, or every value of a map.
	Indexed
)

// Place is where values are in a request. Its first step names object, oldObject or request.
type Place []Step

// Class is the same for places that share a limit, such as the ports of containers of every type.
func (p Place) Class() string {
	switch last := p[len(p)-1]; last.Kind {
	case Iterated:
		return p[:len(p)-1].Class() + "[iterated]"
	case Indexed:
		return p[:len(p)-1].Class() + "[indexed]"
	default:
		return last.Name
	}
}

// PlaceBound is the most that an expression can cost, by the sizes at places that CEL itself can measure.
type PlaceBound struct {
	total amount
	// classes has the class of each slot from firstClass on.
	classes []string
	// Places are those whose sizes the bound depends on.
	Places []Place
}

// firstClass is the first slot that Sizes does not have.
const firstClass = anyField + 1

// OfPlaces bounds an expression that reads only object, oldObject and request. It is nil if there is no bound.
func OfPlaces(checked *cel.Ast) *PlaceBound {
	all := &placeTable{}
	top := &place{table: all}
	b := bounder{checked: checked.NativeRep(), variable: func(string) extent { return unknown }, locals: map[string]extent{}}
	for _, name := range []string{plugincel.ObjectVarName, plugincel.OldObjectVarName, plugincel.RequestVarName} {
		b.locals[name] = top.child(Step{Name: name}).extent()
	}
	total, _ := b.bound(checked.NativeRep().Expr())
	// A slot of Sizes stands for a field of something that is no map, and so for no value.
	total = slices.DeleteFunc(total, func(t term) bool { return !math.IsInf(t.factor, 1) && len(t.fields) > 0 && t.fields[0] < firstClass })
	if !total.bounded() || len(all.classes) > math.MaxUint16-int(firstClass) {
		return nil
	}
	bound := &PlaceBound{total: total, classes: all.classes}
	for _, p := range all.places {
		if slices.ContainsFunc(total, func(t term) bool { return slices.Contains(t.fields, p.slot) }) {
			bound.Places = append(bound.Places, p.path)
		}
	}
	return bound
}

// At is the bound for a request in which nothing at the Places is larger than the limit of its class.
func (b *PlaceBound) At(limits map[string]int) (total float64) {
	for _, t := range b.total {
		for _, field := range t.fields {
			limit, found := limits[b.classes[field-firstClass]]
			if !found {
				return math.Inf(1)
			}
			t.factor *= float64(limit)
		}
		total += t.factor
	}
	return total
}

// placeTable has the places that one expression reaches.
type placeTable struct {
	places  []*place
	classes []string
}

type place struct {
	table    *placeTable
	path     Place
	slot     slot
	children map[Step]*place
}

func (p *place) child(step Step) *place {
	if known := p.children[step]; known != nil {
		return known
	}
	all, child := p.table, &place{table: p.table, path: append(slices.Clip(p.path), step)}
	class := slices.Index(all.classes, child.path.Class())
	if class < 0 {
		class, all.classes = len(all.classes), append(all.classes, child.path.Class())
	}
	child.slot, all.places = firstClass+slot(class), append(all.places, child)
	if p.children == nil {
		p.children = map[Step]*place{}
	}
	p.children[step] = child
	return child
}

func (p *place) extent() extent { return extent{size: sizeOf(p.slot), places: []*place{p}} }

func (x extent) isPlaced() bool { return len(x.places) > 0 || x.held != nil }

// part bounds what a step finds in x.
func (x extent) part(step Step) extent {
	found := extent{size: x.inner, inner: x.inner, foreign: x.foreign}
	if x.held != nil {
		found = found.either(*x.held)
	}
	for _, p := range x.places {
		found = found.either(p.child(step).extent())
	}
	return found
}

// either bounds a value that is one of two.
func (x extent) either(y extent) extent {
	one := extent{size: greater(x.size, y.size), inner: greater(x.inner, y.inner), foreign: x.foreign || y.foreign, places: x.places, held: x.held}
	for _, p := range y.places {
		if !slices.Contains(one.places, p) {
			one.places = append(slices.Clip(one.places), p)
		}
	}
	if x.held == nil {
		one.held = y.held
	} else if y.held != nil {
		one.held = new(x.held.either(*y.held))
	}
	return one
}
