package review

import (
	"context"
	"errors"
	"reflect"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// maxPasses bounds how often the policies run over each other's results.
const maxPasses = 5

var errUnsettled = errors.New("it and another policy keep changing each other's result; make their mutations agree")

// Mutate returns the object with the defaults and mutations of the governed kinds and of the
// policies. Mutating the result changes nothing more.
func (rv *Reviewer) Mutate(ctx context.Context, request policy.Request) (map[string]any, Verdict) {
	if request.Object == nil || request.Operation == admissionv1.Connect {
		return request.Object, Verdict{}
	}
	r, err := rv.startWithRecords(ctx, request)
	object := r.Object
	if err == nil {
		object, err = r.applyDefaults(ctx)
	}
	for _, kind := range r.matchingKinds((*Kind).MutatingMatches) {
		if kind.Mutate != nil && err == nil {
			object, err = kind.Mutate(ctx, r, object)
		}
	}
	if err != nil {
		r.leaveUndecided("defaults for %s: %v", request.Kind.Kind, err)
		object = request.Object
	}
	r.Sort()
	return object, r.Verdict
}

// applyDefaults runs the policies' mutations inside each kind's Default.
func (r *Review) applyDefaults(ctx context.Context) (map[string]any, error) {
	step := Step(r.mutateByPolicies)
	for _, kind := range r.matchingKinds((*Kind).MutatingMatches) {
		if next := step; kind.Default != nil {
			step = func(ctx context.Context, object map[string]any) (map[string]any, error) {
				return kind.Default(ctx, r, object, next)
			}
		}
	}
	return step(ctx, r.Object)
}

func (r *Review) mutateByPolicies(ctx context.Context, object map[string]any) (map[string]any, error) {
	if r.Exempt {
		return object, nil
	}
	mutated, changed := r.settleRequest(ctx, object)
	switch {
	case !changed:
		return object, nil
	case r.Operation == admissionv1.Update:
		return r.mutateUpdate(ctx, object, mutated)
	case r.Is(kinds.Pods):
		return withoutStalePriority(object, mutated), nil
	}
	return mutated, nil
}

var priorityClassField = fieldpath.MustParse("spec.priorityClassName")

// withoutStalePriority takes back what the Priority plugin set for a new pod's former class. The plugin
// runs again after a mutation, and would refuse a pod whose priority is not that of its class.
func withoutStalePriority(submitted, mutated map[string]any) map[string]any {
	if reflect.DeepEqual(priorityClassField.Get(submitted), priorityClassField.Get(mutated)) {
		return mutated
	}
	for _, name := range []string{"priority", "preemptionPolicy"} {
		if at := priorityClassField[:1].Child(name); reflect.DeepEqual(at.Get(submitted), at.Get(mutated)) {
			mutated = at.With(mutated, nil)
		}
	}
	return mutated
}

// settle runs the mutating policies in name order, and again until nothing changes: one may
// set a default on each container, and a later one add a container.
func (r *Review) settle(ctx context.Context, submitted *policy.Input) *policy.Input {
	var policies []*policy.Policy
	for _, p := range r.mutating.Candidates(ctx, submitted) {
		// An implied request has no subresource, and is not for a policy that excludes the real one.
		if p.Mutates() && (submitted.SubResource == r.SubResource || p.ReachesInto(ctx, r.Input)) {
			policies = append(policies, p)
		}
	}
	for len(policies) > 0 {
		in, unsettled := r.runPasses(ctx, submitted, policies)
		if len(unsettled) == 0 {
			return in
		}
		for _, p := range unsettled {
			r.Record(p, Deny, policy.Finding{Err: errUnsettled})
		}
		policies = slices.DeleteFunc(policies, func(p *policy.Policy) bool { return slices.Contains(unsettled, p) })
	}
	return submitted
}

// runPasses returns the settled input, or else the policies that still changed it in the last pass.
func (r *Review) runPasses(ctx context.Context, in *policy.Input, policies []*policy.Policy) (_ *policy.Input, unsettled []*policy.Policy) {
	// Policies that may be skipped share one time limit, so that they leave time for the others.
	optional, cancel := context.WithTimeoutCause(ctx, policy.TimeLimit, policy.ErrTime)
	defer cancel()

	applied, failed := map[*policy.Policy]bool{}, map[*policy.Policy]error{}
	for range maxPasses {
		before := in
		unsettled = nil
		for _, p := range policies {
			// A policy that ran away would only do so again.
			if errors.Is(failed[p], policy.ErrCost) || errors.Is(failed[p], policy.ErrTime) {
				continue
			}
			policyCtx := ctx
			if p.IgnoresFailure() {
				policyCtx = optional
			}
			mutated, err := p.Mutate(policyCtx, in)
			if (mutated != in || err != nil) && r.isWaived(ctx, p, "", err != nil, r.nameOrPrefix()) {
				continue
			}
			failed[p] = err
			if mutated != in {
				in, unsettled, applied[p] = mutated, append(unsettled, p), true
			}
		}
		if in != before && !reflect.DeepEqual(in.Object, before.Object) {
			continue
		}
		// Only the last pass's errors count, since another policy may have added what one missed.
		// A patch that cannot be applied to its own result, such as a move, is simply done.
		for _, p := range policies {
			if failed[p] != nil && !applied[p] {
				r.Record(p, Deny, policy.Finding{Err: failed[p]})
			}
		}
		return before, nil
	}
	return nil, unsettled
}
