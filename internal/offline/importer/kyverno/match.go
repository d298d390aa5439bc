package kyverno

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/offline/importer/expr"
	"github.com/usher-k8s/usher/internal/offline/importer/source"
)

// matcher translates match and exclude blocks for one Policy.
type matcher struct {
	conversion *source.Conversion
	catalog    *source.Catalog
	spec       *v1alpha1.PolicySpec
	// resources are all that the Policy matches.
	resources []source.Resource
	// workloads, if set, take the place of Pods.
	workloads []source.Resource
	err       error
}

// list returns the filters of a block, and whether they must all match.
func (f filters) list() (_ []filter, needsAll bool) {
	switch {
	case len(f.Any) > 0:
		return f.Any, false
	case len(f.All) > 0:
		return f.All, len(f.All) > 1
	case f.isEmpty():
		return nil, false
	}
	return []filter{f.filter}, false
}

func (f filter) isEmpty() bool { return reflect.DeepEqual(f, filter{}) }

// withoutKinds leaves what a resource rule cannot say.
func (f filter) withoutKinds() filter {
	f.Resources.Kinds, f.Resources.Operations = nil, nil
	return f
}

var isVersion = regexp.MustCompile(`^(v\d+((alpha|beta)\d+)?|\*)$`).MatchString

// parseKind reads [[group/]version/]Kind[/subresource].
func parseKind(selector string) (group, version, kind, subresource string) {
	parts := strings.Split(selector, "/")
	if last := len(parts) - 1; strings.Contains(parts[last], ".") {
		parts = append(parts[:last], strings.SplitN(parts[last], ".", 2)...)
	}
	isSubresourceOfAll := len(parts) == 2 && parts[0] == "*" && parts[1] == strings.ToLower(parts[1])
	switch {
	case len(parts) == 1, len(parts) == 2 && (isSubresourceOfAll || !isVersion(parts[0])):
		parts = slices.Insert(parts, 0, "*", "*")
	case len(parts) == 2, len(parts) == 3 && isVersion(parts[0]) && !isVersion(parts[1]):
		parts = slices.Insert(parts, 0, "*")
	}
	return parts[0], parts[1], parts[2], strings.Join(parts[3:], "/")
}

func (m *matcher) resourcesOf(selectors []string) (resources []source.Resource) {
	if len(selectors) == 0 {
		selectors = []string{"*"}
	}
	for _, selector := range selectors {
		group, version, kind, subresource := parseKind(selector)
		if slices.ContainsFunc([]string{group, version, kind, subresource}, func(part string) bool { return part != "*" && expr.HasWildcard(part) }) {
			m.err = fmt.Errorf("the kind %q has a wildcard inside a name; list the kinds", selector)
		}
		if kind == "Pod" && subresource == "" && m.workloads != nil {
			resources = append(resources, m.workloads...)
			continue
		}
		for _, r := range m.catalog.Resources(m.conversion, group, version, kind) {
			if subresource != "" {
				r = r.Subresource(subresource)
			}
			resources = append(resources, r)
		}
	}
	return resources
}

// matchedBy returns the filters whose kinds and operations become resource rules.
func matchedBy(match filters) []filter {
	list, needsAll := match.list()
	if !needsAll {
		return list
	}
	first := max(0, slices.IndexFunc(list, func(f filter) bool { return len(f.Resources.Kinds) > 0 }))
	return list[first : first+1]
}

// matchedResources returns a filter's resources. The Policy for workloads leaves all others to the one for Pods.
func (m *matcher) matchedResources(f filter) []source.Resource {
	return slices.DeleteFunc(m.resourcesOf(f.Resources.Kinds), func(r source.Resource) bool { return m.workloads != nil && !slices.Contains(m.workloads, r) })
}

func (m *matcher) findResources(match filters) {
	if len(matchedBy(match)) == 0 {
		m.err = errors.New("it matches nothing; give it a match block")
	}
	for _, f := range matchedBy(match) {
		m.resources = append(m.resources, m.matchedResources(f)...)
	}
}

