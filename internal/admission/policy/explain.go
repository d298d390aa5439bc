package policy

import (
	"context"
	"fmt"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// Cause is what keeps a policy from meeting a request.
type Cause string

// The causes, in the order in which they are looked for.
const (
	Exemption         Cause = "Exemption"
	Exclusion         Cause = "Exclusion"
	Operation         Cause = "Operation"
	ResourceRules     Cause = "ResourceRules"
	ObjectSelector    Cause = "ObjectSelector"
	NamespaceSelector Cause = "NamespaceSelector"
	Parameters        Cause = "Parameters"
	MatchCondition    Cause = "MatchCondition"
	// Unknown means that it cannot be told whether the policy meets the request.
	Unknown Cause = "Unknown"
)

// Match says whether a policy's rules run for a request, and if they do not, why.
type Match struct {
	Met    bool
	Cause  Cause
	Detail string
}

func missed(cause Cause, format string, args ...any) Match {
	return Match{Cause: cause, Detail: fmt.Sprintf(format, args...)}
}

// Explain takes the steps that come before a policy's rules and mutations.
func (p *Policy) Explain(ctx context.Context, in *Input) Match {
	if matches, err := p.Matches(ctx, in); err != nil {
		return missed(Unknown, "%v", err)
	} else if !matches {
		return p.explainMismatch(ctx, in)
	}
	ctx, cancel := p.start(ctx, in)
	defer cancel()
	params, err := p.params(ctx, in)
	if err != nil {
		return missed(Unknown, "%v", err)
	}
	match := missed(Parameters, "it has no parameter here, which its parameterNotFoundAction allows")
	for _, param := range params {
		r := p.newRun(ctx, in, param)
		switch applies, err := r.applies(); {
		case applies:
			return Match{Met: true}
		case err != nil:
			match = missed(Unknown, "%v", err)
		case match.Cause != Unknown:
			match = missed(MatchCondition, "match condition %s is false", r.falseCondition)
		}
	}
	return match
}

// explainMismatch finds the test of Matches that gave a clear no.
func (p *Policy) explainMismatch(ctx context.Context, in *Input) Match {
	owner := func(i int) string { return [...]string{"its", "its binding's"}[min(i, 1)] }
	for i, c := range p.constraints {
		if covered, err := c.coversResource(in); !covered && err == nil {
			return c.explainResource(in, owner(i))
		}
	}
	if !p.Sees(&in.Request) {
		return missed(Exemption, "no such policy applies to %s", in.GetResource().GroupResource())
	}
	for i, c := range p.constraints {
		if !c.selectsEitherObject(in) {
			return missed(ObjectSelector, "%s objectSelector, %s, does not select the object", owner(i), c.objects)
		}
		if selected, err := in.InNamespace(ctx, c.namespaces); !selected && err == nil {
			return c.missedNamespace(in, owner(i))
		}
	}
	return missed(Exclusion, "it leaves out the request that this one stands for")
}

func (c constraints) explainResource(in *Input, owner string) Match {
	resource := in.GetResource().GroupResource()
	// coversWithout reports whether a rule would have the request, but for one of its parts.
	coversWithout := func(widen func(*v1alpha1.ResourceRule)) bool {
		return slices.ContainsFunc(c.ResourceRules, func(rule v1alpha1.ResourceRule) bool {
			widen(&rule)
			return covers(&rule, &in.Request)
		})
	}
	switch {
	case c.excludes(&in.Request):
		return missed(Exclusion, "%s excludeResourceRules have %s", owner, resource)
	case coversWithout(func(*v1alpha1.ResourceRule) {}):
		return missed(ResourceRules, "%s resourceRules have %s, but not version %s", owner, resource, in.Resource.Version)
	case coversWithout(func(rule *v1alpha1.ResourceRule) {
		rule.Operations = []admissionregistrationv1.OperationType{admissionregistrationv1.OperationAll}
	}):
		return missed(Operation, "%s resourceRules have %s, but not the operation %s", owner, resource, in.Operation)
	case coversWithout(func(rule *v1alpha1.ResourceRule) { rule.ResourceNames = nil }):
		return missed(ResourceRules, "%s resourceRules have %s, but only of other names", owner, resource)
	case coversWithout(func(rule *v1alpha1.ResourceRule) { rule.Scope = "" }):
		return missed(ResourceRules, "%s resourceRules have %s, but in the other scope", owner, resource)
	}
	return missed(ResourceRules, "%s resourceRules do not have %s", owner, resource)
}

// ExplainReach says why ReachesInto is false.
func (p *Policy) ExplainReach(workload *Input) Match {
	c := p.constraints[0]
	if c.excludes(&workload.Request) {
		return c.explainResource(workload, "its")
	}
	return c.missedNamespace(workload, "its")
}

func (c constraints) missedNamespace(in *Input, owner string) Match {
	return missed(NamespaceSelector, "%s namespaceSelector, %s, does not select namespace %s", owner, c.namespaces, in.Namespace)
}
