package review

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/internal/admission/policy"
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
	var templates []pod.Template
	if kind := r.Workloads.For(request.GetResource().GroupResource(), request.Kind.Kind); kind != nil {
		var err error
		if templates, err = kind.Templates(ctx, r.View, request.Namespace, object); err != nil {
			return pod.Demand{}, err
		}
	} else if request.Kind.Group == "" && request.Kind.Kind == "Pod" {
		templates = []pod.Template{{Count: 1, Content: object}}
	} else {
		return pod.Demand{}, nil
	}
	sets := make([]pod.Set, len(templates))
	for i, t := range templates {
		template, err := pod.DecodeTemplate(t.Content)
		if err := cmp.Or(t.CountErr, err); err != nil {
			return pod.Demand{}, err
		}
		sets[i] = pod.Set{TemplateName: cmp.Or(t.Name, request.Name), Count: t.Count, Template: template}
	}
	return pod.DemandOf(ctx, r.View, request.Namespace, sets)
}
