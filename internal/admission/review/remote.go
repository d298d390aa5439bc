package review

import (
	"context"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/pod"
)

var noPolicies = policy.NewSet()

// ValidateRemote judges the creation of an object in another cluster, by kinds and this cluster's
// policies. That cluster need not run Usher, so no default is applied, and nothing will judge the
// object's pods later: no namespace and no owner exempts it.
//
// The cluster may never have got the request's Predecessor, so a change is an update and also a create.
func (r *Review) ValidateRemote(ctx context.Context, create policy.Request, cluster view.View, kinds []Kind) Verdict {
	create.Simulated, create.Exempt = true, NeverMatched(create.Resource.Group, create.Resource.Resource)
	start := func(request policy.Request) *Review {
		remote := &Review{
			Policies: r.Policies, Workloads: r.Workloads, Now: r.Now,
			settings: r.settings, kinds: kinds, mutating: noPolicies, validating: r.validating, exceptions: r.exceptions,
		}
		remote.Input, remote.View = policy.NewInput(request, cluster, remote.demand), cluster
		remote.Pods = &pod.Factory{Reader: cluster, Namespace: request.Namespace}
		return remote
	}
	write := create
	if create.Predecessor != nil {
		write.Operation, write.OldObject, write.Predecessor = admissionv1.Update, create.Predecessor, nil
	}
	remote := start(write)
	remote.applyRules(ctx, remote.matchingKinds((*Kind).ValidatingMatches))
	remote.applyPolicies(ctx, remote.Input)
	if workload := r.Workloads.For(write.GetResource().GroupResource(), write.Kind.Kind); workload != nil {
		remote.judgeTemplates(ctx, workload, func(string, ...any) {})
	}
	if create.Predecessor != nil {
		again := start(create)
		again.applyPolicies(ctx, again.Input)
		remote.Merge(again.Verdict)
	}
	return remote.Verdict
}
