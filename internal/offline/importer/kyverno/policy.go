package kyverno

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/utils/ptr"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/offline/importer/expr"
	"github.com/usher-k8s/usher/internal/offline/importer/source"
	"github.com/usher-k8s/usher/internal/offline/manifest"
)

const (
	autogenAnnotation = "pod-policies.kyverno.io/autogen-controllers"
	// maxPolicyBytes is several times the largest of Kyverno's own library.
	maxPolicyBytes = 256 << 10
)

// policyConverter converts a ClusterPolicy or a Policy.
type policyConverter struct {
	conversion *source.Conversion
	catalog    *source.Catalog
	spec       policySpec
	exceptions []*source.Object[exceptionSpec]
	// controllers are the workloads to which Kyverno extends the rules about Pods.
	controllers []source.Resource
}

// part is a rule as the spec of a Policy. A rule has several if its workloads, or its namespaces, need their own.
type part struct {
	rule, suffix string
	spec         v1alpha1.PolicySpec
}

func convertPolicy(c *source.Conversion, exceptionObjects []*manifest.Object, catalog *source.Catalog) error {
	policy, err := source.Read[policySpec](c.From)
	if err != nil {
		return err
	}
	k := &policyConverter{conversion: c, catalog: catalog, spec: policy.Spec, controllers: policy.Spec.controllers(policy.Metadata.Annotations)}
	if k.exceptions, err = readExceptions[exceptionSpec](c, exceptionObjects); err != nil {
		return err
	}
	switch {
	case len(c.From.JSON)-len(policy.Status) > maxPolicyBytes:
		return fmt.Errorf("it is larger than %d KiB; split it", maxPolicyBytes>>10)
	case len(k.spec.Rules) == 0:
		return errors.New("it has no rules")
	case len(k.spec.Rules) > 1 && cmp.Or(k.spec.ApplyRules, "All") != "All":
		return errors.New("it stops at the first rule that applies, and a Policy applies them all; give the rules matches that exclude each other")
	}
	parts, err := k.convertRules()
	if err != nil {
		return err
	}
	parts = merge(parts)
	for _, part := range parts {
		name := []string{c.From.Name}
		if slices.ContainsFunc(parts, part.isOfAnotherRule) {
			name = append(name, strings.ToLower(source.Slug(part.rule)))
		}
		p := source.NewPolicy(strings.TrimSuffix(strings.Join(append(name, part.suffix), "-"), "-"), policy.Metadata)
		p.Spec, c.Policies = part.spec, append(c.Policies, p)
		if c.From.Kind == "Policy" {
			if err := confine(p, c.From.Namespace); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p part) isOfAnotherRule(other part) bool { return other.rule != p.rule }

func (k *policyConverter) convertRules() (all []part, _ error) {
	taken := map[string]bool{}
	for _, r := range k.spec.Rules {
		if strings.HasPrefix(r.Name, generatedPrefix) && len(k.controllers) > 0 {
			continue // Early versions of Kyverno stored what they generated.
		}
		parts, err := k.convertRule(r)
		if err == nil {
			parts, err = k.withActions(r.Validate, parts)
		}
		if err != nil {
			return nil, fmt.Errorf("rule %s: %w", r.Name, err)
		}
		for i, v := range parts[0].spec.Validations {
			name := source.Unique(v.Name, taken)
			k.conversion.Rules[r.Name] = append(k.conversion.Rules[r.Name], name)
			for _, part := range parts {
				part.spec.Validations[i].Name = name
			}
		}
		all = append(all, parts...)
	}
	return all, nil
}

func (k *policyConverter) failurePolicy() admissionregistrationv1.FailurePolicyType {
	return cmp.Or(k.spec.WebhookConfiguration.FailurePolicy, k.spec.FailurePolicy)
}

// controllers is empty if any rule selects by name or label, or matches Pods together with other kinds, or if there is no rule to generate from.
func (s *policySpec) controllers(annotations map[string]string) []source.Resource {
	isPod := func(selector string) bool {
		_, _, kind, _ := parseKind(selector)
		return kind == "Pod"
	}
	generates := false
	for _, rule := range s.Rules {
		for _, f := range slices.Concat(rule.Match.Any, rule.Match.All, rule.Exclude.Any, rule.Exclude.All, []filter{rule.Match.filter, rule.Exclude.filter}) {
			if r := f.Resources; r.Name != "" || len(r.Names) > 0 || r.Selector != nil || r.Annotations != nil || len(r.Kinds) > 1 && slices.ContainsFunc(r.Kinds, isPod) {
				return nil
			}
			generates = generates || slices.ContainsFunc(f.Resources.Kinds, isPod) && !strings.HasPrefix(rule.Name, generatedPrefix)
		}
	}
	if !generates {
		return nil
	}
	if names := annotations[autogenAnnotation]; names != "" {
		return controllersNamed(strings.Split(names, ","))
	}
	return controllers
}

func (k *policyConverter) actions(action string) (source.Actions, error) {
	switch strings.ToLower(action) {
	case "enforce":
		if ptr.Deref(k.spec.Admission, true) {
			return source.Actions{admissionregistrationv1.Deny}, nil
		}
	case "audit", "":
		if k.spec.EmitWarning && ptr.Deref(k.spec.Admission, true) {
			return source.Actions{admissionregistrationv1.Warn, admissionregistrationv1.Audit}, nil
		}
	default:
		return nil, fmt.Errorf("its failure action is %q; use Enforce or Audit", action)
	}
	return source.Actions{admissionregistrationv1.Audit}, nil
}

// withActions sets the parts' actions. Where overrides give some namespaces the other one, each part becomes two.
func (k *policyConverter) withActions(v validation, parts []part) (result []part, _ error) {
	usual, err := k.actions(cmp.Or(v.FailureAction, k.spec.ValidationFailureAction))
	if err != nil {
		return nil, err
	}
	overrides := v.FailureActionOverrides
	if v.FailureAction == "" {
		overrides = slices.Concat(overrides, k.spec.ValidationFailureActionOverrides)
	}
	// The first override that matches counts.
	other, isOverridden, suffix := usual, expr.False, ""
	for _, override := range slices.Backward(overrides) {
		actions, err := k.actions(override.Action)
		if err != nil {
			return nil, err
		}
		if slices.Equal(actions, usual) {
			isOverridden = expr.And(expr.Not(override.matches()), isOverridden)
		} else {
			other, isOverridden, suffix = actions, expr.Or(override.matches(), isOverridden), strings.ToLower(override.Action)
		}
	}
	for _, p := range parts {
		overridden := part{p.rule, strings.TrimPrefix(p.suffix+"-"+suffix, "-"), *p.spec.DeepCopy()}
		p.spec.ValidationActions, overridden.spec.ValidationActions = usual, other
		source.AddCondition(&p.spec, "action-is-not-overridden", expr.Not(isOverridden))
		source.AddCondition(&overridden.spec, "action-is-overridden", isOverridden)
		if result = append(result, p); !isOverridden.IsFalse() {
			result = append(result, overridden)
		}
	}
	return result, nil
}

func (o actionOverride) matches() expr.Expr {
	isSelected := selects(o.NamespaceSelector, namespaceLabels)
	if o.Namespaces == nil {
		return expr.And(expr.Bool(o.NamespaceSelector != nil), isSelected)
	}
	return expr.And(expr.Matches(source.Namespace(nil), o.Namespaces...), isSelected)
}

// merge joins the parts that differ only in their validations, and whose variables do not clash.
func merge(parts []part) (merged []part) {
	head := func(spec v1alpha1.PolicySpec) v1alpha1.PolicySpec {
		spec.Validations, spec.Variables = nil, nil
		return spec
	}
	for _, p := range parts {
		i := slices.IndexFunc(merged, func(other part) bool {
			clashes := func(v v1alpha1.Variable) bool {
				return slices.ContainsFunc(other.spec.Variables, func(w v1alpha1.Variable) bool { return w.Name == v.Name && w != v })
			}
			return other.suffix == p.suffix && reflect.DeepEqual(head(other.spec), head(p.spec)) && !slices.ContainsFunc(p.spec.Variables, clashes)
		})
		if i < 0 {
			merged = append(merged, p)
			continue
		}
		into := &merged[i].spec
		into.Validations = append(into.Validations, p.spec.Validations...)
		for _, v := range p.spec.Variables {
			if !slices.Contains(into.Variables, v) {
				into.Variables = append(into.Variables, v)
			}
		}
	}
	return merged
}
