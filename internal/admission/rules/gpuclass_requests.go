package rules

import (
	"cmp"
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// gpuClassRequests warns when a new request asks for more devices than a class has free. It does not
// refuse, since an autoscaler may add nodes, and is silent when it cannot tell.
var gpuClassRequests = review.Kind{
	Resource: kinds.ProvisioningRequests,
	Reads:    []schema.GroupResource{kinds.PodTemplates, kinds.GPUClasses},
	Validate: onNewSpec(func(ctx context.Context, r *review.Review, request *provreqv1.ProvisioningRequest) error {
		sets, _, err := newPodSets(ctx, r, request)
		byClass := map[string][]pod.Set{}
		for _, set := range sets {
			var template corev1.PodTemplate
			if set.Template != nil && r.Templates.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: set.TemplateName}, &template) == nil {
				name := cmp.Or(template.Template.Labels[v1alpha1.LabelGPUClass], template.Labels[v1alpha1.LabelGPUClass])
				byClass[name] = append(byClass[name], set)
			}
		}
		delete(byClass, "")
		for _, name := range slices.Sorted(maps.Keys(byClass)) {
			if class, _, _ := findGPUClass(ctx, r, name); class != nil {
				total, _ := pod.DemandOf(ctx, r.View, r.Namespace, byClass[name])
				warnOfScarcity(r, class, total.PodSets)
			}
		}
		return err
	}),
}

func warnOfScarcity(r *review.Review, class *v1alpha1.GPUClass, sets []pod.Set) {
	status, name := class.Status, class.Spec.ResourceName
	if status.Free == nil || status.Total == nil {
		return
	}
	var total corev1.ResourceList
	var largest int64
	for _, set := range sets {
		total, largest = pod.AddResources(total, set.Resources), max(largest, new(set.Resources[name]).Value()/max(set.Count, 1))
	}
	if asked := total[name]; asked.CmpInt64(*status.Free) > 0 {
		r.Warn("asks for %s %s, but GPUClass %s has %d of %d free", &asked, name, class.Name, *status.Free, *status.Total)
	} else if status.MaxFreePerNode != nil && largest > *status.MaxFreePerNode {
		r.Warn("asks for %d %s in one pod, but no node of GPUClass %s has more than %d free", largest, name, class.Name, *status.MaxFreePerNode)
	}
}
