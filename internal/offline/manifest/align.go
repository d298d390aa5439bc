package manifest

import (
	"encoding/json"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// match is how well a source or a patch accounts for a field of a built object.
type match struct {
	position
	// exact is set if it has the field, with the value that was built.
	exact bool
}

func (m match) beats(other match) bool {
	return m.depth > other.depth || m.depth == other.depth && m.exact && !other.exact
}

// mergeKeys identify the elements of a list, which a strategic merge patch may reorder.
var mergeKeys = []string{"mountPath", "devicePath", "containerPort", "port", "name", "ip"}

// align follows the rest of a path into the built object through a source or a patch. In a
// source, an element whose name kustomize rewrote is found by its index instead.
func align(at position, built any, path fieldpath.Path, isSource bool) match {
	for at.depth < len(path) {
		step := path[at.depth]
		if index, isIndex := step.Index(); isIndex {
			list, _ := path[:at.depth].Get(built).([]any)
			if index = counterpart(at.value, list, index, isSource); index < 0 {
				return match{position: at}
			}
			step = fieldpath.Path{}.At(index)[0]
		}
		if !at.step(step) {
			return match{position: at}
		}
	}
	return match{at, equal(at.value, path.Get(built))}
}

// counterpart returns the index in n of the built list's element, or -1.
func counterpart(n *yaml.Node, list []any, index int, isSource bool) int {
	if n.Kind != yaml.SequenceNode || index >= len(list) {
		return -1
	}
	same := func(element *yaml.Node) bool { return equal(unalias(element), list[index]) }
	object, _ := list[index].(map[string]any)
	key := slices.IndexFunc(mergeKeys, func(key string) bool { return object[key] != nil })
	if key >= 0 {
		same = func(element *yaml.Node) bool {
			return equal(fieldsOf(unalias(element)).get(mergeKeys[key]), object[mergeKeys[key]])
		}
	}
	if index < len(n.Content) && same(n.Content[index]) {
		return index
	}
	found := slices.IndexFunc(n.Content, same)
	if found < 0 && len(n.Content) == len(list) && (isSource || key < 0) {
		return index
	}
	return found
}

func equal(n *yaml.Node, built any) bool {
	var e encoder
	var value any
	return n != nil && e.value(n) == nil && json.Unmarshal(e.out, &value) == nil && reflect.DeepEqual(value, built)
}
