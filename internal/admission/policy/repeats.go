package policy

import (
	"path"
	"reflect"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/go-openapi/jsonpointer"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// builtIn has the schemas and defaults of the built-in kinds, so that those take no call to a cluster.
var builtIn = apiserver.New(apiserver.Options{})

// withoutRepeats drops the insertions of what a list has already. That makes the usual patch, which
// appends a toleration or a sidecar, safe to run on its own result, whatever the API server, another
// webhook or another policy has made of that since.
func (r *run) withoutRepeats(operations []operation) []operation {
	inserted := map[string][]any{}
	for _, op := range operations {
		if op.Op == "add" {
			inserted[path.Dir(op.Path)] = append(inserted[path.Dir(op.Path)], op.Value)
		}
	}
	isRepeat := map[string]func(value any) bool{}
	for pointer, values := range inserted {
		list := listAt(r.in.Object, pointer)
		if len(list) == 0 || slices.ContainsFunc(operations, func(op operation) bool {
			return op.Op != "test" && strings.HasPrefix(pointer+"/", op.Path+"/") || op.Op == "remove" && path.Dir(op.Path) == pointer
		}) {
			continue
		}
		shape := r.shapeAt(pointer)
		if keys, keyed := shape.Keys(); keyed {
			isRepeat[pointer] = func(value any) bool {
				return slices.ContainsFunc(list, func(element any) bool { return sameKey(shape.Element(), keys, element, value) })
			}
		} else if hasAll(shape.Element(), list, values) || r.hasAllOnceDefaulted(pointer, list, values) {
			isRepeat[pointer] = func(any) bool { return true }
		}
	}
	return slices.DeleteFunc(operations, func(op operation) bool {
		repeats := isRepeat[path.Dir(op.Path)]
		return op.Op == "add" && repeats != nil && repeats(op.Value)
	})
}

// listAt returns the list at a JSON pointer, or nil.
func listAt(object map[string]any, pointer string) []any {
	parsed, err := jsonpointer.New(pointer)
	if err != nil {
		return nil
	}
	value, _, _ := parsed.Get(object)
	list, _ := value.([]any)
	return list
}

// shapeAt says nothing certain for a kind whose schema cannot be had. Its lists count as unkeyed.
func (r *run) shapeAt(pointer string) (shape kinds.Shape) {
	var s *kinds.Schema
	if kind := schema.GroupVersionKind(r.in.Kind); slices.Contains(kinds.BuiltInGroups, kind.Group) {
		s, _ = builtIn.Schema(kind)
	} else {
		s, _ = r.in.view.Schema(r.ctx, kind)
	}
	if s == nil {
		return shape
	}
	shape = s.Root()
	for _, token := range strings.Split(pointer, "/")[1:] {
		shape = shape.Child(jsonpointer.Unescape(token))
	}
	return shape
}

// sameKey compares whole values in a set, which has no keys.
func sameKey(shape kinds.Shape, keys []string, element, value any) bool {
	if len(keys) == 0 {
		return reflect.DeepEqual(shape.WithDefaults(element), shape.WithDefaults(value))
	}
	a, _ := shape.WithDefaults(element).(map[string]any)
	b, _ := shape.WithDefaults(value).(map[string]any)
	return !slices.ContainsFunc(keys, func(key string) bool { return !holds(a[key], b[key]) || !holds(b[key], a[key]) })
}

// hasAllOnceDefaulted compares the elements of a built-in kind as the API server would store them,
// with the defaults that no schema states and with quantities in their canonical form.
func (r *run) hasAllOnceDefaulted(pointer string, list, values []any) bool {
	if !slices.Contains(kinds.BuiltInGroups, r.in.Kind.Group) {
		return false
	}
	kind, err := builtIn.Kind(schema.GroupVersionKind(r.in.Kind))
	if err != nil || !kind.Known {
		return false
	}
	both, err := applyOperations([]operation{{Op: "replace", Path: pointer, Value: slices.Concat(list, values)}}, r.in.Object, jsonpatch.ApplyOptions{})
	if err != nil {
		return false
	}
	both, _ = builtIn.Redefault(kind, both)
	stored := listAt(both, pointer)
	return len(stored) == len(list)+len(values) && hasAll(kinds.Shape{}, stored[:len(list)], stored[len(list):])
}

func hasAll(shape kinds.Shape, list, values []any) bool {
	if _, objects := values[0].(map[string]any); objects {
		return !slices.ContainsFunc(values, func(value any) bool {
			value = shape.WithDefaults(value)
			return !slices.ContainsFunc(list, func(element any) bool { return sameElement(shape.WithDefaults(element), value) })
		})
	}
	// Scalars, such as a flag and its value, mean something only next to each other.
	for i := 0; i+len(values) <= len(list); i++ {
		if reflect.DeepEqual(list[i:i+len(values)], values) {
			return true
		}
	}
	return false
}

// sameElement lets an element that has an identity carry more fields, since an operator's webhook may
// add defaults. In any other, such as a toleration, one more field changes the meaning.
func sameElement(element, value any) bool {
	object, _ := value.(map[string]any)
	identified := slices.ContainsFunc([]string{"name", "containerPort", "port"}, func(key string) bool { return object[key] != nil })
	return holds(element, value) && (identified || holds(value, element))
}

// holds reports whether value is part, with perhaps more fields.
func holds(value, part any) bool {
	switch part := part.(type) {
	case map[string]any:
		object, ok := value.(map[string]any)
		for key, field := range part {
			ok = ok && holds(object[key], field)
		}
		return ok
	case []any:
		list, _ := value.([]any)
		return len(list) >= len(part) && slices.EqualFunc(list[:len(part)], part, holds)
	}
	// The API server also drops most fields that have their zero value.
	return value == part || value == nil && reflect.ValueOf(part).IsZero()
}
