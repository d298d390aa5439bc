package policy

import (
	"cmp"
	"context"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/rules"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// constraints are match constraints with their selectors parsed.
type constraints struct {
	*v1alpha1.MatchConstraints
	namespaces, objects labels.Selector
}

func (c *compiler) constraints(at *field.Path, source *v1alpha1.MatchConstraints) constraints {
	return constraints{
		MatchConstraints: source,
		namespaces:       c.selector(at.Child("namespaceSelector"), source.NamespaceSelector),
		objects:          c.selector(at.Child("objectSelector"), source.ObjectSelector),
	}
}

// selector selects everything if source is absent or bad, so that a mistake exempts nothing.
func (c *compiler) selector(at *field.Path, source *metav1.LabelSelector) labels.Selector {
	if source == nil {
		return labels.Everything()
	}
	selector, err := metav1.LabelSelectorAsSelector(source)
	if err != nil {
		c.fail(at, "%v", err)
		return labels.Everything()
	}
	return selector
}

// Matches reports whether the policy's match constraints select a request. Its match
// conditions are evaluated later, with its parameters.
func (p *Policy) Matches(ctx context.Context, in *Input) (bool, error) {
	if !p.Sees(&in.Request) || in.impliedBy != nil && !p.ReachesInto(ctx, in.impliedBy) {
		return false, nil
	}
	return p.matchAll(func(c constraints) (bool, error) { return c.coversResource(in) },
		func(c constraints) (bool, error) { return c.selects(ctx, in) })
}

// matchAll runs each test on all constraints. A clear "no" outweighs any error.
func (p *Policy) matchAll(tests ...func(constraints) (bool, error)) (bool, error) {
	var failure error
	for _, test := range tests {
		for _, c := range p.constraints {
			if ok, err := test(c); err != nil {
				failure = err
			} else if !ok {
				return false, nil
			}
		}
	}
	return failure == nil, failure
}

// excludes holds for every version, since this call may bring one that the exclusion does not name.
func (c constraints) excludes(r *Request) bool {
	for i := range c.ExcludeResourceRules {
		if rule := &c.ExcludeResourceRules[i]; covers(rule, r) && (!c.exact() || lists(rule.APIVersions, r.requestedVersion())) {
			return true
		}
	}
	return false
}

func (c constraints) coversResource(in *Input) (bool, error) {
	if c.excludes(&in.Request) {
		return false, nil
	}
	var failure error
	for i := range c.ResourceRules {
		if rule := &c.ResourceRules[i]; covers(rule, &in.Request) {
			if ok, err := c.coversVersion(rule.APIVersions, in); ok {
				return true, nil
			} else if err != nil {
				failure = err
			}
		}
	}
	return false, failure
}

func (c constraints) exact() bool { return c.MatchPolicy == admissionregistrationv1.Exact }

func (c constraints) coversVersion(versions []string, in *Input) (bool, error) {
	if c.exact() && !lists(versions, in.requestedVersion()) {
		return false, nil
	}
	if lists(versions, in.Resource.Version) {
		return true, nil
	}
	for _, version := range versions {
		if ok, err := in.view.IsEquivalentVersion(in.GetResource(), version); ok || err != nil {
			return ok, err
		}
	}
	return false, nil
}

func (r *Request) requestedVersion() string {
	if r.RequestResource != nil {
		return r.RequestResource.Version
	}
	return r.Resource.Version
}

// covers matches all of a rule but its versions.
func covers(rule *v1alpha1.ResourceRule, r *Request) bool {
	matcher := rules.Matcher{
		Rule: admissionregistrationv1.RuleWithOperations{Operations: rule.Operations, Rule: admissionregistrationv1.Rule{
			APIGroups: rule.APIGroups, APIVersions: []string{"*"}, Resources: rule.Resources,
			Scope: new(cmp.Or(rule.Scope, admissionregistrationv1.AllScopes)),
		}},
		Attr: ruleAttributes{request: r},
	}
	return matcher.Matches() && (len(rule.ResourceNames) == 0 || slices.Contains(rule.ResourceNames, r.Name))
}

// ruleAttributes has what a rules.Matcher reads. A whole record for each policy would be a large part of a review's garbage.
type ruleAttributes struct {
	admission.Attributes
	request *Request
}

func (a ruleAttributes) GetNamespace() string                     { return a.request.Namespace }
func (a ruleAttributes) GetResource() schema.GroupVersionResource { return a.request.GetResource() }
func (a ruleAttributes) GetSubresource() string                   { return a.request.SubResource }
func (a ruleAttributes) GetOperation() admission.Operation {
	return admission.Operation(a.request.Operation)
}

func lists[T ~string](values []T, value T) bool {
	return slices.Contains(values, value) || slices.Contains(values, "*")
}

func (c constraints) selects(ctx context.Context, in *Input) (bool, error) {
	if !c.selectsEitherObject(in) {
		return false, nil
	}
	return in.InNamespace(ctx, c.namespaces)
}

func (c constraints) selectsEitherObject(in *Input) bool {
	return c.objects.Empty() || selectsObject(c.objects, in.Object) || selectsObject(c.objects, in.OldObject)
}

// InNamespace reports whether selector selects the request's namespace, as it would in a webhook.
func (in *Input) InNamespace(ctx context.Context, selector labels.Selector) (bool, error) {
	switch {
	case selector.Empty():
		return true, nil
	case in.GetResource().GroupResource() == kinds.Namespaces:
		if in.Operation == admissionv1.Delete {
			return selectsObject(selector, in.OldObject), nil
		}
		return selectsObject(selector, in.Object), nil
	case in.Namespace == "":
		return true, nil
	}
	namespace, err := in.NamespaceObject(ctx)
	if view.IsUnknown(err) {
		return selectsByName(selector, in.Namespace, err)
	}
	return err == nil && selector.Matches(labels.Set(namespace.Labels)), err
}

// selectsByName decides what it can from the one label that every namespace has.
func selectsByName(selector labels.Selector, name string, unknown error) (bool, error) {
	var err error
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		if requirement.Key() != corev1.LabelMetadataName {
			err = unknown
		} else if !requirement.Matches(labels.Set{corev1.LabelMetadataName: name}) {
			return false, nil
		}
	}
	return err == nil, err
}

func selectsObject(selector labels.Selector, object map[string]any) bool {
	metadata, ok := object["metadata"].(map[string]any)
	values, _ := metadata["labels"].(map[string]any)
	return ok && selector.Matches(jsonLabels(values))
}

// jsonLabels reads labels in place.
type jsonLabels map[string]any

func (l jsonLabels) Has(key string) bool {
	_, ok := l[key]
	return ok
}

func (l jsonLabels) Get(key string) string {
	value, _ := l[key].(string)
	return value
}

func (l jsonLabels) Lookup(key string) (string, bool) { return l.Get(key), l.Has(key) }
