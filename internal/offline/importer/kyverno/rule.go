package kyverno

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/utils/ptr"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/offline/importer/expr"
	"github.com/usher-k8s/usher/internal/offline/importer/source"
)

// ruleConverter converts one rule of a ClusterPolicy or a Policy.
type ruleConverter struct {
	*policyConverter
	rule
	// resources and operations are those that the rule matches as it is written.
	resources  []source.Resource
	operations []source.Operation
}

// convertRule returns the rule's part, and a second one if workloads need their own.
func (k *policyConverter) convertRule(from rule) ([]part, error) {
	if !isEmpty(from.Mutate) || !isEmpty(from.Generate) || len(from.VerifyImages) > 0 {
		return nil, errors.New("only rules that validate are converted; write a mutation as a Policy with defaults or mutations, and keep Kyverno to generate objects or verify images")
	}
	m := &matcher{conversion: k.conversion, catalog: k.catalog}
	if m.findResources(from.Match); m.err != nil {
		return nil, m.err
	}
	r := &ruleConverter{policyConverter: k, rule: from, resources: m.resources}
	r.findOperations()
	spec, err := r.convert(nil)
	if err != nil {
		return nil, err
	}
	skipKubeletDeletions(&spec)
	covered := k.controllers
	if !slices.ContainsFunc(r.resources, func(r source.Resource) bool { return r.Name == "pods" }) {
		covered = nil
	}
	if len(covered) == 0 || !isAboutTheWrite(&spec) && !r.hasExceptions() {
		coverTemplates(&spec, covered)
		return []part{{r.Name, "", spec}}, nil
	}
	workloads, err := r.convert(covered)
	if r.hasExceptions() {
		skipOwnedReplicaSets(&workloads)
	}
	spec.PodTemplates, workloads.PodTemplates = v1alpha1.PodTemplatesIgnore, v1alpha1.PodTemplatesIgnore
	return []part{{r.Name, "", spec}, {r.Name, workloadsSuffix, workloads}}, err
}

// isEmpty reports whether a map holds nothing but other such maps.
func isEmpty(fields map[string]any) bool {
	for _, field := range fields {
		if inner, isMap := field.(map[string]any); !isMap || !isEmpty(inner) {
			return false
		}
	}
	return true
}

func (r *ruleConverter) newTranslator(operations []source.Operation) *translator {
	t := newTranslator(r.conversion, r.catalog, r.resources, operations)
	t.ignoresErrors = r.failurePolicy() == admissionregistrationv1.Ignore
	return t
}

// preconditionsOn returns the preconditions for requests that are known to have one operation.
func (r *ruleConverter) preconditionsOn(operation source.Operation) expr.Expr {
	t := r.newTranslator(r.operations)
	t.names["request"].members["operation"] = literalValue(string(operation))
	t.withContext(r.Context)
	if preconditions := t.conditions(r.Preconditions); t.err == nil {
		return preconditions
	}
	return expr.Name(string(operation)) // The translation itself says what is wrong.
}

// findOperations leaves out those on which the rule can deny nothing.
func (r *ruleConverter) findOperations() {
	var named []source.Operation
	for _, f := range matchedBy(r.Match) {
		if named = append(named, f.Resources.Operations...); len(f.Resources.Operations) == 0 {
			named = append(named, "*")
		}
	}
	r.operations = []source.Operation{source.Create, source.Update, source.Delete, source.Connect}
	r.operations = slices.DeleteFunc(slices.Clone(r.operations), func(operation source.Operation) bool {
		return !source.Lists(named, operation) || r.preconditionsOn(operation).IsFalse() ||
			operation == source.Delete && !r.judgesDeletions(slices.Contains(named, operation))
	})
}

