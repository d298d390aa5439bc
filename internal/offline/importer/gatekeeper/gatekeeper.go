// Package gatekeeper converts Gatekeeper's constraints, with their CEL templates and their tests.
package gatekeeper

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/offline/importer/expr"
	"github.com/usher-k8s/usher/internal/offline/importer/source"
	"github.com/usher-k8s/usher/internal/offline/manifest"
)

// converter holds what bears on every constraint.
type converter struct {
	catalog *source.Catalog
	// templates maps a constraint's kind to its templates.
	templates map[string][]*manifest.Object
	// excludedNamespaces are those that Gatekeeper's Config keeps from its webhook.
	excludedNamespaces []string
	// podTemplates is the strongest action with which an ExpansionTemplate has Gatekeeper judge the pods that workloads will make.
	podTemplates v1alpha1.PodTemplates
}

// Convert makes a Policy of each constraint.
func Convert(objects []*manifest.Object, catalog *source.Catalog) (conversions []*source.Conversion) {
	g := &converter{catalog: catalog, templates: map[string][]*manifest.Object{}, podTemplates: v1alpha1.PodTemplatesIgnore}
	var constraints, templates []*manifest.Object
	for _, o := range objects {
		switch kind := o.GroupKind(); kind.Group {
		case "constraints.gatekeeper.sh":
			constraints = append(constraints, o)
		case "templates.gatekeeper.sh":
			templates = append(templates, o)
			g.templates[constraintKind(o)] = append(g.templates[constraintKind(o)], o)
		case "config.gatekeeper.sh":
			g.readConfig(o)
		case "expansion.gatekeeper.sh":
			g.readExpansion(o)
		case "mutations.gatekeeper.sh":
			conversions = append(conversions, source.LeftOut(o, "Gatekeeper's mutators are not converted; write it as a Policy with defaults or mutations"))
		}
	}
	used := map[string]bool{}
	for _, constraint := range constraints {
		used[constraint.Kind] = true
		conversions = append(conversions, source.Convert(constraint, g.convert))
	}
	for _, template := range templates {
		if kind := constraintKind(template); !used[kind] {
			conversions = append(conversions, source.LeftOut(template, "it does nothing without a constraint; add a %s to the input", cmp.Or(kind, "constraint")))
		}
	}
	return conversions
}

func constraintKind(template *manifest.Object) string {
	t, _ := source.Read[templateSpec](template) // The conversion of its constraints says what is wrong with it.
	return t.Spec.CRD.Spec.Names.Kind
}

func (g *converter) readConfig(o *manifest.Object) {
	config, _ := source.Read[configSpec](o) // Its other fields are about replication and tracing.
	for _, m := range config.Spec.Match {
		if o.Kind == "Config" && source.Lists(m.Processes, "webhook") {
			g.excludedNamespaces = append(g.excludedNamespaces, m.ExcludedNamespaces...)
		}
	}
}

func (g *converter) readExpansion(o *manifest.Object) {
	expansion, _ := source.Read[expansionSpec](o) // Its other fields say where a kind has its template.
	switch action := expansion.Spec.EnforcementAction; {
	case action == "dryrun":
	case action != "warn":
		g.podTemplates = v1alpha1.PodTemplatesEnforce
	case g.podTemplates == v1alpha1.PodTemplatesIgnore:
		g.podTemplates = v1alpha1.PodTemplatesWarn
	}
}

func (g *converter) convert(c *source.Conversion) error {
	constraint, err := source.Read[constraintSpec](c.From)
	if err != nil {
		return err
	}
	templateObject, err := source.Nearest(c.From, g.templates[c.From.Kind])
	if err != nil {
		return fmt.Errorf("its ConstraintTemplate %w", err)
	}
	template, err := source.Read[templateSpec](templateObject)
	if err != nil {
		return fmt.Errorf("its template: %w", err)
	}
	code, operations, err := template.Spec.cel()
	if err != nil {
		return fmt.Errorf("its template: %w", err)
	}
	p := source.NewPolicy(c.From.Name, template.Metadata, constraint.Metadata)
	p.Spec = v1alpha1.PolicySpec{
		Variables: code.Variables, MatchConditions: code.MatchConditions, Validations: source.Validations(code.Validations), FailurePolicy: code.FailurePolicy,
		ExistingViolations: v1alpha1.ExistingViolationsDeny, PodTemplates: v1alpha1.PodTemplatesIgnore,
	}
	parameters := withDefaults(constraint.Spec.Parameters, template.Spec.CRD.Spec.Validation.OpenAPIV3Schema)
	if err := bindVariables(&p.Spec, parameters, source.Lists(operations, source.Delete)); err != nil {
		return err
	}
	if p.Spec.ValidationActions, err = constraint.Spec.actions(); err != nil {
		return err
	}
	source.NameRules(p)
	c.Policies = append(c.Policies, p)
	return g.applyMatch(c, &p.Spec, constraint.Spec.Match, operations)
}

