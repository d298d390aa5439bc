package review

import (
	"context"
	"fmt"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// Explanation says whether a policy meets a request, and if it does not, why.
type Explanation struct {
	policy.Match
	// Templates are those whose pods the policy meets, where it does not meet the workload itself.
	Templates []fieldpath.Path
}

// Explain follows a policy to the request, and then to the pods of its templates, as Validate does.
func (r *Review) Explain(ctx context.Context, p *policy.Policy) Explanation {
	own := p.Explain(ctx, r.Input)
	isForPods := (own.Cause == policy.ResourceRules || own.Cause == policy.Operation) && p.JudgesPods() &&
		r.Object != nil && r.Workloads.Has(r.GetResource().GroupResource())
	switch {
	case r.Exempt && !p.Sees(&r.Request) && (own.Cause == policy.Exemption || isForPods):
		own = policy.Match{Cause: policy.Exemption, Detail: r.describeExemption()}
	case isForPods:
		return r.explainTemplates(ctx, p)
	}
	return Explanation{Match: own}
}

func (r *Review) describeExemption() string {
	switch {
	case r.settings.Exemptions.coverByNamespace(&r.Request):
		return fmt.Sprintf("namespace %s is exempt", r.Namespace)
	case isOwnReport(&r.Request):
		return "the audit's own reports are exempt from every Policy"
	case r.settings.Exemptions.Cover(&r.Request):
		return fmt.Sprintf("%s are exempt from every Policy", r.GetResource().GroupResource())
	}
	return "the update changes nothing that a policy judges"
}

func (r *Review) explainTemplates(ctx context.Context, p *policy.Policy) (e Explanation) {
	missed := func(cause policy.Cause, detail string) Explanation {
		return Explanation{Match: policy.Match{Cause: cause, Detail: detail}}
	}
	kind := r.Workload()
	switch {
	case !p.JudgesTemplates():
		return missed(policy.ResourceRules, "it judges pods, but not the templates of workloads")
	case kind == nil:
		return missed(policy.Exemption, "the object has a controller, whose own template is judged")
	case r.PodsAreExempt():
		return missed(policy.Exemption, fmt.Sprintf("the pods of namespace %s are exempt", r.Namespace))
	case !p.ReachesInto(ctx, r.Input):
		return Explanation{Match: p.ExplainReach(r.Input)}
	}
	e = missed(policy.Operation, "it judges pods, and the object has no new or changed pod template")
	for _, t := range r.TemplatePods(ctx, kind) {
		match := policy.Match{Cause: policy.Unknown, Detail: fmt.Sprint(t.Err)}
		if t.Err == nil {
			match = p.Explain(ctx, r.creationOf(t.Pod))
		}
		if match.Met {
			e.Match, e.Templates = match, append(e.Templates, t.Path)
		} else if !e.Met && e.Cause != policy.Unknown {
			e = missed(match.Cause, fmt.Sprintf("for the pods of %s, %s", t.Path, match.Detail))
		}
	}
	return e
}
