package policy

import (
	"fmt"
	"sync"

	"github.com/google/cel-go/cel"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/cel/mutation"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy/screen"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

var specPath = field.NewPath("spec")

// Compile compiles a Policy, which the caller must not change afterwards.
func Compile(source *v1alpha1.Policy) *Policy {
	p := Outline(source)
	c := &compiler{scope: borrowScope(), errors: p.Errors, declared: newDeclarations(), uses: map[string]bool{}, drafts: map[*expression]draft{}}
	defer c.giveBack()
	c.compileExpressions(p)
	c.declared.add(c.declarations)
	c.planShortcut(p)
	c.keepPrograms(p)
	p.Errors, p.uses = c.errors, c.uses
	p.screens = sync.OnceValue(func() screen.Screens {
		if len(p.Errors) > 0 {
			return screen.Screens{Obstacle: "it does not compile"}
		}
		return screen.Compile(&p.Spec)
	})
	return p
}

// Outline is Compile without the expressions. The result says which requests the policy needs to
// see, and must not be evaluated.
func Outline(source *v1alpha1.Policy) *Policy {
	p := &Policy{Name: source.Name, UID: source.UID, Generation: source.Generation, Spec: source.Spec, engine: usherEngine{}}
	c := &compiler{}
	p.constraints = []constraints{c.constraints(specPath.Child("matchConstraints"), &p.Spec.MatchConstraints)}
	if ref := p.Spec.ParamRef; ref != nil {
		p.paramSelector = c.selector(specPath.Child("paramRef", "selector"), ref.Selector)
	}
	p.queries = c.queries(p)
	p.Errors, p.webhookConditions = c.errors, sync.OnceValue(p.findWebhookConditions)
	p.mayRefuseScaling = sync.OnceValue(p.findWhetherItMayRefuseScaling)
	p.screens = sync.OnceValue(func() screen.Screens { return Compile(source).Screens() })
	return p
}

// compiler collects every error in a policy, so that one attempt shows them all.
type compiler struct {
	*scope
	errors field.ErrorList
	// declared is the policy's own copy of the scope's declarations.
	declared declarations
	uses     map[string]bool
	drafts   map[*expression]draft
	// item is the type of item while the expressions of a rule with forEach are compiled.
	item *cel.Type
	// variableReadsLookups has each variable so far, and whether it does.
	variableReadsLookups map[string]bool
	// spelling is set for a pass that only looks for fields which the matched kinds lack.
	spelling *spelling
}

func (c *compiler) fail(at *field.Path, format string, args ...any) {
	c.errors = append(c.errors, field.Invalid(at, field.OmitValueType{}, fmt.Sprintf(format, args...)))
}

func (c *compiler) compileExpressions(p *Policy) {
	c.declareLookups(p)
	c.compileVariables(p)
	for i, condition := range p.Spec.MatchConditions {
		at := specPath.Child("matchConditions").Index(i).Child("expression")
		p.conditions = append(p.conditions, c.expression(at, condition.Expression, cel.BoolType))
	}
	for i, d := range p.Spec.Defaults {
		p.defaults = append(p.defaults, c.defaulter(specPath.Child("defaults").Index(i), d))
	}
	for i, m := range p.Spec.Mutations {
		p.mutations = append(p.mutations, c.mutator(specPath.Child("mutations").Index(i), m))
	}
	names := sets.New[string]()
	for i := range p.Spec.Validations {
		at := specPath.Child("validations").Index(i)
		r := c.rule(at, &p.Spec.Validations[i])
		if r.name == "" {
			r.name = fmt.Sprintf("validations[%d]", i)
		}
		if names.Has(r.name) {
			c.fail(at.Child("name"), "another rule is named %q; give each its own name", r.name)
		}
		names.Insert(r.name)
		p.rules = append(p.rules, r)
	}
	for i, annotation := range p.Spec.AuditAnnotations {
		at := specPath.Child("auditAnnotations").Index(i).Child("valueExpression")
		p.annotations = append(p.annotations, c.expression(at, annotation.ValueExpression, cel.StringType, cel.NullType))
	}
}

// compileVariables declares each variable only after compiling it, which rules out cycles.
func (c *compiler) compileVariables(p *Policy) {
	p.variableIndex, c.variableReadsLookups = map[string]int{}, map[string]bool{}
	for i, variable := range p.Spec.Variables {
		at := specPath.Child("variables").Index(i)
		if _, taken := c.variables[variable.Name]; taken {
			c.fail(at.Child("name"), "another variable is named %q; give each its own name", variable.Name)
		}
		e := c.expression(at.Child("expression"), variable.Expression)
		p.variables, p.variableIndex[variable.Name] = append(p.variables, e), i
		c.variables[variable.Name], c.variableReadsLookups[variable.Name] = e.resultType, e.readsLookups
		if c.spelling == nil {
			c.variables[variable.Name] = loosen(e.resultType)
		}
	}
}

// loosen gives a variable the type that it has in a native policy, where all but the plain
// types become dyn. Anything stricter would refuse expressions that Kubernetes accepts.
func loosen(t *cel.Type) *cel.Type {
	switch t.Kind() {
	case cel.ListKind:
		return cel.ListType(loosen(t.Parameters()[0]))
	case cel.MapKind:
		return cel.MapType(loosen(t.Parameters()[0]), loosen(t.Parameters()[1]))
	case cel.StructKind, cel.OpaqueKind, cel.TypeKind, cel.TypeParamKind:
		return cel.DynType
	default:
		return t
	}
}

// serverFields are set by the API server, or say which object this is.
var serverFields = sets.New("apiVersion", "kind", "metadata", "metadata.name", "metadata.namespace",
	"metadata.uid", "metadata.resourceVersion", "metadata.generation", "metadata.managedFields",
	"metadata.creationTimestamp", "metadata.deletionTimestamp")

func (c *compiler) defaulter(at *field.Path, d v1alpha1.Default) defaulter {
	result := defaulter{path: c.path(at.Child("path"), d.Path)}
	if serverFields.Has(result.path.String()) {
		c.fail(at.Child("path"), "%s identifies the object or belongs to the API server; default another field", d.Path)
	}
	switch {
	case (d.Value == nil) == (d.Expression == ""):
		c.fail(at, "set either value or expression")
	case d.Value == nil:
		result.expression = c.expression(at.Child("expression"), d.Expression)
	default:
		if err := json.Unmarshal(d.Value.Raw, &result.value); err != nil {
			c.fail(at.Child("value"), "is not JSON: %v", err)
		} else if c.spelling != nil && result.path != nil {
			if err := c.spelling.checkValue(result.path, result.value); err != nil {
				c.fail(at.Child("value"), "%v", err)
			}
		}
	}
	return result
}

func (c *compiler) mutator(at *field.Path, m v1alpha1.Mutation) mutator {
	result := mutator{patchType: m.PatchType}
	switch {
	case m.PatchType == admissionregistrationv1.PatchTypeJSONPatch && m.JSONPatch != nil:
		result.expression = c.expression(at.Child("jsonPatch", "expression"), m.JSONPatch.Expression,
			cel.ListType(cel.ObjectType(mutation.JSONPatchTypeName)))
	case m.PatchType == admissionregistrationv1.PatchTypeApplyConfiguration && m.ApplyConfiguration != nil:
		result.expression = c.expression(at.Child("applyConfiguration", "expression"), m.ApplyConfiguration.Expression,
			cel.ObjectType(mutation.ObjectTypeName))
	default:
		c.fail(at, "set the one of jsonPatch and applyConfiguration that patchType names")
	}
	return result
}

func (c *compiler) rule(at *field.Path, v *v1alpha1.Validation) rule {
	r := rule{Validation: v, name: v.Name}
	var subject union
	if c.spelling != nil {
		subject = c.spelling.object
	}
	if len(v.ForEach) > 0 {
		r.forEach, subject = c.forEach(at.Child("forEach"), v.ForEach)
		c.item = cel.DynType
		if c.spelling != nil {
			c.item = c.spelling.typeOf(subject)
		}
		defer func() { c.item = nil }()
	}
	r.expression = c.expression(at.Child("expression"), v.Expression, cel.BoolType)
	if v.MessageExpression != "" {
		r.message = c.expression(at.Child("messageExpression"), v.MessageExpression, cel.StringType)
	}
	if v.FieldPath != "" {
		r.fieldPath = c.pathFrom(subject, at.Child("fieldPath"), v.FieldPath)
		if r.fieldPath.HasWildcard() {
			c.fail(at.Child("fieldPath"), "[*] works only in defaults and forEach; name the whole list")
		}
	}
	return r
}

func (c *compiler) path(at *field.Path, text string) fieldpath.Path {
	if c.spelling == nil {
		return c.pathFrom(nil, at, text)
	}
	return c.pathFrom(c.spelling.object, at, text)
}

// pathFrom parses a path that starts at a value with these shapes. Where there are none, any field may exist.
func (c *compiler) pathFrom(start union, at *field.Path, text string) fieldpath.Path {
	path, err := fieldpath.Parse(text)
	if err == nil {
		_, err = start.follow(path)
	}
	if err != nil {
		c.fail(at, "%v", err)
		return nil
	}
	return path
}
