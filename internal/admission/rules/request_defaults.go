package rules

import (
	"context"
	"encoding/json"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

var (
	parametersField = fieldpath.MustParse("spec.parameters")
	defaultedField  = annotationsField.Child(v1alpha1.AnnotationDefaulted)
)

// keepDefaults records what the policies add to a new request, and puts that back on an update. A
// request's parameters cannot change, so replacing it from the file that created it would otherwise
// fail once the policy that added one is gone.
func keepDefaults(ctx context.Context, r *review.Review, object map[string]any, next review.Step) (map[string]any, error) {
	if r.Operation != admissionv1.Create {
		return next(ctx, restoreDefaulted(object, r.OldObject))
	}
	mutated, err := next(ctx, object)
	if err != nil {
		return nil, err
	}
	return recordDefaulted(object, mutated), nil
}

// recordDefaulted notes on a new request what mutation added to it.
func recordDefaulted(submitted, mutated map[string]any) map[string]any {
	// An earlier call for the same request may have added some.
	earlier := defaultedPaths(submitted)
	var added []string
	for _, path := range defaultablePaths(mutated) {
		if path.Get(submitted) == nil || slices.Contains(earlier, path.String()) {
			added = append(added, path.String())
		}
	}
	if len(added) == 0 {
		return mutated
	}
	slices.Sort(added)
	record, _ := json.Marshal(added)
	return defaultedField.With(mutated, string(record))
}

// restoreDefaulted puts back what an update left out. Labels and annotations come back only
// when the record is gone too, as after a replace, so that each can still be removed on purpose.
func restoreDefaulted(object, stored map[string]any) map[string]any {
	added, replaced := defaultedPaths(stored), defaultedField.Get(object) == nil
	for _, path := range defaultablePaths(stored) {
		isParameter := slices.Equal(path[:len(path)-1], parametersField)
		if (replaced || isParameter) && path.Get(object) == nil && slices.Contains(added, path.String()) {
			object = path.With(object, path.Get(stored))
		}
	}
	return defaultedField.With(object, defaultedField.Get(stored))
}

func defaultablePaths(object map[string]any) []fieldpath.Path {
	var paths []fieldpath.Path
	for _, parent := range []fieldpath.Path{parametersField, labelsField, annotationsField} {
		entries, _ := parent.Get(object).(map[string]any)
		for key := range entries {
			if key != v1alpha1.AnnotationDefaulted {
				paths = append(paths, parent.Child(key))
			}
		}
	}
	return paths
}

// defaultedPaths reads the record. A forged one can restore only what is stored anyway.
func defaultedPaths(object map[string]any) (paths []string) {
	record, _ := defaultedField.Get(object).(string)
	_ = json.Unmarshal([]byte(record), &paths)
	return paths
}
