package member

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// fieldManager owns the fields that Works apply.
const fieldManager = "usher-work"

// controllerManagers are the field managers of Kubernetes' own controllers. k3s runs them under its own name.
var controllerManagers = []string{"kube-controller-manager", "clusterrole-aggregation-controller", "kube-scheduler", "kubelet", "kueue", "k3s"}

func managedFields(object *unstructured.Unstructured) (entries []map[string]any) {
	value, _, _ := unstructured.NestedFieldNoCopy(object.Object, "metadata", "managedFields")
	list, _ := value.([]any)
	for _, entry := range list {
		if entry, ok := entry.(map[string]any); ok {
			entries = append(entries, entry)
		}
	}
	return entries
}

func isOurs(entry map[string]any) bool {
	return entry["manager"] == fieldManager && entry["operation"] == string(metav1.ManagedFieldsOperationApply)
}

func isControllers(entry map[string]any) bool {
	manager, _ := entry["manager"].(string)
	return slices.Contains(controllerManagers, manager) && entry["subresource"] != "status"
}

// AppliedFields returns the set of fields that a Work's apply still owns in an object. Whoever
// changes or removes one of them takes it out of the set.
func AppliedFields(object *unstructured.Unstructured) any {
	entries := managedFields(object)
	if i := slices.IndexFunc(entries, isOurs); i >= 0 {
		return entries[i]["fieldsV1"]
	}
	return nil
}

// WithoutControlled returns a copy of desired without the fields that Kubernetes' controllers have
// taken over in current, which may be nil. It reports whether there are any.
func WithoutControlled(desired, current *unstructured.Unstructured) (_ *unstructured.Unstructured, found bool) {
	desired = desired.DeepCopy()
	// Even the first apply would empty such a role for a moment, if it exists.
	if _, has := desired.Object["rules"]; has && desired.GetKind() == "ClusterRole" && desired.Object["aggregationRule"] != nil {
		delete(desired.Object, "rules")
		found = true
	}
	if current == nil {
		return desired, found
	}
	ours, _ := AppliedFields(current).(map[string]any)
	for _, entry := range managedFields(current) {
		if theirs, _ := entry["fieldsV1"].(map[string]any); isControllers(entry) {
			found = removeFields(desired.Object, theirs, ours) || found
		}
	}
	return desired, found
}

// removeFields deletes from a value the fields that are in one FieldsV1 set and not in the other.
func removeFields(value any, theirs, ours map[string]any) (removed bool) {
	for step, below := range theirs {
		theirsBelow, _ := below.(map[string]any)
		oursBelow, shared := ours[step].(map[string]any)
		if key, ok := strings.CutPrefix(step, "k:"); ok {
			removed = removeFields(elementWithKey(value, key), theirsBelow, oursBelow) || removed
			continue
		}
		fields, _ := value.(map[string]any)
		name, ok := strings.CutPrefix(step, "f:")
		if _, set := fields[name]; !ok || !set {
			continue
		}
		if len(theirsBelow) > 0 {
			removed = removeFields(fields[name], theirsBelow, oursBelow) || removed
		} else if !shared {
			delete(fields, name)
			removed = true
		}
	}
	return removed
}

// elementWithKey finds the element of a list that a FieldsV1 key names. A manifest may leave out a key field that has a default.
func elementWithKey(list any, key string) any {
	var wanted map[string]any
	elements, _ := list.([]any)
	if json.Unmarshal([]byte(key), &wanted) != nil {
		return nil
	}
	for _, element := range elements {
		fields, _ := element.(map[string]any)
		matches := true
		for name, value := range wanted {
			own, set := fields[name]
			if number, ok := own.(int64); ok {
				own = float64(number)
			}
			matches = matches && (!set || reflect.DeepEqual(own, value))
		}
		if matches {
			return element
		}
	}
	return nil
}
