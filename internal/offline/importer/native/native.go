// Package native converts Kubernetes' own admission policies and their bindings.
package native

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/offline/importer/source"
	"github.com/usher-k8s/usher/internal/offline/manifest"
)

const bindingSuffix = "Binding"

type policySpec struct {
	MatchConstraints v1alpha1.MatchConstraints                 `json:"matchConstraints"`
	MatchConditions  []v1alpha1.MatchCondition                 `json:"matchConditions"`
	ParamKind        *v1alpha1.ParamKind                       `json:"paramKind"`
	Variables        []v1alpha1.Variable                       `json:"variables"`
	Mutations        []v1alpha1.Mutation                       `json:"mutations"`
	Validations      []admissionregistrationv1.Validation      `json:"validations"`
	AuditAnnotations []v1alpha1.AuditAnnotation                `json:"auditAnnotations"`
	FailurePolicy    admissionregistrationv1.FailurePolicyType `json:"failurePolicy"`
	// A Policy always runs until nothing changes.
	ReinvocationPolicy source.Ignored `json:"reinvocationPolicy"`
}

type bindingSpec struct {
	PolicyName        string                     `json:"policyName"`
	ParamRef          *v1alpha1.ParamRef         `json:"paramRef"`
	MatchResources    *v1alpha1.MatchConstraints `json:"matchResources"`
	ValidationActions source.Actions             `json:"validationActions"`
}

// Convert makes a Policy of each binding.
func Convert(objects []*manifest.Object) (conversions []*source.Conversion) {
	var policies, bindings []*manifest.Object
	for _, o := range objects {
		switch kind := o.GroupKind(); {
		case kind.Group != admissionregistrationv1.GroupName || isGenerated(o):
		case strings.HasSuffix(kind.Kind, "AdmissionPolicy"):
			policies = append(policies, o)
		case strings.HasSuffix(kind.Kind, "AdmissionPolicy"+bindingSuffix):
			bindings = append(bindings, o)
		case !strings.HasSuffix(kind.Kind, "WebhookConfiguration"):
			conversions = append(conversions, source.LeftOut(o, "its kind is misspelt, or is not converted"))
		}
	}
	bound, bindingsOf := map[*manifest.Object]*manifest.Object{}, map[*manifest.Object]int{}
	for _, binding := range bindings {
		b, _ := source.Read[bindingSpec](binding) // The conversion says what is wrong with it.
		named := slices.DeleteFunc(slices.Clone(policies), func(p *manifest.Object) bool {
			return p.Kind+bindingSuffix != binding.Kind || p.Name != b.Spec.PolicyName
		})
		policy, err := source.Nearest(binding, named)
		if err != nil {
			conversions = append(conversions, source.LeftOut(binding, "its policy %q %w", b.Spec.PolicyName, err))
			continue
		}
		bound[binding] = policy
		bindingsOf[policy]++
	}
	for _, binding := range bindings {
		if policy := bound[binding]; policy != nil {
			name := binding.Name
			if bindingsOf[policy] == 1 {
				name = policy.Name
			}
			conversions = append(conversions, source.Convert(binding, func(c *source.Conversion) error { return convert(c, name, policy) }))
		}
	}
	for _, policy := range policies {
		if bindingsOf[policy] == 0 {
			conversions = append(conversions, source.LeftOut(policy, "it does nothing without a binding; add its %s%s to the input", policy.Kind, bindingSuffix))
		}
	}
	return conversions
}

// isGenerated is true of what Kyverno or Gatekeeper made from a policy of their own, which is converted itself.
func isGenerated(o *manifest.Object) bool {
	object, _ := source.Read[source.Ignored](o) // One that does not decode has no owners.
	for _, owner := range object.Metadata.OwnerReferences {
		if strings.Contains(owner.APIVersion, "kyverno.io/") || strings.Contains(owner.APIVersion, "gatekeeper.sh/") {
			return true
		}
	}
	return false
}

