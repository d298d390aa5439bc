package review

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/kinds"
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

// podDemand is the demand of a pod or a workload. It is empty for the other kinds of Kubernetes and of
// Usher, which make no pods.
func (r *Review) podDemand(ctx context.Context, request *policy.Request, object map[string]any) (pod.Demand, error) {
	if request.Kind.Group == "" && request.Kind.Kind == "Pod" {
		p, err := pod.Decode(ctx, object, request.Gaps)
		if err != nil {
			return pod.Demand{}, err
		}
		return r.DemandOf(pod.Set{TemplateName: request.Name, Count: 1, Pod: p, Template: p.Template()}), nil
	}
	if request.SubResource == kinds.ScaleSubresource && r.Workloads.Has(request.GetResource().GroupResource()) {
		// A Scale asks for what its workload would, at that count.
		scaled := *request
		if err := r.fillInWorkload(ctx, &scaled); err != nil {
			return pod.Demand{}, fmt.Errorf("reading the workload that is being scaled: %w", err)
		}
		request, object = &scaled, scaled.Object
	}
	kind, err := r.sizedKind(ctx, request)
	if kind == nil {
		return pod.Demand{}, err
	}
	templates, err := r.countedTemplates(ctx, kind, request.Namespace, object)
	if err != nil {
		return pod.Demand{}, err
	}
	var sets []pod.Set
	for _, t := range templates {
		set, err := r.Pods.SetOf(ctx, pod.Source{Kind: kind, Workload: object, Template: t})
		if err != nil {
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

// sizedKind returns the workload kind of a request's object, and nil for one that makes no pods. It
// fails where that cannot be told, so that no policy takes an unknown demand for none.
func (r *Review) sizedKind(ctx context.Context, request *policy.Request) (*pod.WorkloadKind, error) {
	resource := request.GetResource().GroupResource()
	if r.Workloads.Has(resource) || !pod.NeedsWorkloadKind(resource) {
		return r.Workloads.For(resource, request.Kind.Kind), nil
	}
	// It may have been applied a moment ago, in the same file.
	source := &v1alpha1.WorkloadKind{}
	switch err := r.View.Get(ctx, client.ObjectKey{Name: resource.String()}, source); {
	case apierrors.IsNotFound(err), meta.IsNoMatchError(err):
		return nil, fmt.Errorf("the demand of a %s is not known; describe its pods in a WorkloadKind named %s, or leave the kind out of the policy", request.Kind.Kind, resource)
	case err != nil:
		return nil, fmt.Errorf("the demand of a %s needs the WorkloadKind %s: %w", request.Kind.Kind, resource, err)
	}
	return pod.NewWorkloads(pod.NewWorkloadKind(source)).For(resource, request.Kind.Kind), nil
}

// countedTemplates returns a workload's templates, if the count of each is known.
func (r *Review) countedTemplates(ctx context.Context, kind *pod.WorkloadKind, namespace string, object map[string]any) ([]pod.Template, error) {
	templates, err := kind.Templates(ctx, r.View, namespace, object)
	for _, t := range templates {
		err = cmp.Or(err, t.CountErr)
		if kind.Source != nil && t.Content["spec"] == nil {
			err = cmp.Or(err, fmt.Errorf("%s has no spec, so it is no pod template; correct the object, or WorkloadKind %s", t.Path, kind.Source.Name))
		}
	}
	if err == nil && len(templates) == 0 && kind.Source != nil {
		err = fmt.Errorf("no path of WorkloadKind %s leads to a pod template in this object; correct the object, or those paths", kind.Source.Name)
	}
	return templates, err
}
