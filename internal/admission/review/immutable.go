package review

import (
	"context"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// keepImmutable takes back the mutations that would make the API server refuse an update.
// Where a field cannot change, a mutation may only bring back what is stored.
func (r *Review) keepImmutable(ctx context.Context, submitted, mutated map[string]any) (map[string]any, error) {
	fields, err := r.immutableFields(ctx)
	if err != nil {
		return nil, err
	}
	for _, path := range fields.Frozen {
		value := restorer(fields.Except).restore(path, path.Get(submitted), path.Get(mutated), path.Get(r.OldObject))
		if mutated, err = path.Set(mutated, value); err != nil {
			return nil, err
		}
		// Parents that were created for the field go with it.
		for parent := path; value == nil && len(parent) > 1; {
			parent = parent[:len(parent)-1]
			if object, ok := parent.Get(mutated).(map[string]any); !ok || len(object) > 0 || parent.Get(submitted) != nil {
				break
			}
			mutated, _ = parent.Set(mutated, nil)
		}
	}
	return mutated, nil
}

func (r *Review) immutableFields(ctx context.Context) (kinds.Immutability, error) {
	if slices.ContainsFunc(r.matchingKinds((*Kind).MutatingMatches), func(k *Kind) bool { return k.Immutable }) {
		return kinds.Immutability{Frozen: []fieldpath.Path{nil}}, nil
	}
	kind := schema.GroupVersionKind(r.Kind)
	var s *kinds.Schema
	if !slices.Contains(kinds.BuiltInGroups, kind.Group) {
		var err error
		s, err = r.View.Schema(ctx, kind)
		if err != nil && !view.IsUnknown(err) {
			return kinds.Immutability{}, err
		}
	}
	return kinds.Immutable(kind.GroupKind(), s, r.OldObject), nil
}

// restorer holds the paths that may change after all.
type restorer []fieldpath.Path

// restore gives the submitted value, with the stored one wherever mutation filled a gap in it.
// The stored value is used even if the policy's default has changed since.
func (except restorer) restore(path fieldpath.Path, submitted, mutated, stored any) any {
	switch {
	case reflect.DeepEqual(submitted, stored):
		return submitted
	case reflect.DeepEqual(mutated, submitted), reflect.DeepEqual(mutated, stored),
		slices.ContainsFunc(except, func(p fieldpath.Path) bool { return slices.Equal(p, path) }):
		return mutated
	}
	switch mutated := mutated.(type) {
	case map[string]any:
		if object, ok := submitted.(map[string]any); ok || submitted == nil {
			storedObject, _ := stored.(map[string]any)
			if restored := except.restoreObject(path, object, mutated, storedObject); len(restored) > 0 || ok {
				return restored
			}
		}
	case []any:
		if list, ok := submitted.([]any); ok {
			storedList, _ := stored.([]any)
			return except.restoreList(path, list, mutated, storedList)
		}
	}
	if submitted == nil {
		return stored
	}
	return submitted
}

func (except restorer) restoreObject(path fieldpath.Path, submitted, mutated, stored map[string]any) map[string]any {
	result := map[string]any{}
	maps.Copy(result, submitted)
	maps.Copy(result, mutated)
	for key := range result {
		result[key] = except.restore(path.Child(key), submitted[key], mutated[key], stored[key])
		if value, present := submitted[key]; result[key] == nil && (!present || value != nil) {
			delete(result, key)
		}
	}
	return result
}

// restoreList follows the stored list. Where mutation adds elements, the stored ones that the
// update lacks come back in their place.
func (except restorer) restoreList(path fieldpath.Path, submitted, mutated, stored []any) []any {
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
			result, next = append(result, except.restore(path.Each(), element, changed, old)), next+1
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
