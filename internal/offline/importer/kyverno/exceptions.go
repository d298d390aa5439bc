package kyverno

import (
	"fmt"
	"slices"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/offline/importer/expr"
	"github.com/usher-k8s/usher/internal/offline/importer/source"
)

// The starts of the names of the rules that Kyverno generates for workloads.
const (
	generatedPrefix        = "autogen-"
	generatedCronJobPrefix = "autogen-cronjob-"
)

// waives reports whether an exception names a rule of the policy.
func (k *policyConverter) waives(exception *exceptionSpec, rule string) bool {
	const maxRuleName = 63
	for _, e := range exception.Exceptions {
		if e.PolicyName == referenceTo(k.conversion.From) && slices.ContainsFunc(e.RuleNames, func(name string) bool {
			return globMatches(name, rule) || globMatches(name, rule[:min(len(rule), maxRuleName)])
		}) {
			return true
		}
	}
	return false
}

func (r *ruleConverter) isWaivedBy(exception *exceptionSpec) bool {
	return r.waives(exception, r.Name) || r.waives(exception, generatedPrefix+r.Name) || r.waives(exception, generatedCronJobPrefix+r.Name)
}

func (r *ruleConverter) hasExceptions() bool {
	return slices.ContainsFunc(r.exceptions, func(e *source.Object[exceptionSpec]) bool { return r.isWaivedBy(&e.Spec) })
}

// isPartial is true of an exception that excludes only some controls of Pod Security.
func (r *ruleConverter) isPartial(exception *exceptionSpec) bool {
	return len(exception.PodSecurity) > 0 && r.Validate.PodSecurity != nil
}

func exceptionVariable(i int) string { return fmt.Sprintf("exception%d", i+1) }

// podSecurityExclusions are the rule's own, and those of its exceptions.
func (r *ruleConverter) podSecurityExclusions() (all []conditionalExclusion) {
	for _, e := range r.Validate.PodSecurity.Exclude {
		all = append(all, conditionalExclusion{e, expr.True})
	}
	for i, exception := range r.exceptions {
		if r.isWaivedBy(&exception.Spec) {
			for _, e := range exception.Spec.PodSecurity {
				all = append(all, conditionalExclusion{e, expr.Name("variables." + exceptionVariable(i))})
			}
		}
	}
	return all
}

// addExceptions adds a match condition for each exception, or a variable for one that is partial.
func (r *ruleConverter) addExceptions(m *matcher, forWorkloads bool) error {
	for i, exception := range r.exceptions {
		if !r.isWaivedBy(&exception.Spec) {
			continue
		}
		isNamed := expr.Bool(r.waives(&exception.Spec, r.Name))
		if forWorkloads {
			isCronJob := expr.OneOf(expr.Name("request.kind.kind"), "CronJob")
			cronJobs, others := r.waives(&exception.Spec, generatedCronJobPrefix+r.Name), r.waives(&exception.Spec, generatedPrefix+r.Name)
			isNamed = expr.Or(expr.Bool(cronJobs && others), expr.And(expr.Bool(cronJobs), isCronJob), expr.And(expr.Bool(others), expr.Not(isCronJob)))
		}
		t := newTranslator(r.conversion, r.catalog, m.resources, r.operations)
		t.exempts = true
		applies := expr.And(isNamed, m.testAll(exception.Spec.Match, t.object().Field), t.conditions(exception.Spec.Conditions))
		if t.err != nil {
			return fmt.Errorf("its PolicyException %s: %w", exception.Metadata.Name, t.err)
		}
		if r.isPartial(&exception.Spec) {
			m.spec.Variables = slices.Insert(m.spec.Variables, 0, v1alpha1.Variable{Name: exceptionVariable(i), Expression: applies.String()})
		} else {
			source.AddCondition(m.spec, "exception-"+exception.Metadata.Name, expr.Not(applies))
		}
	}
	return nil
}