func (t *templateSpec) cel() (code celSource, operations []source.Operation, _ error) {
	if len(t.Targets) != 1 || t.Targets[0].Target != "admission.k8s.gatekeeper.sh" {
		return code, nil, errors.New("it must have the one target admission.k8s.gatekeeper.sh")
	}
	if operations = t.Targets[0].Operations; len(operations) == 0 {
		operations = []source.Operation{source.Create, source.Update}
	}
	for _, candidate := range t.Targets[0].Code {
		if candidate.Engine == "K8sNativeValidation" {
			err := source.Decode(candidate.Source, &code)
			return code, operations, err
		}
	}
	return code, nil, errors.New("it has only Rego; use a version of it that has CEL, or write the rule as a Policy")
}

// withDefaults adds the defaults of an OpenAPI schema to a value, as the API server does.
func withDefaults(value any, schema map[string]any) any {
	child := func(parent map[string]any, name string) map[string]any {
		found, _ := parent[name].(map[string]any)
		return found
	}
	switch typed := value.(type) {
	case nil:
		if schema["default"] != nil {
			return withDefaults(schema["default"], schema)
		} else if defaults, _ := withDefaults(map[string]any{}, schema).(map[string]any); len(defaults) > 0 {
			return defaults
		}
	case []any:
		for i := range typed {
			typed[i] = withDefaults(typed[i], child(schema, "items"))
		}
	case map[string]any:
		properties := child(schema, "properties")
		for name := range properties {
			if property := child(properties, name); typed[name] != nil || property["default"] != nil {
				typed[name] = withDefaults(typed[name], property)
			} else {
				delete(typed, name)
			}
		}
	}
	return value
}

// bindVariables supplies the two variables that Gatekeeper gives to every template.
func bindVariables(spec *v1alpha1.PolicySpec, parameters any, seesDeletions bool) error {
	var usesParams, usesAnyObject, usesConstraint bool
	source.Rewrite(spec, func(use expr.Use) (string, int) {
		isVariable := func(name string) bool { return len(use.Path) > 1 && use.Path[0] == "variables" && use.Path[1] == name }
		usesParams = usesParams || isVariable("params")
		usesConstraint = usesConstraint || use.Path[0] == "params"
		switch {
		case !isVariable("anyObject"):
			return "", 0
		case seesDeletions || use.IsPresenceTest && len(use.Path) == 2:
			usesAnyObject = true
			return "", 0
		}
		return "object", 2
	})
	if usesConstraint {
		return errors.New("its template reads the constraint itself as params; have it read variables.params")
	}
	if usesAnyObject {
		spec.Variables = slices.Insert(spec.Variables, 0, v1alpha1.Variable{Name: "anyObject", Expression: "object != null ? object : oldObject"})
	}
	if parameters == nil && !source.Mentions(spec, "null") {
		parameters = map[string]any{}
	}
	if usesParams {
		spec.Variables = slices.Insert(spec.Variables, 0, v1alpha1.Variable{Name: "params", Expression: expr.Call("dyn", expr.JSON(parameters)).Line()})
	}
	return nil
}

var actions = map[string]admissionregistrationv1.ValidationAction{
	"": admissionregistrationv1.Deny, "deny": admissionregistrationv1.Deny, "warn": admissionregistrationv1.Warn, "dryrun": admissionregistrationv1.Audit,
}

// actions returns what the constraint does at admission. One that does nothing there is only audited.
func (s *constraintSpec) actions() (source.Actions, error) {
	names := []string{s.EnforcementAction}
	if s.EnforcementAction == "scoped" {
		names = nil
		for _, scoped := range s.ScopedEnforcementActions {
			for _, point := range scoped.EnforcementPoints {
				if slices.Contains([]string{"*", "validation.gatekeeper.sh", "vap.k8s.io"}, point.Name) {
					names = append(names, scoped.Action)
				}
			}
		}
	}
	strongest := admissionregistrationv1.Audit
	for _, name := range names {
		action, known := actions[name]
		if !known {
			return nil, fmt.Errorf("its enforcement action is %q; use deny, warn or dryrun", name)
		}
		if strongest != admissionregistrationv1.Deny && action != admissionregistrationv1.Audit {
			strongest = action
		}
	}
	return source.Actions{strongest}, nil
}
