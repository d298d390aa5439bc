package rules

import (
	"context"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

var policies = review.Kind{Resource: kinds.Policies, Type: v1alpha1.GroupVersion.WithKind("Policy"), Validate: onNewSpec(validatePolicy)}

// validatePolicy refuses a policy that could never do what it says.
func validatePolicy(ctx context.Context, r *review.Review, source *v1alpha1.Policy) error {
	p := policy.Compile(source)
	r.Refuse(p.Errors)

	misspelt, warnings, err := p.CheckSpelling(ctx, r.View)
	if err != nil {
		// A policy must stay repairable while an aggregated API's schema cannot be read.
		r.Warn("field names were not checked: %v", err)
	}
	r.Refuse(slices.DeleteFunc(misspelt, func(err *field.Error) bool {
		return slices.ContainsFunc(p.Errors, func(shown *field.Error) bool { return shown.Field == err.Field })
	}))
	r.Warnings = append(r.Warnings, warnings...)
	warnOfExemptResources(r, p)
	warnOfUnknownDemand(r, p)
	if p.UsesParams() && p.Spec.ParamRef == nil {
		r.Warn("params is always null, because spec.paramRef is not set; in a native policy, the binding has it")
	}
	for _, rule := range p.RulesThatMayLackAMessage() {
		r.Warn("rule %s needs a message too: a messageExpression that looks up other namespaces is not shown", rule)
	}
	return errors.Join(checkParamAccess(ctx, r, p), checkLookupAccess(ctx, r, p))
}

// warnOfExemptResources points out what a policy names, but will not see.
func warnOfExemptResources(r *review.Review, p *policy.Policy) {
	for _, rule := range p.Spec.MatchConstraints.ResourceRules {
		for _, group := range rule.APIGroups {
			for _, name := range rule.Resources {
				resource, subresource, _ := strings.Cut(name, "/")
				if review.NeverMatched(group, resource) || review.SubresourceNeverMatched(group, subresource) {
					r.Warn("no Policy applies to %s, so that the cluster can always run and be repaired", name)
				}
			}
		}
	}
}

// warnOfUnknownDemand points out the resources on which a policy cannot be evaluated.
func warnOfUnknownDemand(r *review.Review, p *policy.Policy) {
	if !p.UsesDemand() {
		return
	}
	for _, rule := range p.Spec.MatchConstraints.ResourceRules {
		for _, group := range rule.APIGroups {
			for _, name := range rule.Resources {
				resource := schema.GroupResource{Group: group}
				resource.Resource, _, _ = strings.Cut(name, "/")
				switch {
				case !pod.NeedsWorkloadKind(resource) || r.Workloads.Has(resource):
				case resource.Resource == "*":
					r.Warn("a wildcard matches custom kinds, on which demand fails without a WorkloadKind; list the resources instead")
				case group != "*":
					r.Warn("demand fails on %s until a WorkloadKind of that name describes its pods", resource)
				case !isKnownInSomeGroup(r, resource.Resource):
					r.Warn("demand fails on %s until a WorkloadKind describes its pods", resource.Resource)
				}
			}
		}
	}
}

func isKnownInSomeGroup(r *review.Review, name string) bool {
	known := append(r.Workloads.Resources(), kinds.Pods, kinds.ProvisioningRequests, kinds.Proxies, kinds.ProxyPools)
	return slices.ContainsFunc(known, func(resource schema.GroupResource) bool { return resource.Resource == name })
}

// checkParamAccess keeps a policy's messages from showing its author what they may not read.
func checkParamAccess(ctx context.Context, r *review.Review, p *policy.Policy) error {
	ref := p.Spec.ParamRef
	if ref == nil || p.Spec.ParamKind == nil {
		return nil
	}
	access := authorizer.AttributesRecord{Verb: "get", Namespace: ref.Namespace, Name: ref.Name}
	if ref.Name == "" {
		access.Verb = "list"
	}
	switch mapping, err := p.ParamMapping(r.View); {
	case meta.IsNoMatchError(err), view.IsUnknown(err):
		// The kind may come later under any resource name, so only a right to all of them covers it.
		access.APIGroup, access.Resource = schema.FromAPIVersionAndKind(p.Spec.ParamKind.APIVersion, "").Group, "*"
		r.Warn("paramKind %s is not known; the policy cannot be evaluated until its CRD is installed", p.Spec.ParamKind.Kind)
	case err != nil:
		return err
	default:
		access.APIGroup, access.Resource = mapping.Resource.Group, mapping.Resource.Resource
	}
	return requireAccess(ctx, r, field.NewPath("spec", "paramRef"), access)
}

// checkLookupAccess keeps a policy's verdicts from telling its author about what they may not list.
func checkLookupAccess(ctx context.Context, r *review.Review, p *policy.Policy) error {
	for i, query := range p.Queries() {
		at := field.NewPath("spec", "lookups").Index(i)
		access := authorizer.AttributesRecord{Verb: "list", APIGroup: query.Kind.Group, Resource: "*", Namespace: query.Namespace}
		switch mapping, err := r.View.RESTMapper().RESTMapping(query.Kind.GroupKind(), query.Kind.Version); {
		case meta.IsNoMatchError(err), view.IsUnknown(err):
			r.Warn("look-up %s: kind %s is not known; it cannot be read until its CRD is installed", p.Spec.Lookups[i].Name, query.Kind.Kind)
		case err != nil:
			return err
		case mapping.Scope.Name() == meta.RESTScopeNameRoot && query.Namespace != "":
			r.Refuse(field.ErrorList{field.Forbidden(at.Child("namespace"), query.Kind.Kind+" is cluster-scoped; remove it")})
			continue
		default:
			access.Resource = mapping.Resource.Resource
		}
		if err := requireAccess(ctx, r, at, access); err != nil {
			return err
		}
	}
	return nil
}
