package review

import (
	"cmp"
	"context"
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// demand is what an object asks for. For a deletion, that is the old object.
func (v *review) demand(ctx context.Context, r *policy.Request) (pod.Demand, error) {
	object := r.Object
	if object == nil {
		object = r.OldObject
	}
	switch {
	case r.Kind.Group == kinds.ProvisioningRequests.Group && r.Kind.Kind == "ProvisioningRequest":
		return v.requestDemand(ctx, object)
	case r.Kind.Group == v1alpha1.GroupName && r.Kind.Kind == "Proxy" && !isExternal(object):
		return pod.Demand{Resources: corev1.ResourceList{v1alpha1.ResourceProxies: resource.MustParse("1")}}, nil
	}
	return v.podDemand(ctx, r, object)
}

func (v *review) requestDemand(ctx context.Context, object map[string]any) (pod.Demand, error) {
	request, err := decode[provreqv1.ProvisioningRequest](object)
	if err != nil {
		return pod.Demand{}, err
	}
	request.Namespace = v.in.Namespace
	sets, missing, err := pod.SetsOf(ctx, v.templates, request)
	if err != nil {
		return pod.Demand{}, err
	}
	stored := v.in.Operation != admissionv1.Create || v.audited != nil
	if !stored && len(missing) > 0 {
		return pod.Demand{}, policy.ErrNoDemand
	}
	total, err := pod.DemandOf(ctx, v.View, v.in.Namespace, sets)
	// A stored request's demand is what it was admitted with, whatever became of its templates.
	if record := budget.RecordOf(request); record != nil && stored {
		total.Resources = record.Resources
	} else if len(missing) > 0 {
		err = fmt.Errorf("PodTemplate %q no longer exists", sets[missing[0]].TemplateName)
	}
	return total, err
}

// templateReader reads each PodTemplate once, and remembers those that are missing too.
type templateReader struct {
	client.Reader
	read map[client.ObjectKey]templateResult
}

type templateResult struct {
	template corev1.PodTemplate
	err      error
}

func (r *templateReader) Get(ctx context.Context, key client.ObjectKey, object client.Object, opts ...client.GetOption) error {
	template, ok := object.(*corev1.PodTemplate)
	if !ok {
		return r.Reader.Get(ctx, key, object, opts...)
	}
	result, done := r.read[key]
	if !done {
		if result.err = r.Reader.Get(ctx, key, &result.template, opts...); result.err != nil && !apierrors.IsNotFound(result.err) {
			return result.err
		}
		if r.read == nil {
			r.read = map[client.ObjectKey]templateResult{}
		}
		r.read[key] = result
	}
	*template = result.template
	return result.err
}

// classOf is the GPU class of a template that has been read, if it has one.
func (r *templateReader) classOf(namespace, name string) string {
	template := r.read[client.ObjectKey{Namespace: namespace, Name: name}].template
	return cmp.Or(template.Template.Labels[v1alpha1.LabelGPUClass], template.Labels[v1alpha1.LabelGPUClass])
}
