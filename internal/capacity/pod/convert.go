package pod

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/apis/core"
	corev1conversion "k8s.io/kubernetes/pkg/apis/core/v1"

	"github.com/usher-k8s/usher/internal/kube/quantity"
)

// toInternal applies the API server's defaults to a pod, and converts it to the type that its
// plugins and strategy work on.
func toInternal(p *corev1.Pod) *core.Pod {
	sanitize(p.Spec.Overhead)
	resources := []*corev1.ResourceRequirements{p.Spec.Resources}
	for container := range podutil.ContainerIter(&p.Spec, podutil.AllContainers) {
		resources = append(resources, &container.Resources)
	}
	for _, r := range resources {
		if r != nil {
			sanitize(r.Limits)
			sanitize(r.Requests)
		}
	}
	return toInternalAsIs(p)
}

// toInternalAsIs is toInternal for a pod that is yet to be validated, whose bad quantities must stay.
func toInternalAsIs(p *corev1.Pod) *core.Pod {
	corev1conversion.SetObjectDefaults_Pod(p)
	internal := &core.Pod{}
	utilruntime.Must(corev1conversion.Convert_v1_Pod_To_core_Pod(p, internal, nil))
	return internal
}

func toExternal(internal *core.Pod) *corev1.Pod {
	p := &corev1.Pod{}
	utilruntime.Must(corev1conversion.Convert_core_Pod_To_v1_Pod(internal, p, nil))
	p.APIVersion, p.Kind = "v1", "Pod"
	return p
}

// decode fills typed. If content has fields that the type lacks, as in a cluster that is newer than
// this program, it returns them in a skeleton of their parents.
func decode(content map[string]any, typed any) (unknownFields map[string]any, _ error) {
	if err := quantity.Check(content, typed); err != nil {
		return nil, err
	}
	return decodeParsed(content, typed)
}

// decodeParsed is decode for content whose quantities are known to parse in good time.
func decodeParsed(content map[string]any, typed any) (unknownFields map[string]any, _ error) {
	err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(content, typed, true) //nolint:forbidigo // The caller vouches for it.
	if runtime.IsStrictDecodingError(err) {
		unknownFields, _ = lost(content, encode(typed, nil)).(map[string]any)
	} else if err != nil {
		return nil, malformed(err)
	}
	return unknownFields, nil
}

// malformed marks the error of a decoder. A quantity out of range is not among them: a cluster may
// make the pod all the same, so the template must not be passed over.
func malformed(err error) error {
	if errors.Is(err, quantity.ErrOutOfRange) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrMalformed, err)
}

func encode(typed any, unknownFields map[string]any) map[string]any {
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	utilruntime.Must(err)
	restore(object, unknownFields)
	return object
}

// lost returns what written has and kept lacks, or nil. An element of a list keeps its name.
func lost(written, kept any) any {
	switch kept := kept.(type) {
	case map[string]any:
		written, _ := written.(map[string]any)
		fields := map[string]any{}
		for key, value := range written {
			if known, ok := kept[key]; !ok && value != nil && !reflect.ValueOf(value).IsZero() {
				fields[key] = value
			} else if inner := lost(value, known); inner != nil {
				fields[key] = inner
			}
		}
		if len(fields) == 0 {
			return nil
		}
		if name := nameOf(kept); name != "" {
			fields["name"] = name
		}
		return fields
	case []any:
		written, _ := written.([]any)
		elements := make([]any, min(len(written), len(kept)))
		for i := range elements {
			elements[i] = lost(written[i], kept[i])
		}
		if slices.ContainsFunc(elements, func(element any) bool { return element != nil }) {
			return elements
		}
	}
	return nil
}

// restore adds to value what lost returned. It pairs the elements of a list by name, or else by position.
func restore(value, fields any) {
	switch value := value.(type) {
	case map[string]any:
		fields, _ := fields.(map[string]any)
		for key, field := range fields {
			if inner, ok := value[key]; ok {
				restore(inner, field)
			} else {
				value[key] = field
			}
		}
	case []any:
		elements, _ := fields.([]any)
		for i, element := range elements {
			if name := nameOf(element); name != "" {
				i = slices.IndexFunc(value, func(other any) bool { return nameOf(other) == name })
			}
			if i >= 0 && i < len(value) {
				restore(value[i], element)
			}
		}
	}
}

func nameOf(element any) string {
	fields, _ := element.(map[string]any)
	name, _ := fields["name"].(string)
	return name
}
