package screen

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/usher-k8s/usher/internal/admission/policy/cost"
)

// sizeTree has the places whose sizes are tested, each under the step that leads to it.
type sizeTree struct {
	children map[cost.Step]*sizeTree
	// class is set if the size of the value itself is tested.
	class string
	sized bool
}

// add also limits each list or map that a test has to loop over.
func (t *sizeTree) add(place cost.Place) {
	for i, step := range place {
		if step.Kind != cost.Named {
			t.class, t.sized = place[:i].Class(), true
		}
		if t.children == nil {
			t.children = map[cost.Step]*sizeTree{}
		}
		if t.children[step] == nil {
			t.children[step] = &sizeTree{}
		}
		t = t.children[step]
	}
	t.class, t.sized = place.Class(), true
}

func (t *sizeTree) steps() []cost.Step {
	return slices.SortedFunc(maps.Keys(t.children), func(a, b cost.Step) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) })
}

// limitFunc gives the limit for a class, of which a place has this shape.
type limitFunc func(class string, s shape) int

// test is CEL that cannot fail, and that is true if no place of a request is over its limit.
func (t *sizeTree) test(in *inputs, limit limitFunc) string {
	var tests []string
	for _, step := range t.steps() {
		tests = append(tests, t.children[step].testOf(step.Name, in.shapes[step.Name], 0, limit))
	}
	return and(tests...)
}

func (t *sizeTree) testOf(value string, s shape, depth int, limit limitFunc) string {
	// where applies a test only to a value of one of the kinds.
	where := func(test string, kinds ...kind) string {
		switch {
		case test == "true" || s.is(kinds...) && len(s) > 0 || s.has(requestKind):
			return test
		case s.mayBe(kinds...):
			return or(not(hasKind(value, kinds...)), test)
		}
		return "true"
	}
	variable := "s" + strconv.Itoa(depth)
	each := func(child *sizeTree, element string, inner shape) string {
		if test := child.testOf(element, inner, depth+1, limit); test != "true" {
			return loop(value, "all", variable, test)
		}
		return "true"
	}

	var tests []string
	if t.sized {
		if most := limit(t.class, s); !s.has(requestKind) {
			tests = append(tests, where(fmt.Sprintf("(size(%s) <= %d)", value, most), sizedKinds...))
		}
	}
	for _, step := range t.steps() {
		switch child := t.children[step]; step.Kind {
		case cost.Iterated:
			tests = append(tests, where(each(child, variable, s.iterated()), listKind, mapKind))
		case cost.Indexed:
			tests = append(tests, where(each(child, variable, s.contents(listKind)), listKind),
				where(each(child, value+"["+variable+"]", s.contents(mapKind)), mapKind))
		default:
			direct, _, exists := access(value, step.Name)
			found, present := s.field(step.Name)
			test := child.testOf(direct, found, depth, limit)
			if !present && test != "true" {
				test = or(not(exists), test)
			}
			tests = append(tests, where(test, mapKind))
		}
	}
	return and(tests...)
}

// usualSize is one that most values of a shape stay within. No limit is lower.
func usualSize(s shape) int {
	switch {
	case slices.ContainsFunc(s, func(f form) bool { return f.kind == stringKind && !f.short }):
		return 96
	case s.has(anyKind):
		return 16
	case s.has(sizedKinds...):
		return 8
	}
	return 1
}

// maxLoops bounds how deep the tests of sizes are nested, since each level may double their length.
const maxLoops = 6

// loops is how deep the tests nest their loops.
func (t *sizeTree) loops() (deepest int) {
	for step, child := range t.children {
		depth := child.loops()
		if step.Kind != cost.Named {
			depth++
		}
		deepest = max(deepest, depth)
	}
	return deepest
}
