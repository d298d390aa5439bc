package policy

import (
	"fmt"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// WhyNothingMatches says why the policy can match no request, whatever CRDs are added later. It is
// empty if it can. isExempt names the resources that its engine is never asked about.
func (p *Policy) WhyNothingMatches(mapper meta.RESTMapper, isExempt func(group, resource string) bool) []string {
	for _, c := range p.constraints {
		if contradicts(c.namespaces) || contradicts(c.objects) {
			return []string{"a selector contradicts itself"}
		}
		if reasons := c.whyNoResourceMatches(mapper, isExempt); len(reasons) > 0 {
			return reasons
		}
	}
	return nil
}

func (c constraints) whyNoResourceMatches(mapper meta.RESTMapper, isExempt func(group, resource string) bool) (reasons []string) {
	for i := range c.ResourceRules {
		rule := &c.ResourceRules[i]
		for _, group := range rule.APIGroups {
			for _, name := range rule.Resources {
				resource, _, _ := strings.Cut(name, "/")
				var reason string
				switch {
				case isExempt(group, resource):
					reason = "no Policy applies to " + name
				case c.excludesWhole(rule, group, name):
					reason = "excludeResourceRules has all of " + name
				default:
					reason = whyNotServed(mapper, rule, schema.GroupResource{Group: group, Resource: resource})
				}
				if reason == "" {
					return nil
				}
				reasons = append(reasons, reason)
			}
		}
	}
	return slices.Compact(reasons)
}

func (c constraints) excludesWhole(rule *v1alpha1.ResourceRule, group, name string) bool {
	return slices.ContainsFunc(c.ExcludeResourceRules, func(e v1alpha1.ResourceRule) bool {
		return len(e.ResourceNames) == 0 && (e.Scope == "" || e.Scope == admissionregistrationv1.AllScopes) && lists(e.APIGroups, group) &&
			(slices.Contains(e.Resources, name) || !strings.Contains(name, "/") && lists(e.Resources, name)) &&
			listsAll(e.Operations, rule.Operations) && listsAll(e.APIVersions, rule.APIVersions)
	})
}

func listsAll[T ~string](values, wanted []T) bool {
	return !slices.ContainsFunc(wanted, func(value T) bool { return !lists(values, value) })
}

// whyNotServed is empty if a rule can match a resource, now or once it has a CRD.
func whyNotServed(mapper meta.RESTMapper, rule *v1alpha1.ResourceRule, resource schema.GroupResource) string {
	group, name := resource.Group, resource.Resource
	if name != strings.ToLower(name) {
		return fmt.Sprintf("%q is no resource; write the plural name in lower case", name)
	}
	if name == "*" || group == "*" {
		if singular, err := singularOf(mapper, name); err == nil && singular == name {
			return fmt.Sprintf("%q is no resource; write the plural name", name)
		}
		return ""
	}
	found, err := mapper.KindsFor(resource.WithVersion(""))
	found = slices.DeleteFunc(found, func(kind schema.GroupVersionKind) bool { return kind.Group != group })
	// A CRD's group must have a dot.
	closed := !strings.Contains(group, ".") || slices.Contains(kinds.BuiltInGroups, group) || group == v1alpha1.GroupName
	switch {
	case err != nil && !meta.IsNoMatchError(err), len(found) == 0 && !closed, len(found) == 0 && slices.Contains(unstored, name):
		return ""
	case len(found) == 0:
		return fmt.Sprintf("the API group %q has no resource %q; check the group and the plural name", group, name)
	}
	return whyNoKindMatches(mapper, rule, name, found)
}

// unstored are the resources that admission sees, and that a mapper of stored kinds may lack.
var unstored = []string{"bindings"}

func singularOf(mapper meta.RESTMapper, name string) (string, error) {
	if strings.HasSuffix(name, "s") || name == "*" {
		return "", nil
	}
	return mapper.ResourceSingularizer(name + "s")
}

func whyNoKindMatches(mapper meta.RESTMapper, rule *v1alpha1.ResourceRule, name string, found []schema.GroupVersionKind) string {
	mapping, err := mapper.RESTMapping(found[0].GroupKind(), found[0].Version)
	if err != nil {
		return ""
	}
	wrongScope := admissionregistrationv1.NamespacedScope
	if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
		wrongScope = admissionregistrationv1.ClusterScope
	}
	switch {
	case mapping.Resource.Resource != name:
		return fmt.Sprintf("%q is no resource; write %q", name, mapping.Resource.Resource)
	case rule.Scope == wrongScope:
		return fmt.Sprintf("%s do not have the scope %s; remove it", name, rule.Scope)
	case !slices.ContainsFunc(found, func(kind schema.GroupVersionKind) bool { return lists(rule.APIVersions, kind.Version) }):
		return fmt.Sprintf("%s are not served in apiVersions %q; add %s", name, rule.APIVersions, found[0].Version)
	}
	return ""
}

// contradicts reports whether no value of some label, and not its absence either, satisfies a selector.
func contradicts(selector labels.Selector) bool {
	requirements, _ := selector.Requirements()
	return slices.ContainsFunc(requirements, func(r labels.Requirement) bool {
		const unnamed = "\x00"
		tries := []labels.Set{{}, {r.Key(): unnamed}}
		ofKey := labels.NewSelector()
		for _, other := range requirements {
			if other.Key() == r.Key() {
				ofKey = ofKey.Add(other)
				for _, value := range other.ValuesUnsorted() {
					tries = append(tries, labels.Set{r.Key(): value})
				}
			}
		}
		return !slices.ContainsFunc(tries, func(try labels.Set) bool { return ofKey.Matches(try) })
	})
}
