package pod

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// Pod returns the pod that a template would become, as it would reach a mutating webhook: with a
// name, an owner, and the defaults of the API server, its admission plugins and LimitRanges.
func (k *WorkloadKind) Pod(ctx context.Context, r client.Reader, namespace string, workload map[string]any, t *Template) (map[string]any, error) {
	parent := unstructured.Unstructured{Object: workload}
	name := cmp.Or(parent.GetName(), strings.TrimSuffix(parent.GetGenerateName(), "-"))

	metadata := map[string]any{"namespace": namespace, "generateName": name + "-", "name": name + "-xxxxx"}
	written, _ := t.Content["metadata"].(map[string]any)
	if labels := k.podLabels(written["labels"], name); len(labels) > 0 {
		metadata["labels"] = labels
	}
	for _, key := range []string{"annotations", "finalizers"} {
		if written[key] != nil {
			metadata[key] = written[key]
		}
	}
	if k.GroupResource() != kinds.PodTemplates {
		metadata["ownerReferences"] = []any{map[string]any{
			"apiVersion": cmp.Or(k.owner[0], parent.GetAPIVersion()), "kind": k.ownerKind(),
			"name": name, "uid": string(parent.GetUID()), "controller": true,
		}}
	}
	spec, _ := t.Content["spec"].(map[string]any)

	pod, err := apiserver.DefaultPod(map[string]any{"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": admitted(spec)})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return WithLimitRanges(ctx, r, namespace, pod)
}

func (k *WorkloadKind) ownerKind() string { return cmp.Or(k.owner[1], k.Kind) }

// WithLimitRanges gives a pod's containers the default resources of its namespace.
func WithLimitRanges(ctx context.Context, r client.Reader, namespace string, pod map[string]any) (map[string]any, error) {
	effective, err := EffectiveSpec(ctx, r, namespace, &corev1.PodSpec{Containers: make([]corev1.Container, 1)})
	if err != nil {
		return nil, err
	}
	defaults := effective.Containers[0].Resources
	for _, containers := range []string{"initContainers", "containers"} {
		resources := fieldpath.MustParse("spec").Child(containers).Each().Child("resources")
		for field, quantities := range map[string]corev1.ResourceList{"requests": defaults.Requests, "limits": defaults.Limits} {
			for name, quantity := range quantities {
				setIfAbsent := func(current any) (any, bool, error) { return quantity.String(), current == nil, nil }
				if pod, _, err = resources.Child(field).Child(string(name)).Edit(pod, setIfAbsent); err != nil {
					return nil, err
				}
			}
		}
	}
	return pod, nil
}

// DecodeTemplate reads the metadata and spec of a template or a pod.
func DecodeTemplate(content map[string]any) (*corev1.PodTemplateSpec, error) {
	template := &corev1.PodTemplateSpec{}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(content, template); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return template, nil
}

// ErrMalformed is for a template that no pod can be made from, which a loose CRD lets through.
var ErrMalformed = errors.New("the pod template has a value of the wrong type")
