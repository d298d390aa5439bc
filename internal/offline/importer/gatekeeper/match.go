package gatekeeper

import (
	"errors"
	"fmt"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/offline/importer/expr"
	"github.com/usher-k8s/usher/internal/offline/importer/source"
)

// subresources maps a kind to the subresources whose requests have an object of that kind, among those that Gatekeeper sees.
var subresources = map[schema.GroupKind][]source.Resource{
	{Group: "autoscaling", Kind: "Scale"}: {
		{Group: "apps", Version: "*", Name: "deployments/scale"}, {Group: "apps", Version: "*", Name: "replicasets/scale"},
		{Group: "apps", Version: "*", Name: "statefulsets/scale"}, {Version: "v1", Name: "replicationcontrollers/scale"},
	},
	{Group: "policy", Kind: "Eviction"}: {{Version: "v1", Name: "pods/eviction"}},
	{Kind: "Binding"}:                   {{Version: "v1", Name: "pods/binding"}, {Version: "v1", Name: "bindings"}},
	{Kind: "PodExecOptions"}:            {{Version: "v1", Name: "pods/exec"}},
	{Kind: "PodAttachOptions"}:          {{Version: "v1", Name: "pods/attach"}},
	{Kind: "PodPortForwardOptions"}:     {{Version: "v1", Name: "pods/portforward"}},
	{Kind: "PodProxyOptions"}:           {{Version: "v1", Name: "pods/proxy"}},
	{Kind: "ServiceProxyOptions"}:       {{Version: "v1", Name: "services/proxy"}},
	{Kind: "NodeProxyOptions"}:          {{Version: "v1", Name: "nodes/proxy"}},
}

func orAll(values []string) []string {
	if len(values) == 0 || slices.Contains(values, "*") {
		return []string{"*"}
	}
	return values
}

func (g *converter) resourcesOf(c *source.Conversion, group, kind string) []source.Resource {
	for known, resources := range subresources {
		if known.Kind == kind && (known.Group == group || group == "*") {
			return resources
		}
	}
	return g.catalog.Resources(c, group, "*", kind)
}

func (g *converter) resources(c *source.Conversion, m match) (resources []source.Resource) {
	if len(m.Kinds) == 0 {
		return g.catalog.Resources(c, "*", "*", "*")
	}
	for _, entry := range m.Kinds {
		for _, kind := range orAll(entry.Kinds) {
			for _, group := range orAll(entry.APIGroups) {
				resources = append(resources, g.resourcesOf(c, group, kind)...)
			}
		}
	}
	if i := slices.IndexFunc(resources, func(r source.Resource) bool { return r.Group == "" && r.Name == "services" }); i >= 0 {
		resources = append(resources, resources[i].Subresource("status"))
	}
	return resources
}

func (g *converter) applyMatch(c *source.Conversion, spec *v1alpha1.PolicySpec, m match, operations []source.Operation) error {
	resources, constraints := g.resources(c, m), &spec.MatchConstraints
	if slices.ContainsFunc(resources, source.Resource.IsConnect) && !source.Lists(operations, source.Connect) {
		operations = append(slices.Clip(operations), source.Connect)
	}
	constraints.ResourceRules = source.Rules(resources, operations)
	if m.Scope == admissionregistrationv1.ClusterScope || m.Scope == admissionregistrationv1.NamespacedScope {
		for i := range constraints.ResourceRules {
			constraints.ResourceRules[i].Scope = m.Scope
		}
	}
	constraints.ObjectSelector, constraints.NamespaceSelector = m.LabelSelector, m.NamespaceSelector

	// As with a namespaceSelector, neither list applies to cluster-scoped objects other than Namespaces.
	namespace, excluded := source.Namespace(resources), slices.Concat(m.ExcludedNamespaces, g.excludedNamespaces)
	if slices.ContainsFunc(m.Namespaces, expr.HasWildcard) {
		source.AddCondition(spec, "namespaces", expr.Matches(namespace, append([]string{""}, m.Namespaces...)...))
	} else if len(m.Namespaces) > 0 {
		constraints.NamespaceSelector = source.Both(constraints.NamespaceSelector, source.ByName(metav1.LabelSelectorOpIn, m.Namespaces...))
	}
	if slices.ContainsFunc(excluded, expr.HasWildcard) {
		source.AddCondition(spec, "excluded-namespaces", expr.Or(expr.OneOf(namespace, ""), expr.Not(expr.Matches(namespace, excluded...))))
	} else if len(excluded) > 0 {
		constraints.NamespaceSelector = source.Both(constraints.NamespaceSelector, source.ByName(metav1.LabelSelectorOpNotIn, excluded...))
	}
	if m.Name != "" {
		source.AddCondition(spec, "name", expr.Matches(expr.Name("request.name"), m.Name))
	}

	switch m.Source {
	case "Original":
	case "", "All":
		spec.PodTemplates = g.podTemplates
		if g.podTemplates != v1alpha1.PodTemplatesIgnore {
			c.Note("the input has an ExpansionTemplate, so the pods of every kind of workload are judged ahead; a custom kind may need a WorkloadKind")
		}
	case "Generated":
		return errors.New("it matches only generated objects, and a Policy that judges pod templates judges pods too; set match.source to All")
	default:
		return fmt.Errorf("match.source is %q; use All, Original or Generated", m.Source)
	}
	return nil
}
