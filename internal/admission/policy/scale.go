package policy

import (
	"context"
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// scaledDown returns the stored object with the write's count of replicas, or nil if that is no lower.
func (in *Input) scaledDown(ctx context.Context, stored *Input) *Input {
	if !in.mayScaleDown() {
		return nil
	}
	path, _ := in.replicasPath.get(ctx, func() (fieldpath.Path, error) {
		if in.SubResource == kinds.ScaleSubresource {
			return kinds.ReplicasField, nil
		}
		// Without the CRD, the usual field is the best answer that there is.
		return view.ReplicasPath(ctx, in.view, in.GetResource())
	})
	count, counted := path.Get(in.Object).(int64)
	// A Scale leaves out a count of zero.
	counted = counted || in.SubResource == kinds.ScaleSubresource
	if before, ok := path.Get(stored.Object).(int64); !ok || !counted || count >= before {
		return nil
	}
	return in.With(path.With(stored.Object, path.Get(in.Object)))
}

// mayScaleDown spares most writes the look at a CRD.
func (in *Input) mayScaleDown() bool {
	return in.SubResource == kinds.ScaleSubresource || lowersNumber(in.replaced(), in.Object)
}

// lowersNumber looks at every integer outside a list, which is where a count of replicas can be.
func lowersNumber(before, after any) bool {
	switch before := before.(type) {
	case int64:
		after, ok := after.(int64)
		return ok && after < before
	case map[string]any:
		after, _ := after.(map[string]any)
		for key, value := range before {
			if lowersNumber(value, after[key]) {
				return true
			}
		}
	}
	return false
}

// ScalingRules match the scale subresource of each resource whose updates rules match. Each has one group.
func ScalingRules(rules []v1alpha1.ResourceRule) (scaling []v1alpha1.ResourceRule) {
	for _, rule := range rules {
		if !lists(rule.Operations, admissionregistrationv1.Update) {
			continue
		}
		for _, group := range rule.APIGroups {
			scale := rule
			scale.APIGroups, scale.Operations, scale.Resources = []string{group}, []admissionregistrationv1.OperationType{admissionregistrationv1.Update}, nil
			for _, pattern := range rule.Resources {
				resource, subresource, _ := strings.Cut(pattern, "/")
				if (subresource == "" || subresource == "*") && kinds.MayScale(group, resource) {
					scale.Resources = append(scale.Resources, resource+"/"+kinds.ScaleSubresource)
				}
			}
			if len(scale.Resources) > 0 {
				scaling = append(scaling, scale)
			}
		}
	}
	return scaling
}

// JudgesScaling reports whether the policy judges the update that a write to /scale implies, as far
// as that can be told without the workload. One that names the subresource sees only the Scale.
func (p *Policy) JudgesScaling(ctx context.Context, update *Input) bool {
	c, scale := p.constraints[0], update.impliedBy
	if !p.Validates() || !p.Sees(&update.Request) || slices.ContainsFunc(c.ResourceRules, func(rule v1alpha1.ResourceRule) bool {
		rule.Resources = slices.DeleteFunc(slices.Clone(rule.Resources), func(name string) bool { return strings.HasSuffix(name, "/*") })
		return covers(&rule, &scale.Request)
	}) {
		return false
	}
	covered, err := c.coversResource(update)
	return (covered || err != nil) && p.ReachesInto(ctx, scale)
}

// ScalingConditions are the WebhookConditions that have the same answer for a Scale as for its workload.
func (p *Policy) ScalingConditions() []string {
	return slices.DeleteFunc(slices.Clone(p.WebhookConditions()), func(condition string) bool {
		return !onlyReads(selections(condition), "request.userInfo", "request.operation", "request.dryRun", "request.namespace",
			"request.name", "request.resource", "object.metadata.name", "object.metadata.namespace")
	})
}

// MayRefuseScaling is false if a new count of replicas can break none of the policy's rules, so
// that scaling need not wait for Usher. It may say yes of a policy that never would.
func (p *Policy) MayRefuseScaling() bool { return p.mayRefuseScaling() }

func (p *Policy) findWhetherItMayRefuseScaling() bool {
	if p.Spec.ExistingViolations == v1alpha1.ExistingViolationsDeny || !p.coversAny(admissionregistrationv1.Create) {
		return true
	}
	var read []string
	ofObject := []string{plugincel.ObjectVarName}
	readsObject := func(expression string) bool {
		found := selections(expression)
		read = append(read, found...)
		return slices.ContainsFunc(found, func(selection string) bool { return isWithin(selection, ofObject...) })
	}
	for _, variable := range p.Spec.Variables {
		if readsObject(variable.Expression) {
			ofObject = append(ofObject, plugincel.VariableVarName+"."+variable.Name)
		}
	}
	for _, condition := range p.Spec.MatchConditions {
		read = append(read, selections(condition.Expression)...)
	}
	for _, rule := range p.Spec.Validations {
		if !readsObject(rule.Expression) && len(rule.ForEach) == 0 {
			return true
		}
		about := rule.ForEach
		if len(about) == 0 {
			about = []string{rule.FieldPath}
		}
		for _, text := range about {
			if path, err := fieldpath.Parse(text); err == nil {
				read = append(read, plugincel.ObjectVarName+"."+path.String())
			}
		}
	}
	return !onlyReads(read, "object.apiVersion", "object.kind", "object.metadata", "object.spec.selector", "object.spec.template",
		"request.namespace", "request.name", "request.kind", "request.resource")
}

// selections lists the longest chains of fields in an expression, such as object.spec.replicas.
func selections(expression string) (found []string) {
	parsed, issues := runEnv().Parse(expression)
	if issues.Err() != nil {
		return []string{plugincel.ObjectVarName}
	}
	for pending := []ast.NavigableExpr{ast.NavigateAST(parsed.NativeRep())}; len(pending) > 0; pending = pending[1:] {
		if chain := dotted(pending[0]); strings.HasPrefix(chain, "?") {
			pending = append(pending, pending[0].Children()...)
		} else {
			found = append(found, strings.TrimPrefix(chain, "."))
		}
	}
	return found
}

// onlyReads reports whether all that selections take from the request is within fields.
func onlyReads(selections []string, fields ...string) bool {
	return !slices.ContainsFunc(selections, func(selection string) bool {
		return !isWithin(selection, fields...) && isWithin(selection,
			plugincel.ObjectVarName, plugincel.OldObjectVarName, plugincel.RequestVarName, plugincel.AuthorizerVarName, demandVarName)
	})
}

func isWithin(selection string, fields ...string) bool {
	return slices.ContainsFunc(fields, func(field string) bool { return strings.HasPrefix(selection+".", field+".") })
}
