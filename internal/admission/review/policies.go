package review

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/view"
)

const alreadyBroken = "already broken before this update: "

// subjectTo reports whether the request has no exemption from a policy. The API server's own
// policies know none of Usher's.
func (v *review) subjectTo(p *policy.Policy) bool {
	if p.Native && v.carried {
		return false
	} else if p.Native {
		return !slices.Contains(exemptGroups, v.in.Resource.Group) || strings.HasSuffix(v.in.Resource.Resource, "webhookconfigurations")
	}
	return !v.bookkeeping && !v.exempt
}

// wanted reports whether a policy's validations are part of this review.
func (v *review) wanted(p *policy.Policy) bool {
	return p.Validates() && v.subjectTo(p) && (v.audited == nil || v.audited[p])
}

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
func (v *review) applyPolicies(ctx context.Context, inputs ...*policy.Input) {
	for p := range blockingFirst(v.policies.Candidates(ctx, inputs...)) {
		if !v.wanted(p) {
			continue
		}
		for i, in := range inputs {
			if i > 0 && v.audited == nil && (p.Native || !p.ReachesInto(ctx, v.in)) {
				break
			}
			findings, matched := v.evaluate(ctx, p, in)
			for _, finding := range findings {
				// The rule may miss a default that the policy could not work out.
				if v.templatesMissing && p.Mutates() && p.UsesDemand() {
					finding.Err = policy.ErrNoDemand
				}
				v.broken = append(v.broken, source(p.Name, finding.Rule))
				if !v.excepted(ctx, p, finding.Rule, p.Action() == Deny, v.name()) {
					v.record(p, p.Action(), finding)
				}
			}
			if matched {
				break
			}
		}
	}
}

// evaluate runs a policy's validations if it matches, or if it cannot be told whether it does.
func (v *review) evaluate(ctx context.Context, p *policy.Policy, in *policy.Input) (_ []policy.Finding, matched bool) {
	matches, err := p.Matches(ctx, in)
	if !matches && err == nil {
		return nil, false
	}
	v.noteMatch(p)
	if err != nil {
		return []policy.Finding{{Err: err}}, true
	}
	result := p.Validate(ctx, in)
	for key, values := range result.Annotations {
		v.verdict.annotate(p.Name+"."+key, values...)
	}
	return result.Findings, true
}

func (v *review) noteMatch(p *policy.Policy) {
	if v.audited != nil {
		v.verdict.Matched = appendNew(v.verdict.Matched, p)
	}
}

// record adds what follows from a finding. A broken rule takes action.
func (v *review) record(p *policy.Policy, action Action, finding policy.Finding) {
	from := source(p.Name, finding.Rule)
	switch err := finding.Err; {
	case errors.Is(err, policy.ErrNoDemand):
		v.unchecked = appendNew(v.unchecked, from)
		return
	case view.IsUnknown(err):
		v.verdict.leaveUndecided("%s: %v", from, err)
		v.verdict.Unjudged = appendNew(v.verdict.Unjudged, p.Name)
		return
	case err != nil:
		if !errors.Is(err, policy.ErrDeadline) {
			v.verdict.Failures = append(v.verdict.Failures, Failure{p, finding.Rule, err})
		}
		if p.IgnoresFailure() {
			v.verdict.warn("%s was skipped: %v", from, err)
			return
		}
		finding.Message = fmt.Sprintf("could not be evaluated: %v", err)
		if p.Native && finding.Unconfigured {
			action = Deny // The API server refuses, whatever the binding's actions.
		}
	}
	if finding.Existing && action == Deny && v.audited == nil {
		action, finding.Message = Warn, alreadyBroken+finding.Message
	}
	v.verdict.violate(Violation{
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
