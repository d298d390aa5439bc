package review

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/view"
)

// checkPolicy refuses a policy that could never do what it says.
func (v *review) checkPolicy(ctx context.Context) error {
	source, err := decode[v1alpha1.Policy](v.in.Object)
	if err != nil {
		return err
	}
	p := policy.Compile(source)
	v.verdict.Refuse(p.Errors)

	misspelt, warnings, err := p.CheckSpelling(ctx, v.View)
	if err != nil {
		// A policy must stay repairable while an aggregated API's schema cannot be read.
		v.verdict.warn("field names were not checked: %v", err)
	}
	v.verdict.Refuse(slices.DeleteFunc(misspelt, func(err *field.Error) bool {
		return slices.ContainsFunc(p.Errors, func(shown *field.Error) bool { return shown.Field == err.Field })
	}))
	v.verdict.Warnings = append(v.verdict.Warnings, warnings...)
	v.warnOfGaps(p)
	if p.UsesParams() && p.Spec.ParamRef == nil {
		v.verdict.warn("params is always null, because spec.paramRef is not set; in a native policy, the binding has it")
	}
	return v.checkParamAccess(ctx, p)
}

// warnOfGaps points out what a policy names, but will not see.
func (v *review) warnOfGaps(p *policy.Policy) {
	for _, rule := range p.Spec.MatchConstraints.ResourceRules {
		for _, group := range rule.APIGroups {
			for _, name := range rule.Resources {
				resource, subresource, _ := strings.Cut(name, "/")
				if NeverMatched(group, resource) || slices.Contains(exemptSubresources, group+"/"+subresource) {
					v.verdict.warn("no Policy applies to %s, so that the cluster can always run and be repaired", name)
				}
				if p.UsesDemand() && group == "apps" && slices.Contains([]string{"deployments", "statefulsets", "replicasets"}, name) {
					v.verdict.warn("kubectl scale and autoscalers change the demand of %[1]s through %[1]s/scale, which has none", name)
				}
			}
		}
	}
}

// checkParamAccess keeps a policy's messages from showing its author what they may not read.
func (v *review) checkParamAccess(ctx context.Context, p *policy.Policy) error {
	ref := p.Spec.ParamRef
	if ref == nil || p.Spec.ParamKind == nil {
		return nil
	}
	access := authorizer.AttributesRecord{Verb: "get", Namespace: ref.Namespace, Name: ref.Name}
	if ref.Name == "" {
		access.Verb = "list"
	}
	switch mapping, err := p.ParamMapping(v.View); {
	case meta.IsNoMatchError(err), view.IsUnknown(err):
		// The kind may come later under any resource name, so only a right to all of them covers it.
		access.APIGroup, access.Resource = schema.FromAPIVersionAndKind(p.Spec.ParamKind.APIVersion, "").Group, "*"
		v.verdict.warn("paramKind %s is not known; the policy cannot be evaluated until its CRD is installed", p.Spec.ParamKind.Kind)
	case err != nil:
		return err
	default:
		access.APIGroup, access.Resource = mapping.Resource.Group, mapping.Resource.Resource
	}
	return v.requireAccess(ctx, field.NewPath("spec", "paramRef"), access)
}
