package review

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/pod"
)

// AlreadyBroken starts the warning about a violation that an update leaves alone.
const AlreadyBroken = "already broken before this update: "

// blockingFirst orders policies so that if time runs out, it does so for those whose failure
// refuses nothing.
func blockingFirst(policies []*policy.Policy) iter.Seq[*policy.Policy] {
	return func(yield func(*policy.Policy) bool) {
		for _, blocks := range []bool{true, false} {
			for _, p := range policies {
				if p.Blocks() == blocks && !yield(p) {
					return
				}
			}
		}
	}
}

// applyPolicies judges, for each policy, the first of inputs that it matches.
func (r *Review) applyPolicies(ctx context.Context, inputs ...*policy.Input) {
	r.applyEach(ctx, r.validating.Candidates(ctx, inputs...), inputs...)
}

func (r *Review) applyEach(ctx context.Context, policies []*policy.Policy, inputs ...*policy.Input) {
	for p := range blockingFirst(policies) {
		if !p.Validates() {
			continue
		}
		for _, in := range inputs {
			findings, matched := r.evaluate(ctx, p, in)
			for _, finding := range findings {
				// The rule may miss a default that the policy could not work out.
				if r.MissingTemplates && p.Mutates() && p.UsesDemand() {
					finding.Err = policy.ErrNoDemand
				}
				r.broken = append(r.broken, source(p.Name, finding.Rule))
				if !r.isWaived(ctx, p, finding.Rule, p.Action() == Deny, r.nameOrPrefix()) {
					r.Record(p, p.Action(), finding)
				}
			}
			if matched {
				break
			}
		}
	}
}

// evaluate runs a policy's validations if it matches, or if it cannot be told whether it does.
func (r *Review) evaluate(ctx context.Context, p *policy.Policy, in *policy.Input) (_ []policy.Finding, matched bool) {
	matches, err := p.Matches(ctx, in)
	if !matches && err == nil {
		return nil, false
	}
	r.Matched = appendNew(r.Matched, p)
	if err != nil {
		return []policy.Finding{{Err: err}}, true
	}
	result := p.Validate(ctx, in)
	for key, values := range result.Annotations {
		r.annotate(p.Name+"."+key, values...)
	}
	return withAlternative(ctx, p, in, result.Findings), true
}

// Record adds what follows from a finding. A broken rule takes action.
func (r *Review) Record(p *policy.Policy, action Action, finding policy.Finding) {
	from := source(p.Name, finding.Rule)
	switch err := finding.Err; {
	case errors.Is(err, policy.ErrNoDemand):
		r.Skip(from)
		return
	case view.IsUnknown(err), r.offline && errors.Is(err, policy.ErrTime):
		r.leaveUndecided("%s: %v", from, err)
		r.Unjudged = appendNew(r.Unjudged, p.Name)
		return
	case isGap(err) && !r.Simulated:
		// The pod itself will be judged. One in another cluster will not, so there this is a failure.
		r.Warn("%s was not checked: %v", from, err)
		return
	case err != nil:
		if !errors.Is(err, policy.ErrDeadline) {
			r.Failures = append(r.Failures, Failure{p, finding.Rule, err})
		}
		if p.IgnoresFailure() {
			r.Warn("%s was skipped: %v", from, err)
			return
		}
		finding.Message = fmt.Sprintf("could not be evaluated: %v", err)
		if finding.Denies {
			action = Deny
		}
	}
	if finding.Existing && action == Deny {
		action, finding.Message = Warn, AlreadyBroken+finding.Message
	}
	r.Violate(Violation{
		Policy:    p.Name,
		Rule:      finding.Rule,
		Action:    action,
		Message:   finding.Message,
		FieldPath: finding.FieldPath.String(),
		Reason:    finding.Reason,
		Failed:    finding.Err != nil,
		Audited:   p.Audits(),
	})
}

func isGap(err error) bool {
	_, ok := errors.AsType[*pod.Gap](err)
	return ok
}
