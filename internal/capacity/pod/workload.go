package pod

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// WorkloadKind is a kind that makes pods. It never changes, and is safe to share.
type WorkloadKind struct {
	// GroupKind has no Kind in a custom one, unless that comes from Workloads.For.
	schema.GroupKind
	Resource string
	// Source is nil for a built-in kind.
	Source *v1alpha1.WorkloadKind

	// owner is the apiVersion and kind that control its pods, if that is not the workload itself.
	owner    [2]string
	podSets  []podSet
	finished *expression
	// repeats is set for a kind whose pods finish, though it does not.
	repeats bool
	// complete returns an object with what its operator adds to the templates.
	complete func(object map[string]any) map[string]any
	// fetch replaces podSets in a kind that keeps its templates in another object.
	fetch fetchFunc
}

type fetchFunc func(ctx context.Context, r client.Reader, namespace string, object map[string]any) ([]Template, error)

// podSet is a v1alpha1.WorkloadPodSet, parsed.
type podSet struct {
	template fieldpath.Path
	// err is why the template's path does not parse.
	err error
	// count is nil for a single pod.
	count *expression
}

// GroupResource is the kind's resource.
func (k *WorkloadKind) GroupResource() schema.GroupResource {
	return schema.GroupResource{Group: k.Group, Resource: k.Resource}
}

// Template is one pod template of a workload.
type Template struct {
	// Name is that of the group, in a workload that names its groups.
	Name    string
	Path    fieldpath.Path
	Content map[string]any
	// Count is how many of its pods run at once, and fits an int32. If CountErr says why that is not
	// known, it is 1.
	Count    int64
	CountErr error
}

// Templates finds the templates of an object of this kind, in a stable order. A nil object has none.
// It fails for a path that does not parse, and for templates in another object that cannot be read.
func (k *WorkloadKind) Templates(ctx context.Context, r client.Reader, namespace string, object map[string]any) (templates []Template, _ error) {
	if object == nil {
		return nil, nil
	}
	if k.fetch != nil {
		return k.fetch(ctx, r, namespace, object)
	}
	if k.complete != nil {
		object = k.complete(object)
	}
	counter := newEvaluator(object)
	for _, set := range k.podSets {
		if set.err != nil {
			return nil, fmt.Errorf("correct WorkloadKind %s: %w", k.GroupResource(), set.err)
		}
		toItem, below := set.template.CutWildcard()
		for _, item := range expand(toItem, object) {
			t := Template{Name: groupName(item, object), Path: slices.Concat(item, below), Count: 1}
			t.Content, _ = t.Path.Get(object).(map[string]any)
			if t.Content == nil {
				continue
			}
			if count, err := counter.count(ctx, set.count, item); err != nil {
				t.CountErr = fmt.Errorf("the pods of %s cannot be counted: %w%s", t.Path, err, k.remedy())
			} else {
				t.Count = count
			}
			templates = append(templates, t)
		}
	}
	return templates, nil
}

// Finished reports whether an object will make no more pods. It is false for a kind that does not say.
func (k *WorkloadKind) Finished(ctx context.Context, object map[string]any) (bool, error) {
	if k.finished == nil {
		return false, nil
	}
	value, err := newEvaluator(object).evaluate(ctx, k.finished, nil)
	if err != nil {
		return false, fmt.Errorf("it cannot be told whether the workload has finished: %w%s", err, k.remedy())
	}
	return value == true, nil
}

var suspendFields = []fieldpath.Path{fieldpath.MustParse("spec.suspend"), fieldpath.MustParse("spec.runPolicy.suspend")}

// SuspendedBy returns the field that tells a workload to run no pods for now, or nil.
func SuspendedBy(workload map[string]any) fieldpath.Path {
	for _, field := range suspendFields {
		if field.Get(workload) == true {
			return field
		}
	}
	return nil
}

// IsSuspended reports whether a workload has such a field.
func IsSuspended(workload map[string]any) bool { return SuspendedBy(workload) != nil }

var deadlineFields = []fieldpath.Path{
	fieldpath.MustParse("spec.activeDeadlineSeconds"), fieldpath.MustParse("spec.runPolicy.activeDeadlineSeconds"),
	fieldpath.MustParse("spec.jobTemplate.spec.activeDeadlineSeconds"),
}

// DeadlineOf is the most seconds for which a workload says that it runs, or 0.
func DeadlineOf(workload map[string]any) int64 {
	for _, field := range deadlineFields {
		if seconds, _ := field.Get(workload).(int64); seconds > 0 {
			return seconds
		}
	}
	return 0
}

// CanFinish reports whether the kind says when an object has finished.
func (k *WorkloadKind) CanFinish() bool { return k.finished != nil }

// RunsOnce reports whether an object of the kind comes to an end.
func (k *WorkloadKind) RunsOnce() bool { return k.CanFinish() && !k.repeats }

// IsLongRunning reports whether the kind is known to keep its pods running until it is changed.
func (k *WorkloadKind) IsLongRunning() bool { return k.Source == nil && !k.CanFinish() }

func (k *WorkloadKind) remedy() string {
	if k.Source == nil {
		return ""
	}
	return "; correct the object, or WorkloadKind " + k.Source.Name
}

// expand is Path.Expand, but a [*] also reaches each value of a map.
func expand(path fieldpath.Path, object map[string]any) (paths []fieldpath.Path) {
	toItem, below := path.CutWildcard()
	if len(toItem) == 0 {
		return []fieldpath.Path{path}
	}
	for _, parent := range expand(toItem[:len(toItem)-1], object) {
		switch elements := parent.Get(object).(type) {
		case []any:
			for i := range elements {
				paths = append(paths, slices.Concat(parent.At(i), below))
			}
		case map[string]any:
			for _, key := range slices.Sorted(maps.Keys(elements)) {
				paths = append(paths, slices.Concat(parent.Child(key), below))
			}
		}
	}
	return paths
}

// groupName is the name that an element gives itself, or else its key in a map.
func groupName(item fieldpath.Path, object map[string]any) string {
	if len(item) == 0 {
		return ""
	}
	fields, _ := item.Get(object).(map[string]any)
	group, _ := fields["groupName"].(string)
	name, _ := fields["name"].(string)
	key, _ := item[len(item)-1].Key()
	return cmp.Or(group, name, key)
}