// apply sets the match constraints, and adds conditions for what they cannot say.
func (m *matcher) apply(match, exclude filters, operations []source.Operation) {
	constraints := &m.spec.MatchConstraints
	for _, f := range matchedBy(match) {
		for _, r := range m.matchedResources(f) {
			own := slices.DeleteFunc(slices.Clone(operations), func(operation source.Operation) bool {
				return len(f.Resources.Operations) > 0 && !slices.Contains(f.Resources.Operations, operation) ||
					!strings.HasSuffix(r.Name, "/*") && r.IsConnect() != (operation == source.Connect)
			})
			if len(own) > 0 {
				constraints.ResourceRules = source.AddRule(constraints.ResourceRules, source.Rules([]source.Resource{r}, own)[0])
			}
		}
	}
	if len(constraints.ResourceRules) == 0 && m.err == nil {
		m.err = errors.New("it applies to none of the operations that it matches, and so does nothing")
	}
	matches, excluded := m.include(match), m.exclude(exclude)
	// Kyverno applies a rule if either version of the object matches, so no update can opt out by itself.
	if both := expr.And(matches, expr.Not(excluded)); expr.Mentions(both.Line(), "version") {
		isSet := expr.Binary(expr.Name("version"), "!=", expr.Name("null"))
		source.AddCondition(m.spec, "match", expr.Name("[object, oldObject]").Exists("version", expr.And(isSet, both)))
		return
	}
	source.AddCondition(m.spec, "match", matches)
	source.AddCondition(m.spec, "exclude", expr.Not(excluded))
}

var eitherVersion = expr.At(expr.Name("version"))

func (m *matcher) include(match filters) expr.Expr {
	list, needsAll := match.list()
	var tests []expr.Expr
	if needsAll {
		for _, f := range list {
			if reflect.DeepEqual(f, matchedBy(match)[0]) {
				f = f.withoutKinds()
			}
			tests = append(tests, m.test(m.moveToSelectors(f), eitherVersion))
		}
		return expr.And(tests...)
	}
	differ := func(part func(filter) any) bool {
		return slices.ContainsFunc(list, func(f filter) bool { return !reflect.DeepEqual(part(f), part(list[0])) })
	}
	if len(list) > 0 && !differ(func(f filter) any { return f.withoutKinds() }) {
		return m.test(m.moveToSelectors(list[0].withoutKinds()), eitherVersion)
	}
	for _, f := range list {
		if !differ(func(f filter) any { return []any{f.Resources.Kinds, f.Resources.Operations} }) {
			f = f.withoutKinds()
		}
		tests = append(tests, m.test(f, eitherVersion))
	}
	return expr.Or(tests...)
}

func hasWildcards(s *metav1.LabelSelector) bool {
	return s != nil && expr.HasWildcard(fmt.Sprint(s.MatchLabels))
}

// moveToSelectors puts what it can of a filter into the match constraints, where the API server applies it, and returns the rest.
func (m *matcher) moveToSelectors(f filter) filter {
	constraints, r := &m.spec.MatchConstraints, &f.Resources
	if !hasWildcards(r.Selector) {
		constraints.ObjectSelector, r.Selector = source.Both(constraints.ObjectSelector, r.Selector), nil
	}
	if !hasWildcards(r.NamespaceSelector) && source.AreNamespaced(m.resources) && !m.matchesNamespaces() {
		constraints.NamespaceSelector, r.NamespaceSelector = source.Both(constraints.NamespaceSelector, r.NamespaceSelector), nil
	}
	if len(r.Namespaces) > 0 && !slices.ContainsFunc(r.Namespaces, expr.HasWildcard) {
		constraints.NamespaceSelector = source.Both(constraints.NamespaceSelector, source.ByName(metav1.LabelSelectorOpIn, r.Namespaces...))
		if source.AreNamespaced(m.resources) {
			r.Namespaces = nil
		}
	}
	return f
}

