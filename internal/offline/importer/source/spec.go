package source

import (
	"maps"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/offline/importer/expr"
)

// Operation is CREATE, UPDATE, DELETE or CONNECT.
type Operation = admissionregistrationv1.OperationType

// Actions are a Policy's validationActions.
type Actions = []admissionregistrationv1.ValidationAction

// The operations.
const (
	Create  = admissionregistrationv1.Create
	Update  = admissionregistrationv1.Update
	Delete  = admissionregistrationv1.Delete
	Connect = admissionregistrationv1.Connect
)

// Lists reports whether a list of a resource rule has a value, or has them all.
func Lists[T ~string](values []T, value T) bool {
	return slices.Contains(values, value) || slices.Contains(values, "*")
}

// Common returns what two lists of a resource rule both have.
func Common[T ~string](a, b []T) []T {
	if slices.Contains(a, "*") {
		return b
	}
	return slices.DeleteFunc(slices.Clone(a), func(value T) bool { return !Lists(b, value) })
}

// Mentions reports whether any expression of a spec has one of the words.
func Mentions(spec *v1alpha1.PolicySpec, words ...string) bool {
	for _, text := range Expressions(spec) {
		if expr.Mentions(*text, words...) {
			return true
		}
	}
	return false
}

// Rewrite replaces uses of variables in all of a spec's expressions.
func Rewrite(spec *v1alpha1.PolicySpec, replace func(expr.Use) (string, int)) {
	for _, text := range Expressions(spec) {
		*text = expr.Rewrite(*text, replace)
	}
}

// AddCondition adds a match condition, unless it is always true.
func AddCondition(spec *v1alpha1.PolicySpec, name string, condition expr.Expr) {
	if !condition.IsTrue() {
		spec.MatchConditions = append(spec.MatchConditions, v1alpha1.MatchCondition{Name: name, Expression: condition.String()})
	}
}

// Both returns the selector of what two select. Nil selects everything.
func Both(a, b *metav1.LabelSelector) *metav1.LabelSelector {
	both := &metav1.LabelSelector{}
	for _, s := range []*metav1.LabelSelector{a, b} {
		if s == nil {
			continue
		}
		both.MatchExpressions = append(both.MatchExpressions, s.MatchExpressions...)
		if both.MatchLabels == nil {
			both.MatchLabels = s.MatchLabels
		} else {
			both.MatchExpressions = append(both.MatchExpressions, Requirements(&metav1.LabelSelector{MatchLabels: s.MatchLabels})...)
		}
	}
	if len(both.MatchLabels)+len(both.MatchExpressions) == 0 {
		return nil
	}
	return both
}

// Requirements returns all that a selector asks, in a stable order.
func Requirements(s *metav1.LabelSelector) (all []metav1.LabelSelectorRequirement) {
	if s == nil {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(s.MatchLabels)) {
		all = append(all, metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{s.MatchLabels[key]}})
	}
	return append(all, s.MatchExpressions...)
}

// ByName selects the namespaces that are In, or NotIn, a list.
func ByName(operator metav1.LabelSelectorOperator, names ...string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: corev1.LabelMetadataName, Operator: operator, Values: names}}}
}

// Namespace is CEL for the namespace of the request's object, or for its name if it is a
// Namespace. It is empty for other cluster-scoped objects.
func Namespace(resources []Resource) expr.Expr {
	namespace := expr.Name("request.?namespace.orValue('')")
	if slices.ContainsFunc(resources, func(r Resource) bool { return r.Kind == "Namespace" || r.Kind == "*" }) {
		return expr.If(expr.OneOf(expr.Name("request.kind.kind"), "Namespace"), expr.Name("request.name"), namespace)
	}
	return namespace
}

// Rules returns the fewest resource rules that match operations on resources.
func Rules(resources []Resource, operations []Operation) (rules []v1alpha1.ResourceRule) {
	for _, r := range resources {
		rule := v1alpha1.ResourceRule{APIGroups: []string{r.Group}, APIVersions: []string{r.Version}, Operations: operations, Resources: []string{r.Name}}
		rules = AddRule(rules, rule)
	}
	return rules
}

// AddRule adds a rule, or adds its resources to one that is otherwise the same.
func AddRule(rules []v1alpha1.ResourceRule, rule v1alpha1.ResourceRule) []v1alpha1.ResourceRule {
	for i, other := range rules {
		if slices.Equal(other.APIGroups, rule.APIGroups) && slices.Equal(other.APIVersions, rule.APIVersions) && other.Scope == rule.Scope &&
			slices.Equal(other.Operations, rule.Operations) && slices.Equal(other.ResourceNames, rule.ResourceNames) {
			for _, name := range rule.Resources {
				if !slices.Contains(rules[i].Resources, name) {
					rules[i].Resources = append(slices.Clip(rules[i].Resources), name)
				}
			}
			return rules
		}
	}
	return append(rules, rule)
}

// Validations converts Kubernetes' validations, which other engines use too.
func Validations(from []admissionregistrationv1.Validation) (validations []v1alpha1.Validation) {
	for _, v := range from {
		validations = append(validations, v1alpha1.Validation{
			Expression: v.Expression, Message: strings.TrimSpace(v.Message), MessageExpression: v.MessageExpression, Reason: ptr.Deref(v.Reason, ""),
		})
	}
	return validations
}
