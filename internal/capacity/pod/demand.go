package pod

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	quota "k8s.io/apiserver/pkg/quota/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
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
	// Path is where a workload has the template.
	Path fieldpath.Path
}

// Requests is Count times one pod's effective request, the devices of its own claims, and one of "pods".
func (s Set) Requests() corev1.ResourceList {
	one := corev1.ResourceList{}
	if s.Pod != nil {
		one = AddResources(Requests(&s.Pod.Typed.Spec), s.Pod.Claims.Own)
	}
	one[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
	return Times(one, max(s.Count, 0))
}

// Resources is Requests, WithClaims.
func (s Set) Resources() corev1.ResourceList { return WithClaims(s.Requests(), s) }

// Demand is what an object asks for, in all and by pod set.
type Demand struct {
	Resources corev1.ResourceList
	PodSets   []Set
	// Overhead is set if some of the OverheadResources are missing from Resources, and Claims if
	// some devices are.
	Overhead, Claims *Gap
}

// DemandOf adds sets up.
func DemandOf(sets ...Set) Demand {
	demand := Demand{Resources: corev1.ResourceList{}, PodSets: sets}
	for _, set := range sets {
		demand.Resources = AddResources(demand.Resources, set.Requests())
		if set.Pod != nil {
			demand.Overhead, demand.Claims = cmp.Or(demand.Overhead, set.Pod.Gaps.Overhead()), cmp.Or(demand.Claims, set.Pod.Claims.Gap)
		}
	}
	demand.Resources = WithClaims(demand.Resources, sets...)
	return demand
}

// Requests returns what the scheduler sets aside for a pod.
func Requests(spec *corev1.PodSpec) corev1.ResourceList { return Held(&corev1.Pod{Spec: *spec}) }

// Held is Requests for a stored pod, which keeps what it had until a resize has taken that away.
func Held(stored *corev1.Pod) corev1.ResourceList {
	p := onlyResources(stored)
	held := resourcehelper.PodRequests(p, resourcehelper.PodResourcesOptions{})
	if len(p.Status.ContainerStatuses) > 0 {
		held = quota.Max(held, resourcehelper.PodRequests(onlyResources(stored), resourcehelper.PodResourcesOptions{
			UseStatusResources: true, InPlacePodLevelResourcesVerticalScalingEnabled: true,
		}))
	}
	return Times(held, 1)
}

// onlyResources copies what PodRequests reads. That adds into the storage of its argument, and would
// never finish with a quantity that is not sanitized.
func onlyResources(p *corev1.Pod) *corev1.Pod {
	requirements := func(r *corev1.ResourceRequirements) *corev1.ResourceRequirements {
		if r == nil {
			return nil
		}
		return &corev1.ResourceRequirements{Requests: Bounded(r.Requests)}
	}
	containers := func(all []corev1.Container) (copies []corev1.Container) {
		for i := range all {
			copies = append(copies, corev1.Container{Name: all[i].Name, RestartPolicy: all[i].RestartPolicy, Resources: *requirements(&all[i].Resources)})
		}
		return copies
	}
	statuses := func(all []corev1.ContainerStatus) (copies []corev1.ContainerStatus) {
		for i := range all {
			copies = append(copies, corev1.ContainerStatus{Name: all[i].Name, Resources: requirements(all[i].Resources), AllocatedResources: Bounded(all[i].AllocatedResources)})
		}
		return copies
	}
	return &corev1.Pod{
		Spec: corev1.PodSpec{
			Containers: containers(p.Spec.Containers), InitContainers: containers(p.Spec.InitContainers),
			Resources: requirements(p.Spec.Resources), Overhead: Bounded(p.Spec.Overhead),
		},
		Status: corev1.PodStatus{
			ContainerStatuses: statuses(p.Status.ContainerStatuses), InitContainerStatuses: statuses(p.Status.InitContainerStatuses),
			Resources: requirements(p.Status.Resources), AllocatedResources: Bounded(p.Status.AllocatedResources),
		},
	}
}

// SetOf returns the pods of one template of a workload.
func (f *Factory) SetOf(ctx context.Context, source Source) (set Set, err error) {
	set = Set{TemplateName: source.Template.Name, Count: source.Template.Count, Template: &corev1.PodTemplateSpec{}, Path: source.Template.Path}
	if _, err = decode(source.Template.Content, set.Template); err == nil {
		set.Pod, err = f.podWithClaims(ctx, source)
	}
	return set, err
}

// podWithClaims is the pod of a Set. An account adds nothing to a pod's size or placement, so it is read
// only if a policy may make something of it.
func (f *Factory) podWithClaims(ctx context.Context, source Source) (*Pod, error) {
	p, err := f.pod(ctx, source, f.Defaults != nil && !f.PlainDefaults)
	if err != nil {
		return nil, err
	}
	return p, f.ReadClaims(ctx, p)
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
	created, err := f.PodOfTemplate(ctx, template)
	return Set{Template: &template.Template, Pod: created, OwnLabels: template.Labels}, err
}

// PodOfTemplate returns the pod of a request's pod set that names template.
func (f *Factory) PodOfTemplate(ctx context.Context, template *corev1.PodTemplate) (*Pod, error) {
	source := SourceOfPodTemplate(encode(template, nil))
	source.wasTyped = true
	return f.podWithClaims(ctx, source)
}
