package rules

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// gpuClassWorkloads holds the pods that a workload's templates become to their classes. Those pods are
// judged again when they are created, so a workload is admitted while Usher is down.
var gpuClassWorkloads = review.Kind{
	Validating: []review.Match{{Workloads: true, Optional: true, Conditions: []string{"!" + isControlled}}},
	Reads:      []schema.GroupResource{kinds.GPUClasses},
	Validate:   checkWorkloadClasses,
}

func checkWorkloadClasses(ctx context.Context, r *review.Review) error {
	kind := r.Workload()
	if kind == nil || r.Is(kinds.PodTemplates) || r.PodsAreExempt() {
		return nil
	}
	// Whatever needs the templates says so if they cannot be read.
	templates, _ := kind.Templates(ctx, r.View, r.Namespace, r.Object)
	hasClass := func(t pod.Template) bool { return gpuClassField.Get(t.Content) != nil }
	own, labelled := gpuClassField.Get(r.Object).(string)
	if labelled && len(templates) > 0 && !slices.ContainsFunc(templates, func(t pod.Template) bool { return gpuClassField.Get(t.Content) == own }) {
		r.Warn("the label %s is on the %s, where it does nothing; move it to %s",
			v1alpha1.LabelGPUClass, kind.Kind, slices.Concat(templates[0].Path, labelsField))
	}
	// A policy may yet give the pods a class.
	mayGetClass := len(templates) > 0 && slices.ContainsFunc(r.Policies.For(kinds.Pods.Resource), (*policy.Policy).Mutates)
	if !mayGetClass && !slices.ContainsFunc(templates, hasClass) {
		return nil
	}
	for _, t := range r.TemplatePods(ctx, kind) {
		if errors.Is(t.Err, pod.ErrMalformed) {
			r.Warn("%s was not judged: %v", t.Path, t.Err)
			continue
		}
		found, err := classViolations(ctx, r, t.Path, t.Pod)
		if err := cmp.Or(t.Err, err); err != nil {
			return err
		}
		existing, _ := classViolations(ctx, r, t.Path, t.Before)
		for _, violation := range found {
			if slices.Contains(existing, violation) {
				violation.Action, violation.Message = review.Warn, review.AlreadyBroken+violation.Message
			}
			r.Violate(violation)
		}
	}
	return nil
}

// classViolations says how the pod of the template at a path contradicts its class. p may be nil.
func classViolations(ctx context.Context, r *review.Review, template fieldpath.Path, p *pod.Pod) ([]review.Violation, error) {
	if p == nil {
		return nil, nil
	}
	class, named := p.Typed.Labels[v1alpha1.LabelGPUClass]
	if !named {
		return nil, nil
	}
	_, verdict, err := (&classMember{class, slices.Concat(template, gpuClassField), template}).check(ctx, r, p)
	return verdict.Violations, err
}

// gpuClassRequests warns when a new request asks for more devices than a class has free. It does not
// refuse, since an autoscaler may add nodes, and is silent when it cannot tell.
var gpuClassRequests = review.Kind{
	Resource: kinds.ProvisioningRequests,
	Reads:    []schema.GroupResource{kinds.PodTemplates, kinds.GPUClasses},
	Validate: onNewSpec(func(ctx context.Context, r *review.Review, request *provreqv1.ProvisioningRequest) error {
		sets, _, err := newPodSets(ctx, r, request)
		byClass := map[string][]pod.Set{}
		for _, set := range sets {
			if set.Pod != nil {
				name := cmp.Or(set.Pod.Typed.Labels[v1alpha1.LabelGPUClass], set.OwnLabels[v1alpha1.LabelGPUClass])
				byClass[name] = append(byClass[name], set)
			}
		}
		delete(byClass, "")
		for _, name := range slices.Sorted(maps.Keys(byClass)) {
			if class, _, _ := findGPUClass(ctx, r, name); class != nil {
				warnOfScarcity(r, class, byClass[name])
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
		resources := set.Resources()
		total, largest = pod.AddResources(total, resources), max(largest, new(resources[name]).Value()/max(set.Count, 1))
	}
	if asked := total[name]; asked.CmpInt64(*status.Free) > 0 {
		r.Warn("asks for %s %s, but GPUClass %s has %d of %d free", &asked, name, class.Name, *status.Free, *status.Total)
	} else if status.MaxFreePerNode != nil && largest > *status.MaxFreePerNode {
		r.Warn("asks for %d %s in one pod, but no node of GPUClass %s has more than %d free", largest, name, class.Name, *status.MaxFreePerNode)
	}
}