// judgesDeletions is false for patterns and Pod Security, which Kyverno skips on a deletion, and for
// loops over the object, which find no elements then.
func (r *ruleConverter) judgesDeletions(isNamed bool) bool {
	v := r.Validate
	switch {
	case v.CEL != nil:
		text := fmt.Sprint(v.CEL.Expressions, v.CEL.Variables, r.CELPreconditions)
		if isNamed || !expr.Mentions(text, "object") || strings.Contains(text, string(source.Delete)) {
			return true
		}
		r.conversion.Note("a rule in CEL names no operations and reads object, which is null on a deletion, so deletions are not judged")
		return false
	case v.Deny != nil:
		if !isNamed && !strings.Contains(fmt.Sprint(r.Preconditions, v.Deny.Conditions), string(source.Delete)) && !r.preconditionsOn(source.Delete).IsFalse() {
			r.conversion.Note("as in Kyverno, the rule %s also judges deletions; remove DELETE from its operations if that was not meant", r.Name)
		}
		return true
	}
	t := r.newTranslator(r.operations)
	t.withContext(r.Context)
	return slices.ContainsFunc(v.ForEach, func(entry forEach) bool { return !expr.Mentions(t.bareQuery(entry.query()).Value().Line(), "object") })
}

// convert makes the spec for the rule as it is written, or for workloads if those are given.
func (r *ruleConverter) convert(workloads []source.Resource) (v1alpha1.PolicySpec, error) {
	spec := v1alpha1.PolicySpec{FailurePolicy: r.failurePolicy()}
	if r.Validate.CEL != nil {
		spec.MatchConditions = slices.Clone(r.CELPreconditions) // Kyverno ignores them on any other rule.
	}
	if r.Validate.CEL != nil || !ptr.Deref(r.Validate.AllowExistingViolations, true) {
		spec.ExistingViolations = v1alpha1.ExistingViolationsDeny
	}
	t := r.newTranslator(r.operations)
	t.withContext(r.Context)
	preconditions := t.conditions(r.Preconditions)
	if len(r.operations) > 0 && !slices.ContainsFunc(r.operations, func(operation source.Operation) bool {
		return r.preconditionsOn(operation).Line() != r.preconditionsOn(r.operations[0]).Line()
	}) {
		preconditions = r.preconditionsOn(r.operations[0])
	}
	source.AddCondition(&spec, "preconditions", preconditions)
	r.addValidations(t, &spec)
	addSubject(&spec)
	if workloads != nil {
		readTemplates(&spec, workloads, r.operations)
	}

	body := spec.MatchConditions
	spec.MatchConditions = slices.Clone(r.spec.WebhookConfiguration.MatchConditions)
	m := &matcher{conversion: r.conversion, catalog: r.catalog, spec: &spec, workloads: workloads}
	m.findResources(r.Match)
	m.apply(r.Match, r.Exclude, r.operations)
	m.workloads = nil
	err := r.addExceptions(m, workloads != nil)
	spec.MatchConditions = append(spec.MatchConditions, body...)
	addSubject(&spec)
	return spec, cmp.Or(t.err, m.err, err)
}

func (r *ruleConverter) addValidations(t *translator, spec *v1alpha1.PolicySpec) {
	switch v := r.Validate; {
	case v.CEL != nil:
		spec.Variables, spec.AuditAnnotations = slices.Clone(v.CEL.Variables), slices.Clone(v.CEL.AuditAnnotations)
		spec.ParamKind, spec.ParamRef, spec.Validations = v.CEL.ParamKind, v.CEL.ParamRef, source.Validations(v.CEL.Expressions)
		for i := range spec.Validations {
			if converted := &spec.Validations[i]; converted.Message == "" {
				converted.Message = strings.TrimSpace(v.Message)
			}
			if len(spec.Validations) > 1 {
				spec.Validations[i].Name = source.Slug(r.Name) + "-" + strconv.Itoa(i+1)
			}
		}
	case v.PodSecurity != nil:
		if slices.ContainsFunc(r.resources, func(r source.Resource) bool { return r.Kind != "Pod" }) {
			t.fail("it applies podSecurity to other kinds than Pod; match only Pods, whose workloads are then covered")
		}
		t.addPodSecurity(spec, v.PodSecurity, strings.TrimSpace(v.Message), r.podSecurityExclusions())
	default:
		spec.Validations = []v1alpha1.Validation{t.validation(r.Name, v)}
		if spec.Validations[0].Expression == expr.True.String() {
			r.conversion.Note("as in Kyverno, nothing can break the rule %s; check its conditions, in which text never equals a boolean", r.Name)
		}
	}
	for i := range spec.Validations {
		spec.Validations[i].Name = cmp.Or(spec.Validations[i].Name, source.Slug(r.Name))
	}
}