var negatedOperators = map[metav1.LabelSelectorOperator]metav1.LabelSelectorOperator{
	metav1.LabelSelectorOpIn: metav1.LabelSelectorOpNotIn, metav1.LabelSelectorOpNotIn: metav1.LabelSelectorOpIn,
	metav1.LabelSelectorOpExists: metav1.LabelSelectorOpDoesNotExist, metav1.LabelSelectorOpDoesNotExist: metav1.LabelSelectorOpExists,
}

// negated returns the selector of what another does not select, or nil if there is none.
func negated(s *metav1.LabelSelector) *metav1.LabelSelector {
	requirements := source.Requirements(s)
	if len(requirements) != 1 || hasWildcards(s) {
		return nil
	}
	requirements[0].Operator = negatedOperators[requirements[0].Operator]
	return &metav1.LabelSelector{MatchExpressions: requirements}
}

func (m *matcher) exclude(exclude filters) expr.Expr {
	list, needsAll := exclude.list()
	if needsAll {
		return m.testAll(exclude, eitherVersion)
	}
	constraints := &m.spec.MatchConstraints
	var tests []expr.Expr
	for _, f := range list {
		var onlyNamespaces, onlyNamespaceSelector, onlySelector filter
		r := f.Resources
		onlyNamespaces.Resources.Namespaces, onlyNamespaceSelector.Resources.NamespaceSelector, onlySelector.Resources.Selector = r.Namespaces, r.NamespaceSelector, r.Selector
		switch {
		case f.isEmpty():
		case reflect.DeepEqual(f, onlyNamespaces) && len(r.Namespaces) > 0 && !slices.ContainsFunc(r.Namespaces, expr.HasWildcard):
			constraints.NamespaceSelector = source.Both(constraints.NamespaceSelector, source.ByName(metav1.LabelSelectorOpNotIn, r.Namespaces...))
		case reflect.DeepEqual(f, onlyNamespaceSelector) && negated(r.NamespaceSelector) != nil && !m.matchesNamespaces():
			constraints.NamespaceSelector = source.Both(constraints.NamespaceSelector, negated(r.NamespaceSelector))
		case reflect.DeepEqual(f, onlySelector) && negated(r.Selector) != nil:
			constraints.ObjectSelector = source.Both(constraints.ObjectSelector, negated(r.Selector))
		default:
			tests = append(tests, m.narrowing(f, eitherVersion))
		}
	}
	return expr.Or(tests...)
}

func (m *matcher) matchesNamespaces() bool {
	return slices.ContainsFunc(m.resources, func(r source.Resource) bool { return r.Kind == "Namespace" || r.Kind == "*" })
}

// testAll is the CEL for a whole block that exempts requests.
func (m *matcher) testAll(block filters, object expr.Field) expr.Expr {
	list, needsAll := block.list()
	var tests []expr.Expr
	for _, f := range list {
		tests = append(tests, m.narrowing(f, object))
	}
	if needsAll {
		return expr.And(tests...)
	}
	return expr.Or(tests...)
}

// narrowing is test for a filter that exempts requests. One that asks nothing exempts none.
func (m *matcher) narrowing(f filter, object expr.Field) expr.Expr {
	r := f.Resources
	if len(r.Kinds)+len(r.Name)+len(r.Names)+len(r.Namespaces)+len(r.Annotations)+len(r.Operations)+len(f.Subjects)+len(f.Roles)+len(f.ClusterRoles) == 0 &&
		r.Selector == nil && r.NamespaceSelector == nil {
		return expr.False
	}
	return m.test(f, object)
}

