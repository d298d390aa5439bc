package fieldpath

import (
	"fmt"
	"iter"
	"slices"
)

// IsEach reports whether the step is a [*].
func (s Step) IsEach() bool { return s.index == eachStep }

// ShapeError is a value that a path cannot lead through.
type ShapeError struct{ want string }

func (e ShapeError) Error() string { return fmt.Sprintf("the value is not %s", e.want) }

// Walk yields each value that p reaches, with its own path, which holds only until the next one. A field that is
// absent or null has no value. Where the way is barred, the value is an error: a ShapeError, or one that stands in
// the object in place of what is not known.
func (p Path) Walk(value any) iter.Seq2[Path, any] {
	return func(yield func(Path, any) bool) { p.walk(p, 0, value, yield) }
}

func (p Path) walk(at Path, depth int, value any, yield func(Path, any) bool) bool {
	if _, unknown := value.(error); unknown || depth == len(p) {
		return yield(at[:depth:depth], value)
	}
	step := p[depth]
	object, isObject := value.(map[string]any)
	list, isList := value.([]any)
	switch {
	case value == nil:
	case step.index == keyStep && !isObject:
		return yield(at[:depth:depth], ShapeError{"an object"})
	case step.index == keyStep:
		child := object[step.key]
		return child == nil || p.walk(at, depth+1, child, yield)
	case !isList:
		return yield(at[:depth:depth], ShapeError{"a list"})
	case len(list) == 0:
	case step.index == eachStep:
		at = slices.Clone(at)
		for i, element := range list {
			if at[depth].index = i; !p.walk(at, depth+1, element, yield) {
				return false
			}
		}
	case step.index < len(list):
		return p.walk(at, depth+1, list[step.index], yield)
	}
	return true
}
