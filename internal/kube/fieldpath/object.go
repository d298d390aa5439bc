package fieldpath

import (
	"fmt"
	"maps"
	"slices"
)

// Get returns the value at p, or nil. A [*] gives a list with a value for each element.
func (p Path) Get(value any) any {
	for i, step := range p {
		if step.index == keyStep {
			object, _ := value.(map[string]any)
			value = object[step.key]
			continue
		}
		list, _ := value.([]any)
		if step.index == eachStep {
			values := make([]any, len(list))
			for j, element := range list {
				values[j] = p[i+1:].Get(element)
			}
			return values
		}
		if step.index >= len(list) {
			return nil
		}
		value = list[step.index]
	}
	return value
}

// Expand returns p once for each element that its [*] steps reach in value.
func (p Path) Expand(value any) []Path {
	at := slices.Index(p, Step{index: eachStep})
	if at < 0 {
		return []Path{p}
	}
	list, _ := p[:at].Get(value).([]any)
	var paths []Path
	for i := range list {
		paths = append(paths, append(p[:at].At(i), p[at+1:]...).Expand(value)...)
	}
	return paths
}

// Edit returns object with each value at p replaced by what edit makes of it. An absent value
// is nil. Missing parents are created, but lists and their elements are not. The result shares
// with object whatever did not change, and object itself is left alone.
func (p Path) Edit(object map[string]any, edit EditFunc) (edited map[string]any, changed bool, err error) {
	result, changed, err := p.edit(0, object, edit)
	if err != nil || !changed {
		return object, false, err
	}
	edited, _ = result.(map[string]any)
	return edited, true, nil
}

// EditFunc gives the value that replaces current, if it is to change. Nil removes a key.
type EditFunc func(current any) (value any, change bool, err error)

// Set returns object with value at p. Nil removes the key.
func (p Path) Set(object map[string]any, value any) (map[string]any, error) {
	edited, _, err := p.Edit(object, func(current any) (any, bool, error) {
		return value, value != nil || current != nil, nil
	})
	return edited, err
}

func (p Path) edit(depth int, value any, edit EditFunc) (any, bool, error) {
	if depth == len(p) {
		return edit(value)
	}
	step := p[depth]
	if step.index != keyStep {
		return p.editList(depth, value, edit)
	}
	object, ok := value.(map[string]any)
	if !ok && value != nil {
		return nil, false, fmt.Errorf("%s is not an object, so it has no field %s", p[:depth], step.key)
	}
	child, changed, err := p.edit(depth+1, object[step.key], edit)
	if err != nil || !changed {
		return nil, false, err
	}
	edited := make(map[string]any, len(object)+1)
	maps.Copy(edited, object)
	edited[step.key] = child
	if child == nil {
		delete(edited, step.key)
	}
	return edited, true, nil
}

func (p Path) editList(depth int, value any, edit EditFunc) (any, bool, error) {
	list, ok := value.([]any)
	if !ok && value != nil {
		return nil, false, fmt.Errorf("%s is not a list", p[:depth])
	}
	var edited []any
	for i, element := range list {
		if index := p[depth].index; index != eachStep && index != i {
			continue
		}
		child, changed, err := p.edit(depth+1, element, edit)
		if err != nil {
			return nil, false, err
		}
		if changed {
			if edited == nil {
				edited = slices.Clone(list)
			}
			edited[i] = child
		}
	}
	return edited, edited != nil, nil
}

// With is Set that leaves alone an object of the wrong shape, which the API server refuses anyway.
func (p Path) With(object map[string]any, value any) map[string]any {
	object, _ = p.Set(object, value)
	return object
}
