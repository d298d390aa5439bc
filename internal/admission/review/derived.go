package review

import (
	"context"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/view"
)

// ValidateDerived judges the creation of an object that a controller will derive from the request's, with
// its defaults. cluster has whatever else is derived with it. No budget is asked, since the object may
// wait for room.
func (r *Review) ValidateDerived(ctx context.Context, create policy.Request, cluster view.View) Verdict {
	reviewer := *r.reviewer
	reviewer.View, reviewer.Ledger, reviewer.Policies = cluster, nil, func() *policy.Set { return r.Policies }
	create.DryRun = new(true)
	object, mutation := reviewer.Mutate(ctx, create)
	create.Object = object
	verdict := reviewer.Validate(ctx, create)
	verdict.Merge(mutation)
	return verdict
}
