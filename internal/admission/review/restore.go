package review

import (
	"maps"
	"reflect"
	"slices"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// restore gives the submitted value, with the stored one wherever mutation filled a gap in it.
// The stored value is used even if the policy's default has changed since.
func restore(submitted, mutated, stored any) any {
	switch {
	case reflect.DeepEqual(submitted, stored):
		return submitted
	case reflect.DeepEqual(mutated, submitted), reflect.DeepEqual(mutated, stored):
		return mutated
	}
	switch mutated := mutated.(type) {
	case map[string]any:
		if object, ok := submitted.(map[string]any); ok || submitted == nil {
			storedObject, _ := stored.(map[string]any)
			if restored := restoreObject(object, mutated, storedObject); len(restored) > 0 || ok {
				return restored
			}
		}
	case []any:
		if list, ok := submitted.([]any); ok {
			storedList, _ := stored.([]any)
			return restoreList(list, mutated, storedList)
		}
	}
	if submitted == nil {
		return stored
	}
	return submitted
}

func restoreObject(submitted, mutated, stored map[string]any) map[string]any {
	result := map[string]any{}
	maps.Copy(result, submitted)
	maps.Copy(result, mutated)
	for key := range result {
		result[key] = restore(submitted[key], mutated[key], stored[key])
		if value, present := submitted[key]; result[key] == nil && (!present || value != nil) {
			delete(result, key)
		}
	}
	return result
}

// restoreList follows the stored list. Where mutation adds elements, the stored ones that the
// update lacks come back in their place.
func restoreList(submitted, mutated, stored []any) []any {
	result, next := []any{}, 0
	for _, old := range stored {
		if next < len(submitted) && corresponds(submitted[next], old, len(submitted) == len(stored)) {
			element := submitted[next]
			changed := element
			if at := slices.IndexFunc(mutated, func(e any) bool { return corresponds(element, e, false) }); at >= 0 {
				changed = mutated[at]
			} else if len(mutated) == len(submitted) {
				changed = mutated[next]
			}
			result, next = append(result, restore(element, changed, old)), next+1
		} else if len(mutated) > len(submitted) {
			result = append(result, old)
		}
	}
	if next < len(submitted) {
		return submitted
	}
	return result
}

// corresponds pairs elements by name, or else by position if the lists are aligned, or by value.
func corresponds(a, b any, aligned bool) bool {
	if name := nameField.Get(a); name != nil {
		return reflect.DeepEqual(name, nameField.Get(b))
	}
	return aligned || reflect.DeepEqual(a, b)
}

var nameField = fieldpath.MustParse("name")
