package review

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/pod"
)

// Demand is what the request's object asks for.
func (r *Review) Demand(ctx context.Context) (pod.Demand, error) { return r.demand(ctx, &r.Request) }

// demand is what the object of this request, or of one that it implies, asks for. For a deletion,
// that is the old object.
func (r *Review) demand(ctx context.Context, request *policy.Request) (pod.Demand, error) {
	object := request.Object
	if object == nil {
		object = request.OldObject
	}
	for i := range r.settings.Kinds {
		if kind := &r.settings.Kinds[i]; kind.Demand != nil && kind.Type.GroupKind() == schema.GroupVersionKind(request.Kind).GroupKind() {
			return kind.Demand(ctx, r, object)
		}
	}
	return r.podDemand(ctx, request, object)
}

// podDemand is the demand of a pod or a workload, and empty for anything else.
func (r *Review) podDemand(ctx context.Context, request *policy.Request, object map[string]any) (pod.Demand, error) {
	if request.Kind.Group == "" && request.Kind.Kind == "Pod" {
		p, err := pod.Decode(ctx, object, request.Gaps)
		if err != nil {
			return pod.Demand{}, err
		}
		return r.DemandOf(pod.Set{TemplateName: request.Name, Count: 1, Pod: p, Template: p.Template()}), nil
	}
	kind := r.Workloads.For(request.GetResource().GroupResource(), request.Kind.Kind)
	if kind == nil {
		return pod.Demand{}, nil
	}
	templates, err := kind.Templates(ctx, r.View, request.Namespace, object)
	if err != nil {
		return pod.Demand{}, err
	}
	var sets []pod.Set
	for _, t := range templates {
		set, err := r.Pods.SetOf(ctx, pod.Source{Kind: kind, Workload: object, Template: t})
		if err := cmp.Or(t.CountErr, err); err != nil {
			return pod.Demand{}, err
		}
		set.TemplateName = cmp.Or(t.Name, request.Name)
		sets = append(sets, set)
	}
	return r.DemandOf(sets...), nil
}

// DemandOf adds sets up, and warns if the cluster lacks a RuntimeClass whose overhead belongs in the sum.
func (r *Review) DemandOf(sets ...pod.Set) pod.Demand {
	demand := pod.DemandOf(sets...)
	if demand.Overhead != nil && !view.IsUnknown(demand.Overhead) {
		r.Warn("the demand has no pod overhead: %v", demand.Overhead.Err)
	}
	return demand
}
