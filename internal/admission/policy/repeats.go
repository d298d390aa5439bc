package policy

import (
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/go-openapi/jsonpointer"
)

// withoutRepeats drops the insertions into a list that already has all of them. That makes the
// usual patch, which appends a toleration or a sidecar, safe to run on its own result.
func withoutRepeats(operations []operation, object map[string]any) []operation {
	inserted := map[string][]any{}
	for _, op := range operations {
		if op.Op == "add" {
			inserted[path.Dir(op.Path)] = append(inserted[path.Dir(op.Path)], op.Value)
		}
	}
	for pointer, values := range inserted {
		list := listAt(object, pointer)
		rewritten := slices.ContainsFunc(operations, func(op operation) bool {
			return op.Op != "test" && strings.HasPrefix(pointer+"/", op.Path+"/") || op.Op == "remove" && path.Dir(op.Path) == pointer
		})
		if rewritten || !hasAll(list, values) {
			delete(inserted, pointer)
		}
	}
	return slices.DeleteFunc(operations, func(op operation) bool { return op.Op == "add" && inserted[path.Dir(op.Path)] != nil })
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

func hasAll(list, values []any) bool {
	if _, objects := values[0].(map[string]any); objects {
		return !slices.ContainsFunc(values, func(value any) bool {
			return !slices.ContainsFunc(list, func(element any) bool { return sameElement(element, value) })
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

// sameElement lets an element that has an identity carry more fields, since the API server adds
// defaults. In any other, such as a toleration, one more field changes the meaning.
func sameElement(element, value any) bool {
	object, _ := value.(map[string]any)
	identified := slices.ContainsFunc([]string{"name", "containerPort", "port"}, func(key string) bool { return object[key] != nil })
	return holds(element, value) && (identified || holds(value, element))
}

// holds reports whether value is part, with perhaps more fields: the API server adds defaults.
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
