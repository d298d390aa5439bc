package check

import (
	"context"
	"reflect"
	"slices"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
)

// nativeMutator is a MutatingAdmissionPolicy as one binding applies it.
type nativeMutator struct {
	*policy.Policy
	reinvoked bool
}

// mutate does what the API server does with MutatingAdmissionPolicies and Usher's webhook. The
// policies run first, and those that ask for it run once more after a later change.
func (c *checker) mutate(ctx context.Context, request policy.Request) (map[string]any, review.Verdict) {
	r := c.reviewer.Start(request)
	in, results := r.Input, make([]map[string]any, len(c.nativeMutators))
	for round := range 2 {
		before := in
		for i, p := range c.nativeMutators {
			if round > 0 && (!p.reinvoked || reflect.DeepEqual(results[i], in.Object)) {
				continue
			}
			var err error
			if in, err = p.Mutate(ctx, in); err != nil {
				r.Record(p.Policy, review.Deny, policy.Finding{Err: err})
			}
			results[i] = in.Object
		}
		if round > 0 && in == before {
			break
		}
		object, verdict := c.reviewer.Mutate(ctx, in.Request)
		r.Merge(verdict)
		in = in.With(object)
	}
	r.Sort()
	return in.Object, r.Verdict
}

// allPolicies has the reviewer's policies and the nativeMutators.
func (c *checker) allPolicies() []*policy.Policy {
	all := slices.Clone(c.reviewer.Policies().All())
	for _, p := range c.nativeMutators {
		all = append(all, p.Policy)
	}
	return all
}
