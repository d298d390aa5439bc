package check

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/policy/screen"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/offline/report"
)

// explain says of each policy whether it met an item. submitted is what mutation got, and final what
// validation did, or nil if the object did not get that far.
func (c *checker) explain(ctx context.Context, it *item, submitted policy.Request, final *policy.Request) {
	if !c.Explain {
		return
	}
	mutation := c.reviewer.Start(submitted)
	var validation *review.Review
	if final != nil {
		validation = c.reviewer.Start(*final)
	}
	explanation := &report.Explanation{Operation: string(submitted.Operation), Policies: []report.PolicyMatch{}}
	for _, p := range c.allPolicies() {
		found := review.Explanation{Match: policy.Match{Cause: stoppedCause, Detail: "the object did not get as far as validation"}}
		if p.Mutates() {
			found = mutation.Explain(ctx, p)
		}
		if !found.Met && validation != nil {
			found = validation.Explain(ctx, p)
		}
		explanation.Policies = append(explanation.Policies, c.describe(p, found, it.result))
	}
	for _, p := range c.ambiguous {
		found := cmp.Or(validation, mutation).Explain(ctx, p.Policy)
		if found.Met {
			found.Match = policy.Match{Cause: policy.Unknown, Detail: p.err.Error()}
		}
		explanation.Policies = append(explanation.Policies, c.describe(p.Policy, found, it.result))
	}
	slices.SortStableFunc(explanation.Policies, func(a, b report.PolicyMatch) int { return cmp.Compare(a.Name, b.Name) })
	it.result.Explanation = explanation
}

const stoppedCause policy.Cause = "Stopped"

func (c *checker) describe(p *policy.Policy, found review.Explanation, result *report.Result) report.PolicyMatch {
	match := c.origins[p]
	match.Met, match.Cause, match.Detail = found.Met, string(found.Cause), found.Detail
	for _, template := range found.Templates {
		match.Templates = append(match.Templates, template.String())
	}
	for _, waiver := range result.Waived {
		if waiver.Policy == p.Name && p.HasExceptions() && !slices.Contains(match.Exceptions, waiver.Exception) {
			match.Exceptions = append(match.Exceptions, waiver.Exception)
		}
	}
	return match
}

// listPolicies lists those that some scope runs, once each.
func (r *run) listPolicies() {
	if !r.Explain {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(r.inForce)) {
		kind, name, _ := strings.Cut(key, " ")
		listed := report.ListedPolicy{Policy: report.Policy{Kind: kind, Name: name}}
		if screens, found := r.screens[key]; found {
			screened, text := screens.Describe()
			listed.Screened, listed.Screening = &screened, text
		}
		r.report.Policies = append(r.report.Policies, listed)
	}
}

// noteScreens keeps those of a Policy. Where clusters have different ones of a name, one with an obstacle counts.
func (r *run) noteScreens(source candidate, p *policy.Policy) {
	if r.screens == nil {
		r.screens = map[string]screen.Screens{}
	}
	if source.native == nil && r.screens[source.key].Obstacle == "" {
		r.screens[source.key] = p.Screens()
	}
}

// originOf names a policy as it runs: a native one does so once for each binding.
func originOf(source, binding candidate) (origin report.PolicyMatch) {
	origin.Kind, origin.Name, _ = strings.Cut(source.key, " ")
	if binding.policySource != nil {
		_, origin.Binding, _ = strings.Cut(binding.key, " ")
	}
	return origin
}
