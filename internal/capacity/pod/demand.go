package pod

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// Set is a number of identical pods.
type Set struct {
	TemplateName string
	Count        int64
	// Resources is Count times one pod's effective request, plus "pods".
	Resources corev1.ResourceList
	// Template is as it was written, and nil when it does not exist. Sets may
	// share one, so it must not be changed.
	Template *corev1.PodTemplateSpec
}

// Demand is what an object asks for, in all and by pod set.
type Demand struct {
	Resources corev1.ResourceList
	PodSets   []Set
}

// DemandOf returns the demand of sets in a namespace, and leaves sets unchanged. A
// set with no template demands only "pods".
func DemandOf(ctx context.Context, r client.Reader, namespace string, sets []Set) (Demand, error) {
	demand := Demand{Resources: corev1.ResourceList{}}
	resolver := resolver{reader: r, namespace: namespace}
	for _, set := range sets {
		one := corev1.ResourceList{}
		if set.Template != nil {
			spec, err := resolver.effective(ctx, &set.Template.Spec)
			if err != nil {
				return Demand{}, err
			}
			one = Requests(spec)
		}
		one[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
		set.Resources = times(one, max(set.Count, 0))
		demand.PodSets = append(demand.PodSets, set)
		demand.Resources = AddResources(demand.Resources, set.Resources)
	}
	return demand, nil
}

// Requests returns what the scheduler sets aside for one pod, given a spec
// from EffectiveSpec.
func Requests(spec *corev1.PodSpec) corev1.ResourceList {
	pod := &corev1.Pod{Spec: *spec}
	// PodRequests adds the overhead into storage that it shares with these.
	pod.Spec.Resources = spec.Resources.DeepCopy()
	return times(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}), 1)
}

// SetsOf reads the PodTemplates that a request names. It returns one Set
// for each of the request's, in order and without Resources. The sets at the
// indexes in missing have no Template.
func SetsOf(ctx context.Context, r client.Reader, pr *provreqv1.ProvisioningRequest) (sets []Set, missing []int, err error) {
	read := map[string]*corev1.PodTemplateSpec{}
	for i, set := range pr.Spec.PodSets {
		name := set.PodTemplateRef.Name
		template, seen := read[name]
		if !seen {
			if template, err = readTemplate(ctx, r, pr.Namespace, name); err != nil {
				return nil, nil, err
			}
			read[name] = template
		}
		if template == nil {
			missing = append(missing, i)
		}
		sets = append(sets, Set{TemplateName: name, Count: int64(set.Count), Template: template})
	}
	return sets, missing, nil
}

func readTemplate(ctx context.Context, r client.Reader, namespace, name string) (*corev1.PodTemplateSpec, error) {
	// A live client fails on a name that no object can have instead of reporting it absent.
	if name == "" {
		return nil, nil
	}
	var template corev1.PodTemplate
	err := r.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &template)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading PodTemplate %s/%s: %w", namespace, name, err)
	}
	return &template.Template, nil
}
