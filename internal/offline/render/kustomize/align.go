package kustomize

import (
	"encoding/json"
	"reflect"
	"slices"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
)

// match is how well a source or a patch accounts for a field of a built object.
type match struct {
	// node is the deepest part of the field's path that it has, at depth steps.
	node  yamldoc.Node
	depth int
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
func align(m match, built any, path fieldpath.Path, isSource bool) match {
	for ; m.depth < len(path); m.depth++ {
		var next yamldoc.Node
		if name, isKey := path[m.depth].Key(); isKey {
			next = m.node.Get(name)
		} else if index, isIndex := path[m.depth].Index(); isIndex {
			list, _ := path[:m.depth].Get(built).([]any)
			next = findElement(m.node.Elements(), list, index, isSource)
		}
		if !next.Exists() {
			return m
		}
		m.node = next
	}
	m.exact = equal(m.node, path.Get(built))
	return m
}

// findElement returns the written element that became built[index], if there is one.
func findElement(written []yamldoc.Node, built []any, index int, isSource bool) yamldoc.Node {
	if index >= len(built) {
		return yamldoc.Node{}
	}
	same := func(element yamldoc.Node) bool { return equal(element, built[index]) }
	object, _ := built[index].(map[string]any)
	key := slices.IndexFunc(mergeKeys, func(key string) bool { return object[key] != nil })
	if key >= 0 {
		same = func(element yamldoc.Node) bool { return equal(element.Get(mergeKeys[key]), object[mergeKeys[key]]) }
	}
	if index < len(written) && same(written[index]) {
		return written[index]
	}
	if found := slices.IndexFunc(written, same); found >= 0 {
		return written[found]
	}
	if len(written) == len(built) && (isSource || key < 0) {
		return written[index]
	}
	return yamldoc.Node{}
}

func equal(n yamldoc.Node, built any) bool {
	if !n.Exists() {
		return false
	}
	var value any
	encoded, problem := n.JSON()
	return problem == nil && json.Unmarshal(encoded, &value) == nil && reflect.DeepEqual(value, built)
}
