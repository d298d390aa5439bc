package check

import (
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
)

// contextNamespace returns the context's version of a Namespace of the input, or nil.
func (r *run) contextNamespace(it *item) *item {
	if versions := r.context.get(it.id()); it.gvk.GroupKind() == namespaceKind && versions != nil {
		return versions[0]
	}
	return nil
}

// mergeNamespace gives a Namespace the labels and annotations that the context has for it, and that
// applying it would leave alone. It warns of each label that it changes.
func (r *run) mergeNamespace(it *item) {
	held := r.contextNamespace(it)
	if held == nil {
		return
	}
	if versions := distinct(r.context.get(it.id())); len(versions) > 1 {
		it.leaveUndecided("%v", ambiguous(versions))
	}
	var written, before map[string]any
	if json.Unmarshal(it.data, &written) != nil || json.Unmarshal(held.data, &before) != nil {
		return
	}
	metadata, _ := written["metadata"].(map[string]any)
	for _, field := range []string{"labels", "annotations"} {
		merged, _, _ := unstructured.NestedMap(before, "metadata", field)
		changes, ok := metadata[field].(map[string]any)
		if len(merged) == 0 || !ok && metadata[field] != nil {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(changes)) {
			if old, had := merged[key]; had && field == "labels" && !reflect.DeepEqual(old, changes[key]) {
				it.warn("changes the label %s, which is %q under --policies, and so which rules apply here", key, old)
			}
			if merged[key] = changes[key]; changes[key] == nil {
				delete(merged, key)
			}
		}
		metadata[field] = merged
	}
	it.data, _ = json.Marshal(written) // It was decoded from JSON.
}

// judgeRelabelling adds what policies deny in the update from the context's Namespace to the input's.
// Without a cluster it is not known whether that one exists yet, so both requests have to pass.
func (c *checker) judgeRelabelling(ctx context.Context, it *item, create policy.Request) {
	held := c.contextNamespace(it)
	if held == nil || held.content() == nil || create.Operation != admissionv1.Create {
		return
	}
	update := create
	update.Operation = admissionv1.Update
	update.OldObject, _ = c.files.server.Prepare(it.kind, held.content(), nil)
	verdict := c.reviewer.Validate(ctx, update)
	verdict.Violations = slices.DeleteFunc(verdict.Violations, func(v review.Violation) bool { return v.Action != review.Deny })
	it.note(it.result, verdict)
}

// keepsLabels reports whether a Namespace has every label of an earlier version.
func keepsLabels(namespace, earlier map[string]any) bool {
	now := labelsOf(namespace)
	for key, value := range labelsOf(earlier) {
		if kept, ok := now[key]; !ok || kept != value {
			return false
		}
	}
	return namespace != nil
}
