package review

import (
	"context"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/pod"
)

var noPolicies = policy.NewSet()

// Remote is another cluster, which need not run Usher. Nothing there will default or judge an object's
// pods later, so no namespace and no owner exempts them here.
type Remote struct {
	View view.View
	// Kinds are the rules that need nothing from that cluster.
	Kinds []Kind
}

func (r *Review) startRemote(request policy.Request, there Remote) *Review {
	request.Simulated, request.Exempt = true, NeverMatched(request.Resource.Group, request.Resource.Resource)
	remote := &Review{
		Policies: r.Policies, Workloads: r.Workloads, Now: r.Now, View: there.View, Pods: &pod.Factory{Reader: there.View, Namespace: request.Namespace},
		settings: r.settings, kinds: there.Kinds, mutating: noPolicies, validating: r.validating, exceptions: r.exceptions, remote: true, offline: r.offline,
	}
	remote.Input = policy.NewInput(request, there.View, remote.demand)
	return remote
}

// IsRemote reports whether the request is for another cluster.
func (r *Review) IsRemote() bool { return r.remote }

// MutateRemote returns an object that is to be created in another cluster with this cluster's defaults.
// Those of its pods are written into its templates.
func (r *Review) MutateRemote(ctx context.Context, create policy.Request, there Remote) (map[string]any, Verdict) {
	remote := r.startRemote(create, there)
	remote.mutating = r.mutating
	object, err := remote.applyDefaults(ctx)
	if kind := remote.Workload(); kind != nil && err == nil {
		object, err = remote.defaultTemplates(ctx, kind, object)
	}
	if err != nil {
		remote.leaveUndecided("defaults for %s: %v", create.Kind.Kind, err)
		return create.Object, remote.Verdict
	}
	return object, remote.Verdict
}

// defaultTemplates leaves it to validation to report a template that makes no pod.
func (r *Review) defaultTemplates(ctx context.Context, kind *pod.WorkloadKind, object map[string]any) (map[string]any, error) {
	templates, _ := kind.Templates(ctx, r.View, r.Namespace, object)
	for _, t := range templates {
		written, _ := t.Path.Get(object).(map[string]any)
		plain, err := r.Pods.Pod(ctx, pod.Source{Kind: kind, Workload: object, Template: t})
		// An operator makes up some templates, and takes others from another object.
		if err != nil || written["spec"] == nil {
			continue
		}
		creation := *r
		creation.Input, creation.Verdict = r.creationOf(plain), Verdict{}
		defaulted, err := creation.applyDefaults(ctx)
		if err != nil {
			return nil, err
		}
		r.Merge(creation.Verdict)
		object = t.Path.With(object, CarryChange(written, plain.Object, defaulted))
	}
	return object, nil
}

// ValidateRemote judges the creation of an object in another cluster, by its kinds and this cluster's policies.
//
// The cluster may never have got the request's Predecessor, so a change is an update and also a create.
func (r *Review) ValidateRemote(ctx context.Context, create policy.Request, there Remote) Verdict {
	write := create
	if create.Predecessor != nil {
		write.Operation, write.OldObject, write.Predecessor = admissionv1.Update, create.Predecessor, nil
	}
	remote := r.startRemote(write, there)
	remote.applyRules(ctx, remote.matchingKinds((*Kind).ValidatingMatches))
	remote.applyPolicies(ctx, remote.Input)
	if kind := remote.Workload(); kind != nil {
		remote.judgeTemplates(ctx, kind, func(string, ...any) {})
	}
	if create.Predecessor != nil {
		again := r.startRemote(create, there)
		again.applyPolicies(ctx, again.Input)
		remote.Merge(again.Verdict)
	}
	return remote.Verdict
}
