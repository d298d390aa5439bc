package review

import (
	"context"
	"errors"
	"reflect"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// maxPasses bounds how often the policies run over each other's results.
const maxPasses = 5

var errUnsettled = errors.New("it and another policy keep changing each other's result; make their mutations agree")

// Mutate returns the object with Usher's and the policies' defaults and mutations. Mutating
// the result changes nothing more.
func (r *Reviewer) Mutate(ctx context.Context, request policy.Request) (map[string]any, Verdict) {
	if request.Object == nil || request.Operation == admissionv1.Connect {
		return request.Object, Verdict{}
	}
	v := r.start(request)
	object, err := v.mutateWithNative(ctx)
	if err != nil {
		v.verdict.leaveUndecided("defaults for %s: %v", request.Kind.Kind, err)
		return request.Object, v.verdict
	}
	v.verdict.sort()
	return object, v.verdict
}

func (v *review) mutate(ctx context.Context) (map[string]any, error) {
	switch {
	case v.in.Is(kinds.ProvisioningRequests):
		return v.mutateRequest(ctx)
	case v.in.Is(kinds.Proxies):
		return v.mutateProxy(ctx)
	case v.in.Is(kinds.Works):
		return v.mutateInSteps(ctx, []step{v.mutateByPolicies, v.recordShares})
	case v.in.Is(kinds.Pods):
		return v.mutateInSteps(ctx, append(v.defaultingSteps(), v.tieToRequest, v.gate))
	}
	return v.mutateInSteps(ctx, v.defaultingSteps())
}

type step func(context.Context, map[string]any) (map[string]any, error)

// defaultingSteps has the GPU class twice: policies see what it adds, and one may also choose it.
func (v *review) defaultingSteps() []step {
	return []step{v.applyGPUClass, v.mutateByPolicies, v.applyGPUClass}
}

func (v *review) mutateInSteps(ctx context.Context, steps []step) (object map[string]any, err error) {
	object = v.in.Object
	for _, s := range steps {
		if object, err = s(ctx, object); err != nil {
			return nil, err
		}
	}
	return object, nil
}

func (v *review) mutateByPolicies(ctx context.Context, object map[string]any) (map[string]any, error) {
	if v.exempt {
		return object, nil
	}
	submitted := v.in.With(object)
	mutated := v.settle(ctx, submitted)
	if mutated == submitted || v.in.Operation != admissionv1.Update {
		return mutated.Object, nil
	}
	return v.keepImmutable(ctx, object, mutated.Object)
}

// settle runs the mutating policies in name order, and again until nothing changes: one may
// set a default on each container, and a later one add a container.
func (v *review) settle(ctx context.Context, submitted *policy.Input) *policy.Input {
	var policies []*policy.Policy
	for _, p := range v.policies.Candidates(ctx, submitted) {
		if p.Mutates() && !p.Native {
			policies = append(policies, p)
		}
	}
	for len(policies) > 0 {
		in, restless := v.runPasses(ctx, submitted, policies)
		if len(restless) == 0 {
			return in
		}
		for _, p := range restless {
			v.record(p, Deny, policy.Finding{Err: errUnsettled})
		}
		policies = slices.DeleteFunc(policies, func(p *policy.Policy) bool { return slices.Contains(restless, p) })
	}
	return submitted
}

// runPasses returns the settled input, or else the policies that still changed it in the last pass.
func (v *review) runPasses(ctx context.Context, in *policy.Input, policies []*policy.Policy) (_ *policy.Input, restless []*policy.Policy) {
	// Policies that may be skipped share one time limit, so that they leave time for the others.
	optional, cancel := context.WithTimeoutCause(ctx, policy.TimeLimit, policy.ErrTime)
	defer cancel()

	applied, failed := map[*policy.Policy]bool{}, map[*policy.Policy]error{}
	for range maxPasses {
		before := in
		restless = nil
		for _, p := range policies {
			// A policy that ran away would only do so again.
			if errors.Is(failed[p], policy.ErrCost) || errors.Is(failed[p], policy.ErrTime) {
				continue
			}
			policyCtx := ctx
			if p.IgnoresFailure() {
				policyCtx = optional
			}
			mutated, err := mutateWith(policyCtx, p, in)
			if (mutated != in || err != nil) && v.excepted(ctx, p, "", err != nil, v.name()) {
				continue
			}
			if failed[p] = err; mutated != in {
				in, restless, applied[p] = mutated, append(restless, p), true
			}
		}
		if in != before && !reflect.DeepEqual(in.Object, before.Object) {
			continue
		}
		// Only the last pass's errors count, since another policy may have added what one missed.
		// A patch that cannot be applied to its own result, such as a move, is simply done.
		for _, p := range policies {
			if failed[p] != nil && !applied[p] {
				v.record(p, Deny, policy.Finding{Err: failed[p]})
			}
		}
		return before, nil
	}
	return nil, restless
}

func mutateWith(ctx context.Context, p *policy.Policy, in *policy.Input) (*policy.Input, error) {
	if matches, err := p.Matches(ctx, in); !matches {
		return in, err
	}
	return p.Mutate(ctx, in)
}
