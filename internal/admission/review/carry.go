package review

import (
	"maps"
	"reflect"
	"slices"
)

// CarryChange returns written with the change from before to after. before is another form of written,
// such as the pod of a template. What only that form has stays out of the result.
func CarryChange(written, before, after map[string]any) map[string]any {
	if reflect.DeepEqual(before, after) {
		return written
	}
	result := map[string]any{}
	maps.Copy(result, written)
	for key := range before {
		if _, kept := after[key]; !kept {
			delete(result, key)
		}
	}
	for key, value := range after {
		if !reflect.DeepEqual(before[key], value) {
			if carried, found := carryValue(written[key], before[key], value); found {
				result[key] = carried
			}
		}
	}
	return result
}

// carryValue is false if the whole change was to parts that written lacks.
func carryValue(written, before, after any) (_ any, found bool) {
	switch after := after.(type) {
	case map[string]any:
		own, _ := written.(map[string]any)
		if before, ok := before.(map[string]any); ok || len(own) > 0 {
			result := CarryChange(own, before, after)
			return result, len(result) > 0 || written != nil
		}
	case []any:
		if before, ok := before.([]any); ok {
			own, _ := written.([]any)
			result := carryList(own, before, after)
			return result, len(result) > 0 || written != nil
		}
	}
	return after, true
}

// carryList relies on an element's having the same name in each form, or else the same index.
func carryList(written, before, after []any) []any {
	result, paired := []any{}, make([]bool, len(before))
	for i, element := range after {
		j := originOf(element, before, paired)
		if j < 0 && len(before) == len(after) && !paired[i] && nameField.Get(element) == nil {
			j = i
		}
		if j < 0 {
			result = append(result, element)
			continue
		}
		paired[j] = true
		own := j
		if name := nameField.Get(before[j]); name != nil && (j >= len(written) || !reflect.DeepEqual(nameField.Get(written[j]), name)) {
			own = slices.IndexFunc(written, func(e any) bool { return reflect.DeepEqual(nameField.Get(e), name) })
		}
		switch {
		case own < 0 || own >= len(written):
		case reflect.DeepEqual(before[j], element):
			result = append(result, written[own])
		default:
			carried, _ := carryValue(written[own], before[j], element)
			result = append(result, carried)
		}
	}
	return result
}

// originOf finds the first element of before, among those not paired yet, that is the same or has the same name.
func originOf(element any, before []any, paired []bool) int {
	named := -1
	for j := range before {
		switch {
		case paired[j]:
		case reflect.DeepEqual(before[j], element):
			return j
		case named < 0 && corresponds(element, before[j], false):
			named = j
		}
	}
	return named
}
