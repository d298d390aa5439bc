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
		if err == nil {
			err = r.Pods.ReadClaims(ctx, p)
		}
		if err != nil {
			return pod.Demand{}, err
		}
		return r.DemandOf(pod.Set{TemplateName: request.Name, Count: 1, Pod: p, Template: p.Template()}), nil
	}
	if scaled, err := r.withWorkload(ctx, request); err != nil {
		return pod.Demand{}, err
	} else if scaled != request {
		if request, object = scaled, scaled.Object; request.GetResource().GroupResource() == kinds.ProxyPools {
			return r.demand(ctx, request)
		}
	}
	kind, err := r.sizedKind(ctx, request)
	if kind == nil {
		return pod.Demand{}, err
	}
	sets, err := r.podSets(ctx, kind, request, object)
	if err != nil {
		return pod.Demand{}, err
	}
	return r.DemandOf(sets...), nil
}

// withWorkload returns a request as it is, unless it is a write to /scale. That asks for what its
// workload would, at that count.
func (r *Review) withWorkload(ctx context.Context, request *policy.Request) (*policy.Request, error) {
	if resource := request.GetResource().GroupResource(); request.SubResource != kinds.ScaleSubresource || !r.Workloads.Has(resource) && resource != kinds.ProxyPools {
		return request, nil
	}
	scaled := *request
	if err := r.fillInWorkload(ctx, &scaled); err != nil {
		return nil, fmt.Errorf("reading the workload that is being scaled: %w", err)
	}
	return &scaled, nil
}

func (r *Review) podSets(ctx context.Context, kind *pod.WorkloadKind, request *policy.Request, object map[string]any) (sets []pod.Set, _ error) {
	templates, err := r.countedTemplates(ctx, kind, request.Namespace, object)
	if err != nil {
		return nil, err
	}
	for _, t := range templates {
		set, err := r.Pods.SetOf(ctx, pod.Source{Kind: kind, Workload: object, Template: t})
		if err != nil {
			return nil, err
		}
		set.TemplateName = cmp.Or(t.Name, request.Name)
		sets = append(sets, set)
	}
	return sets, nil
}

// SizedWorkload is a workload with the pods that it will run, and those of the version that it replaces.
type SizedWorkload struct {
	Kind          *pod.WorkloadKind
	Object        map[string]any
	Sets, OldSets []pod.Set
}

// SizeWorkload is for a write of a workload, or of its /scale. One that has finished has no pods.
func (r *Review) SizeWorkload(ctx context.Context) (*SizedWorkload, error) {
	request, err := r.withWorkload(ctx, &r.Request)
	if err != nil {
		return nil, err
	}
	w := &SizedWorkload{Kind: r.Workloads.For(request.GetResource().GroupResource(), request.Kind.Kind), Object: request.Object}
	if w.Kind == nil {
		return nil, fmt.Errorf("a %s is no workload", request.Kind.Kind)
	}
	if request.OldObject != nil {
		if finished, _ := w.Kind.Finished(ctx, request.OldObject); finished {
			return w, nil
		}
		// An old version that cannot be sized excuses nothing in the new one.
		w.OldSets, _ = r.podSets(ctx, w.Kind, request, request.OldObject)
	}
	w.Sets, err = r.podSets(ctx, w.Kind, request, request.Object)
	return w, err
}

// DemandOf adds sets up, and warns of what is missing from the sum.
func (r *Review) DemandOf(sets ...pod.Set) pod.Demand {
	demand := pod.DemandOf(sets...)
	r.WarnOfGaps(demand)
	return demand
}

// WarnOfGaps warns if the cluster lacks a RuntimeClass or a claim that belongs in a demand.
func (r *Review) WarnOfGaps(demand pod.Demand) {
	if gap := demand.Overhead; gap != nil && !view.IsUnknown(gap) {
		r.Warn("the demand has no pod overhead: %v", gap.Err)
	}
	if gap := demand.Claims; gap != nil && !view.IsUnknown(gap) {
		r.Warn("the demand may lack some devices: %v", gap.Err)
	}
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