// test is the CEL for one filter.
func (m *matcher) test(f filter, object expr.Field) expr.Expr {
	r, metadata := f.Resources, object.Child("metadata")
	tests := []expr.Expr{m.testKinds(r.Kinds), m.testUser(f), selects(r.Selector, metadata.Child("labels")), hasEntries(r.Annotations, metadata.Child("annotations"))}
	if len(r.Operations) > 0 {
		tests = append(tests, expr.OneOf(expr.Name("request.operation"), r.Operations...))
	}
	if r.Name != "" {
		tests = append(tests, expr.Matches(expr.Name("request.name"), r.Name))
	}
	if len(r.Names) > 0 {
		tests = append(tests, expr.Matches(expr.Name("request.name"), r.Names...))
	}
	if len(r.Namespaces) > 0 {
		tests = append(tests, expr.Matches(source.Namespace(m.resources), r.Namespaces...))
	}
	if r.NamespaceSelector != nil && m.matchesNamespaces() {
		m.conversion.Note("a namespaceSelector of Kyverno's selects no Namespace, only what is in one")
		tests = append(tests, expr.Not(expr.OneOf(expr.Name("request.kind.kind"), "Namespace")))
	}
	return expr.And(append(tests, selects(r.NamespaceSelector, namespaceLabels))...)
}

// namespaceLabels is absent for a cluster-scoped object.
var namespaceLabels = expr.At(expr.Name("namespaceObject")).Child("metadata", "labels")

// testKinds tells apart the resources that the Policy matches.
func (m *matcher) testKinds(selectors []string) expr.Expr {
	if len(selectors) == 0 {
		return expr.True
	}
	wanted := m.resourcesOf(selectors)
	covers := func(a, b source.Resource) bool {
		return (a.Group == "*" || a.Group == b.Group) && (a.Version == "*" || a.Version == b.Version) && (a.Name == b.Name || a.Name == "*" && !strings.Contains(b.Name, "/"))
	}
	if !slices.ContainsFunc(m.resources, func(r source.Resource) bool {
		return !slices.ContainsFunc(wanted, func(w source.Resource) bool { return covers(w, r) })
	}) {
		return expr.True
	}
	var tests []expr.Expr
	for _, w := range wanted {
		resource, subresource, _ := strings.Cut(w.Name, "/")
		differs := func(r source.Resource) bool { return r.Kind != w.Kind && r.Kind != "*" && w.Kind != "*" }
		if !slices.ContainsFunc(m.resources, func(r source.Resource) bool { return !differs(r) }) {
			continue
		}
		parts := []expr.Expr{expr.Matches(expr.Name("request.resource.resource"), resource)}
		for _, part := range [][2]string{{"request.resource.?group.orValue('')", w.Group}, {"request.resource.version", w.Version}, {"request.?subResource.orValue('')", subresource}} {
			if slices.ContainsFunc(m.resources, func(r source.Resource) bool { return !differs(r) && !covers(w, r) }) {
				parts = append(parts, expr.Matches(expr.Name(part[0]), part[1]))
			}
		}
		tests = append(tests, expr.And(parts...))
	}
	return expr.Or(tests...)
}

// selects is the CEL for a label selector, whose matchLabels may have wildcards.
func selects(s *metav1.LabelSelector, labels expr.Field) expr.Expr {
	if s == nil {
		return expr.True
	}
	tests := []expr.Expr{hasEntries(s.MatchLabels, labels)}
	for _, requirement := range s.MatchExpressions {
		label := labels.Child(requirement.Key)
		test := label.Has()
		if len(requirement.Values) > 0 {
			test = expr.And(test, expr.OneOf(label.Value(), requirement.Values...))
		}
		if requirement.Operator == metav1.LabelSelectorOpNotIn || requirement.Operator == metav1.LabelSelectorOpDoesNotExist {
			test = expr.Not(test)
		}
		tests = append(tests, test)
	}
	return expr.And(tests...)
}

// hasEntries is true if a map has, for each wanted key, one that matches it and whose value matches too.
func hasEntries(wanted map[string]string, entries expr.Field) expr.Expr {
	var tests []expr.Expr
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		if !expr.HasWildcard(key) {
			tests = append(tests, entries.Child(key).Has(), expr.Matches(entries.Child(key).Value(), wanted[key]))
			continue
		}
		matches := expr.And(expr.Matches(expr.Name("key"), key), expr.Matches(expr.Name(entries.Value().Line()+"[key]"), wanted[key]))
		tests = append(tests, entries.Has(), entries.Value().Exists("key", matches))
	}
	return expr.And(tests...)
}
