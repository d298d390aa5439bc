package policy

import (
	"context"
	"errors"
	"fmt"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/cel/common"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/admission/policy/cost"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/admission/view/lookup"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// ErrNoDemand stands for the demand of a new request whose templates are missing. A built-in rule
// reports those, so what needs the demand is left out, and is no violation of its own.
var ErrNoDemand = errors.New("a PodTemplate is missing")

// DemandFunc gives the demand of a request's object.
type DemandFunc func(context.Context, *Request) (pod.Demand, error)

// Input is a request and what policies look up for it, each thing at most once. It is not safe
// for concurrent use.
type Input struct {
	Request
	*surroundings

	demand       lazy[ref.Val]
	replicasPath lazy[fieldpath.Path]
	// impliedBy is the request that the API server got, if this one only stands for it.
	impliedBy *Input
	stored    *Input
	sizes     *cost.Sizes
}

// surroundings are the same for every object that is judged in the course of one request.
type surroundings struct {
	view view.View
	// received is the request itself, for which the others stand.
	received       *Request
	demandOf       DemandFunc
	namespace      lazy[*corev1.Namespace]
	namespaceValue lazy[ref.Val]
	authorizer     lazy[authorizer.UnconditionalAuthorizer]
	lookups        map[lookup.Query]openedLookup
}

// NewInput prepares a request for evaluation.
func NewInput(request Request, cluster view.View, demandOf DemandFunc) *Input {
	in := &Input{Request: request, surroundings: &surroundings{view: cluster, demandOf: demandOf}}
	in.received = &in.Request
	return in
}

// For returns the input for another request in the same namespace.
func (in *Input) For(request Request) *Input {
	return &Input{Request: request, surroundings: in.surroundings}
}

// Implies returns the input for a request that this one amounts to. A policy that excludes this
// one does not match that either.
func (in *Input) Implies(request Request) *Input {
	request.Simulated = true
	return &Input{Request: request, surroundings: in.surroundings, impliedBy: in}
}

func (in *Input) isImpliedCreate() bool {
	return in.impliedBy != nil && in.Operation == admissionv1.Create
}

// With returns the input with another object.
func (in *Input) With(object map[string]any) *Input {
	request := in.Request
	request.Object = object
	return in.For(request)
}

// asStored returns the input for creating the old object.
func (in *Input) asStored() *Input {
	if in.stored == nil {
		in.stored = in.With(in.replaced())
		in.stored.OldObject, in.stored.Operation = nil, admissionv1.Create
	}
	return in.stored
}

// visibleObject is the object as expressions get it.
func (in *Input) visibleObject() map[string]any { return in.Gaps.Mark(in.concealed(in.Object)) }

// NamespaceObject returns the namespace that the object is in, or nil if it is in none.
func (in *Input) NamespaceObject(ctx context.Context) (*corev1.Namespace, error) {
	if in.Namespace == "" || in.GetResource().GroupResource() == kinds.Namespaces {
		return nil, nil
	}
	return in.namespace.get(ctx, func() (*corev1.Namespace, error) {
		namespace := &corev1.Namespace{}
		if err := in.view.Get(ctx, client.ObjectKey{Name: in.Namespace}, namespace); err != nil {
			return nil, err
		}
		return namespace, nil
	})
}

func (in *Input) requestVariable() (ref.Val, error) {
	if in.UnknownUser == nil {
		return common.SchemalessTypedToVal(&in.AdmissionRequest), nil
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&in.AdmissionRequest)
	if err != nil {
		return nil, err
	}
	fields["userInfo"] = in.UnknownUser
	return toCEL(fields), nil
}

func (in *Input) namespaceVariable(ctx context.Context) (ref.Val, error) {
	return in.namespaceValue.get(ctx, func() (ref.Val, error) {
		namespace, err := in.NamespaceObject(ctx)
		if view.IsUnknown(err) {
			metadata := map[string]any{"name": in.Namespace, "labels": err, "annotations": err}
			return toCEL(map[string]any{"metadata": metadata, "spec": err, "status": err}), nil
		}
		if namespace == nil {
			return types.NullValue, err
		}
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(namespace)
		return toCEL(fields), err
	})
}

func (in *Input) demandVariable(ctx context.Context) (ref.Val, error) {
	return in.demand.get(ctx, func() (ref.Val, error) {
		d, err := in.demandOf(ctx, &in.Request)
		if err != nil {
			return nil, err
		}
		podSets := make([]any, len(d.PodSets))
		for i, set := range d.PodSets {
			podSet := map[string]any{"podTemplateName": set.TemplateName, "count": set.Count, "resources": quantities(set.Resources(), &d)}
			podSets[i] = podSet
			if set.Template == nil {
				gone := fmt.Errorf("PodTemplate %q no longer exists", set.TemplateName)
				podSet["template"], podSet["resources"] = gone, gone
				continue
			}
			template, err := runtime.DefaultUnstructuredConverter.ToUnstructured(set.Template)
			if err != nil {
				return nil, fmt.Errorf("converting template %s: %w", set.TemplateName, err)
			}
			podSet["template"] = in.concealed(template)
		}
		return toCEL(map[string]any{"resources": quantities(d.Resources, &d), "podSets": podSets}), nil
	})
}

// quantities leaves a rule undecided if it reads what an unknown overhead or claim may add to. In a
// cluster the quantities stand as they are: no later review would catch what a skipped rule let through.
func quantities(resources corev1.ResourceList, d *pod.Demand) any {
	if d.Claims != nil && view.IsUnknown(d.Claims) {
		return d.Claims
	}
	result := make(map[string]any, len(resources))
	for name, quantity := range resources {
		result[string(name)] = &quantity
	}
	if d.Overhead != nil && view.IsUnknown(d.Overhead) {
		for _, name := range pod.OverheadResources {
			result[string(name)] = d.Overhead
		}
	}
	return result
}

// lazy holds a result that is worked out on first use.
type lazy[T any] struct {
	value T
	err   error
	done  bool
}

// get keeps no result that came after ctx ended: one policy's deadline is not the next one's.
func (l *lazy[T]) get(ctx context.Context, compute func() (T, error)) (T, error) {
	if !l.done {
		l.value, l.err = compute()
		l.done = l.err == nil || ctx.Err() == nil
	}
	return l.value, l.err
}
