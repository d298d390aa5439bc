package kyverno

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/offline/importer/expr"
	"github.com/usher-k8s/usher/internal/offline/importer/source"
	"github.com/usher-k8s/usher/internal/offline/manifest"
)

// convertCELPolicy converts a ValidatingPolicy or a MutatingPolicy.
func convertCELPolicy(c *source.Conversion, exceptionObjects []*manifest.Object, catalog *source.Catalog) error {
	policy, err := source.Read[celPolicySpec](c.From)
	if err != nil {
		return err
	}
	exceptions, err := readExceptions[celExceptionSpec](c, exceptionObjects)
	if err != nil {
		return err
	}
	p := source.NewPolicy(c.From.Name, policy.Metadata)
	if p.Spec, err = policy.Spec.convert(); err != nil {
		return err
	}
	source.NameRules(p)
	c.Policies = []*v1alpha1.Policy{p}

	switch covered := policy.Spec.controllers(); {
	case len(covered) > 0 && len(p.Spec.Mutations) > 0:
		c.Note("it changes each pod as that is created, where Kyverno also changed the templates of workloads")
	case len(covered) > 0 && (len(exceptions) > 0 || isAboutTheWrite(&p.Spec)):
		p.Spec.PodTemplates = v1alpha1.PodTemplatesIgnore
		workloads := p.DeepCopy()
		workloads.Name += "-" + workloadsSuffix
		operations := p.Spec.MatchConstraints.ResourceRules[0].Operations
		workloads.Spec.MatchConstraints.ResourceRules = source.Rules(covered, operations)
		readTemplates(&workloads.Spec, covered, operations)
		if len(exceptions) > 0 {
			skipOwnedReplicaSets(&workloads.Spec)
		}
		c.Policies = append(c.Policies, workloads)
	default:
		coverTemplates(&p.Spec, covered)
	}
	for _, p := range c.Policies {
		addCELExceptions(&p.Spec, exceptions)
		if err := replaceLibraries(&p.Spec, catalog); err != nil {
			return err
		}
		if strings.HasPrefix(c.From.Kind, "Namespaced") {
			if err := confine(p, c.From.Namespace); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *celPolicySpec) convert() (v1alpha1.PolicySpec, error) {
	spec := v1alpha1.PolicySpec{
		MatchConstraints: s.MatchConstraints, MatchConditions: s.MatchConditions, Variables: s.Variables, Mutations: s.Mutations,
		Validations: source.Validations(s.Validations), AuditAnnotations: s.AuditAnnotations,
		ValidationActions: s.ValidationActions, FailurePolicy: s.FailurePolicy, ExistingViolations: v1alpha1.ExistingViolationsDeny,
	}
	atAdmission := ptr.Deref(s.Evaluation.Admission.Enabled, true)
	switch {
	case cmp.Or(s.Evaluation.Mode, "Kubernetes") != "Kubernetes":
		return spec, errors.New("it judges other data than Kubernetes objects, as evaluation.mode says")
	case len(s.Mutations) > 0 && (!atAdmission || ptr.Deref(s.Evaluation.MutateExisting.Enabled, false) || len(s.TargetMatchConstraints) > 0):
		return spec, errors.New("it changes objects that are already stored, and a Policy changes only the one that is being written")
	case !atAdmission:
		spec.ValidationActions = source.Actions{admissionregistrationv1.Audit}
	case slices.Contains(spec.ValidationActions, admissionregistrationv1.Deny):
		spec.ValidationActions = slices.DeleteFunc(spec.ValidationActions, func(a admissionregistrationv1.ValidationAction) bool { return a == admissionregistrationv1.Warn })
	}
	return spec, nil
}

// controllers returns the workloads to which Kyverno extends the policy.
func (s *celPolicySpec) controllers() []source.Resource {
	match := s.MatchConstraints
	if len(source.Requirements(match.ObjectSelector)) > 0 || len(match.ExcludeResourceRules) > 0 || len(match.ResourceRules) != 1 {
		return nil
	}
	rule := match.ResourceRules[0]
	resources := slices.DeleteFunc(slices.Clone(rule.Resources), func(name string) bool { return name == "pods/ephemeralcontainers" })
	switch named := s.Autogen.PodControllers.Controllers; {
	case len(rule.ResourceNames) > 0, !slices.Equal(rule.APIGroups, []string{""}), !slices.Equal(rule.APIVersions, []string{"v1"}), !slices.Equal(resources, []string{"pods"}):
		return nil
	case named != nil:
		return controllersNamed(named)
	}
	return controllers
}

// addCELExceptions makes a match condition of each exception. One with images or values exempts
// nothing by itself, and gives them to the policy's expressions.
func addCELExceptions(spec *v1alpha1.PolicySpec, exceptions []*source.Object[celExceptionSpec]) {
	allowed, used := map[string][]expr.Expr{}, map[string]bool{}
	for _, exception := range exceptions {
		var conditions []expr.Expr
		for _, condition := range exception.Spec.MatchConditions {
			conditions = append(conditions, expr.Verbatim(condition.Expression))
		}
		applies := expr.And(conditions...)
		if len(exception.Spec.Images)+len(exception.Spec.AllowedValues) == 0 {
			source.AddCondition(spec, "exception-"+exception.Metadata.Name, expr.Not(applies))
		}
		for name, values := range map[string][]string{"allowedImages": exception.Spec.Images, "allowedValues": exception.Spec.AllowedValues} {
			if len(values) > 0 {
				allowed[name] = append(allowed[name], expr.If(applies, expr.Strings(values), expr.List()))
			}
		}
	}
	source.Rewrite(spec, func(use expr.Use) (string, int) {
		if use.Path[0] != "exceptions" || len(use.Path) < 2 {
			return "", 0
		}
		name := strings.TrimPrefix(use.Path[1], "?")
		used[name] = true
		return "variables." + strings.TrimSuffix(use.Path[1], name) + name + "ByException", 2
	})
	for _, name := range []string{"allowedValues", "allowedImages"} {
		if lists := allowed[name]; used[name] {
			if len(lists) == 0 {
				lists = append(lists, expr.List())
			}
			spec.Variables = slices.Insert(spec.Variables, 0, v1alpha1.Variable{Name: name + "ByException", Expression: expr.Sum(lists[0], lists[1:]...).String()})
		}
	}
}

// confine limits a Policy to the namespace of the namespaced policy that it comes from.
func confine(p *v1alpha1.Policy, namespace string) error {
	if namespace == "" {
		return errors.New("it applies to its own namespace, but names none; set metadata.namespace")
	}
	if len(p.Spec.Lookups) > 0 || p.Spec.ParamRef != nil && cmp.Or(p.Spec.ParamRef.Namespace, namespace) != namespace {
		return errors.New("it reads other objects, and as a Policy would no longer be held to those of its namespace")
	}
	match := &p.Spec.MatchConstraints
	match.NamespaceSelector = source.Both(match.NamespaceSelector, source.ByName(metav1.LabelSelectorOpIn, namespace))
	for i := range match.ResourceRules {
		match.ResourceRules[i].Scope = admissionregistrationv1.NamespacedScope
	}
	p.Name = namespace + "-" + p.Name
	return nil
}