func convert(c *source.Conversion, name string, policyObject *manifest.Object) error {
	binding, err := source.Read[bindingSpec](c.From)
	if err != nil {
		return err
	}
	policy, err := source.Read[policySpec](policyObject)
	if err != nil {
		return fmt.Errorf("its policy: %w", err)
	}
	from := policy.Spec
	p := source.NewPolicy(name, policy.Metadata, binding.Metadata)
	p.Spec = v1alpha1.PolicySpec{
		MatchConditions: from.MatchConditions, Variables: from.Variables, Mutations: from.Mutations,
		Validations: source.Validations(from.Validations), AuditAnnotations: from.AuditAnnotations,
		ValidationActions: binding.Spec.ValidationActions, FailurePolicy: from.FailurePolicy,
		ExistingViolations: v1alpha1.ExistingViolationsDeny, PodTemplates: v1alpha1.PodTemplatesIgnore,
	}
	if len(from.Validations) > 0 && len(p.Spec.ValidationActions) == 0 {
		return errors.New("it has no validationActions, so no API server would store it")
	}
	if from.ParamKind != nil {
		p.Spec.ParamKind, p.Spec.ParamRef = from.ParamKind, binding.Spec.ParamRef
	}
	source.NameRules(p)
	c.Policies = append(c.Policies, p)
	p.Spec.MatchConstraints, err = intersect(from.MatchConstraints, binding.Spec.MatchResources)
	return err
}

// intersect returns the constraints for the requests that both a policy and its binding match.
func intersect(policy v1alpha1.MatchConstraints, binding *v1alpha1.MatchConstraints) (v1alpha1.MatchConstraints, error) {
	if binding == nil {
		return policy, nil
	}
	both := policy
	both.NamespaceSelector = source.Both(policy.NamespaceSelector, binding.NamespaceSelector)
	both.ObjectSelector = source.Both(policy.ObjectSelector, binding.ObjectSelector)
	both.ExcludeResourceRules = slices.Concat(policy.ExcludeResourceRules, binding.ExcludeResourceRules)
	isExact := policy.MatchPolicy == admissionregistrationv1.Exact
	if isExact != (binding.MatchPolicy == admissionregistrationv1.Exact) && len(binding.ResourceRules)+len(binding.ExcludeResourceRules) > 0 {
		return both, errors.New("it and its policy have rules under different values of matchPolicy, and a Policy has only one; make them agree")
	}
	if len(binding.ResourceRules) == 0 {
		return both, nil
	}
	both.ResourceRules = nil
	for _, a := range policy.ResourceRules {
		for _, b := range binding.ResourceRules {
			if rule, ok := commonRule(a, b, isExact); ok {
				both.ResourceRules = source.AddRule(both.ResourceRules, rule)
			}
		}
	}
	if len(both.ResourceRules) == 0 {
		return both, errors.New("it matches none of the resources that its policy matches, and so does nothing")
	}
	return both, nil
}

func commonRule(a, b v1alpha1.ResourceRule, isExact bool) (_ v1alpha1.ResourceRule, ok bool) {
	rule := v1alpha1.ResourceRule{APIGroups: source.Common(a.APIGroups, b.APIGroups), APIVersions: a.APIVersions, Operations: source.Common(a.Operations, b.Operations)}
	// Otherwise the binding's version stands for all, and the policy's is the one in which it sees objects.
	if isExact {
		rule.APIVersions = source.Common(a.APIVersions, b.APIVersions)
	}
	for _, x := range a.Resources {
		for _, y := range b.Resources {
			if name, ok := commonResource(x, y); ok && !slices.Contains(rule.Resources, name) {
				rule.Resources = append(rule.Resources, name)
			}
		}
	}
	rule.ResourceNames = slices.Concat(a.ResourceNames, b.ResourceNames)
	if len(a.ResourceNames) > 0 && len(b.ResourceNames) > 0 {
		rule.ResourceNames = slices.DeleteFunc(slices.Clone(a.ResourceNames), func(name string) bool { return !slices.Contains(b.ResourceNames, name) })
		if len(rule.ResourceNames) == 0 {
			return rule, false
		}
	}
	rule.Scope, ok = narrower(cmp.Or(a.Scope, "*"), cmp.Or(b.Scope, "*"))
	return rule, ok && min(len(rule.APIGroups), len(rule.APIVersions), len(rule.Operations), len(rule.Resources)) > 0
}

func commonResource(a, b string) (string, bool) {
	resourceA, subresourceA, _ := strings.Cut(a, "/")
	resourceB, subresourceB, _ := strings.Cut(b, "/")
	resource, sameResource := narrower(resourceA, resourceB)
	subresource, sameSubresource := narrower(subresourceA, subresourceB)
	return strings.TrimSuffix(resource+"/"+subresource, "/"), sameResource && sameSubresource
}

func narrower[T ~string](a, b T) (_ T, overlap bool) {
	if a == "*" {
		return b, true
	}
	return a, a == b || b == "*"
}
