package review

import (
	"context"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// DefaultDependent returns the creation of an object that one of Usher's controllers will make for the
// request's, as mutation will leave it.
func (r *Review) DefaultDependent(ctx context.Context, create policy.Request) (policy.Request, Verdict) {
	d := r.dependent(create)
	object, err := d.applyDefaults(ctx)
	if err != nil {
		d.leaveUndecided("defaults for %s: %v", create.Kind.Kind, err)
		return create, d.Verdict
	}
	create.Object = object
	return create, d.Verdict
}

// ValidateDependent judges what DefaultDependent returns, as if the requester were creating it. So nobody gets
// from Usher's controller what a policy would refuse them. The built-in rules are skipped if it has a Predecessor.
func (r *Review) ValidateDependent(ctx context.Context, create policy.Request) Verdict {
	d := r.dependent(create)
	if create.Predecessor == nil {
		d.applyRules(ctx, d.matchingKinds((*Kind).ValidatingMatches))
	}
	d.applyPolicies(ctx, d.Input)
	r.Matched = appendAllNew(r.Matched, d.Matched)
	return d.Verdict
}

func (r *Review) dependent(create policy.Request) *Review {
	d := *r
	create.SubResource, create.RequestSubResource, create.Simulated = "", "", true
	d.Input, d.Verdict, d.broken = r.For(create), Verdict{}, nil
	return &d
}

// Unscaled returns the request, or for a write to /scale the update of the whole object that it amounts to.
func (r *Review) Unscaled(ctx context.Context) (policy.Request, error) {
	update := r.Request
	if r.SubResource != kinds.ScaleSubresource {
		return update, nil
	}
	err := r.fillInWorkload(ctx, &update)
	return update, err
}
