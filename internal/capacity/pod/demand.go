package pod

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// Set is a number of identical pods. Sets may share a Template and a Pod, so neither may be changed.
type Set struct {
	TemplateName string
	Count        int64
	// Template is as it was written, and Pod is what it becomes. Both are nil if it does not exist.
	Template *corev1.PodTemplateSpec
	Pod      *Pod
	// OwnLabels are those of a PodTemplate itself.
	OwnLabels map[string]string
}

// Resources is Count times one pod's effective request, plus "pods".
func (s Set) Resources() corev1.ResourceList {
	one := corev1.ResourceList{}
	if s.Pod != nil {
		one = Requests(&s.Pod.Typed.Spec)
	}
	one[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
	return times(one, max(s.Count, 0))
}

// Demand is what an object asks for, in all and by pod set.
type Demand struct {
	Resources corev1.ResourceList
	PodSets   []Set
	// Overhead is set if some of the OverheadResources are missing from Resources.
	Overhead *Gap
}

// DemandOf adds sets up.
func DemandOf(sets ...Set) Demand {
	demand := Demand{Resources: corev1.ResourceList{}, PodSets: sets}
	for _, set := range sets {
		demand.Resources = AddResources(demand.Resources, set.Resources())
		if set.Pod != nil {
			demand.Overhead = cmp.Or(demand.Overhead, set.Pod.Gaps.Overhead())
		}
	}
	return demand
}

// Requests returns what the scheduler sets aside for a pod.
func Requests(spec *corev1.PodSpec) corev1.ResourceList {
	pod := &corev1.Pod{Spec: *spec}
	// PodRequests adds the overhead into storage that it shares with these.
	pod.Spec.Resources = spec.Resources.DeepCopy()
	return times(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}), 1)
}

// SetOf returns the pods of one template of a workload.
func (f *Factory) SetOf(ctx context.Context, source Source) (set Set, err error) {
	set = Set{TemplateName: source.Template.Name, Count: source.Template.Count, Template: &corev1.PodTemplateSpec{}}
	if _, err = decode(source.Template.Content, set.Template); err == nil {
		set.Pod, err = f.Pod(ctx, source)
	}
	return set, err
}

// SetsOf returns a Set for each of a request's pod sets, in order. Those at the indexes in missing
// name a PodTemplate that does not exist.
func (f *Factory) SetsOf(ctx context.Context, request *provreqv1.ProvisioningRequest) (sets []Set, missing []int, _ error) {
	for i, podSet := range request.Spec.PodSets {
		name := podSet.PodTemplateRef.Name
		set, known := f.byTemplateName[name]
		if !known {
			var err error
			if set, err = f.readSet(ctx, name); err != nil {
				return nil, nil, err
			}
			if f.byTemplateName == nil {
				f.byTemplateName = map[string]Set{}
			}
			f.byTemplateName[name] = set
		}
		if set.Template == nil {
			missing = append(missing, i)
		}
		set.TemplateName, set.Count = name, int64(podSet.Count)
		sets = append(sets, set)
	}
	return sets, missing, nil
}

func (f *Factory) readSet(ctx context.Context, name string) (Set, error) {
	template := &corev1.PodTemplate{}
	if err := f.get(ctx, client.ObjectKey{Namespace: f.Namespace, Name: name}, template); apierrors.IsNotFound(err) {
		return Set{}, nil
	} else if err != nil {
		return Set{}, fmt.Errorf("reading PodTemplate %s/%s: %w", f.Namespace, name, err)
	}
	created, err := f.Pod(ctx, SourceOfPodTemplate(encode(template, nil)))
	return Set{Template: &template.Template, Pod: created, OwnLabels: template.Labels}, err
}
