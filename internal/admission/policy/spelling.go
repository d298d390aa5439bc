package policy

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/cel/mutation"

	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/text/suggest"
)

// CheckSpelling finds the fields that a policy names and none of the kinds it matches has.
// Objects are untyped at run time, so such a slip would make has() quietly false for ever.
// Where a matched kind has no known schema, any field may exist. The warnings name listed
// resources that do not exist, which is either a slip too or a CRD that is yet to come.
func (p *Policy) CheckSpelling(ctx context.Context, cluster view.View) (errs field.ErrorList, warnings []string, err error) {
	s := &spelling{structs: map[string]union{}, hints: map[string]string{}}
	if s.object, warnings, err = p.matchedShapes(ctx, cluster); err != nil {
		return nil, nil, err
	}
	var params union
	if kind := p.Spec.ParamKind; kind != nil {
		shape, err := shapeOf(ctx, cluster, schema.FromAPIVersionAndKind(kind.APIVersion, kind.Kind))
		if err != nil {
			return nil, nil, err
		}
		params = union{shape}
	}
	for _, query := range p.queries {
		shape, err := shapeOf(ctx, cluster, query.Kind)
		if err != nil {
			return nil, nil, err
		}
		s.lookups = append(s.lookups, union{shape})
	}
	if p.UsesDemand() {
		shape, err := shapeOf(ctx, cluster, corev1.SchemeGroupVersion.WithKind("PodTemplate"))
		if err != nil {
			return nil, nil, err
		}
		s.template = union{shape}.field("template")
	}
	options := append(objectVariables(s.typeOf(s.object), s.typeOf(params)), withStructs(s), s.typeTemplates, cel.Macros(keepStructType))
	c := &compiler{scope: newScope(baseEnv(), options...), spelling: s, uses: map[string]bool{}}
	c.compileExpressions(&Policy{Spec: p.Spec})
	return c.errors, warnings, nil
}

func (p *Policy) matchedShapes(ctx context.Context, cluster view.View) (shapes union, warnings []string, err error) {
	for _, rule := range p.Spec.MatchConstraints.ResourceRules {
		if slices.Contains(rule.Operations, admissionregistrationv1.Connect) {
			shapes = append(shapes, kinds.Shape{})
		}
		for _, name := range rule.Resources {
			resource, subresource, _ := strings.Cut(name, "/")
			if resource == "*" || slices.Contains(rule.APIGroups, "*") || subresource != "" && subresource != "status" {
				shapes = append(shapes, kinds.Shape{})
				continue
			}
			found, err := kindsOf(cluster.RESTMapper(), rule.APIGroups, rule.APIVersions, resource)
			if err != nil {
				return nil, nil, err
			}
			if len(found) == 0 {
				shapes = append(shapes, kinds.Shape{})
				warnings = append(warnings, fmt.Sprintf("no resource %q is known in apiGroups %q, apiVersions %q; check the plural name, or add its CRD",
					resource, rule.APIGroups, rule.APIVersions))
			}
			for _, kind := range found {
				shape, err := shapeOf(ctx, cluster, kind)
				if err != nil {
					return nil, nil, err
				}
				shapes = append(shapes, shape)
			}
		}
	}
	return shapes, warnings, nil
}

// ShapesOf returns the shape of a resource's objects in each version that is served.
func ShapesOf(ctx context.Context, cluster view.View, resource schema.GroupResource) ([]kinds.Shape, error) {
	found, err := kindsOf(cluster.RESTMapper(), []string{resource.Group}, []string{"*"}, resource.Resource)
	shapes := make([]kinds.Shape, len(found))
	for i, kind := range found {
		if shapes[i], err = shapeOf(ctx, cluster, kind); err != nil {
			break
		}
	}
	return shapes, err
}

func kindsOf(mapper meta.RESTMapper, groups, versions []string, resource string) ([]schema.GroupVersionKind, error) {
	var found []schema.GroupVersionKind
	for _, group := range groups {
		candidates, err := mapper.KindsFor(schema.GroupVersionResource{Group: group, Resource: resource})
		if err != nil && !meta.IsNoMatchError(err) {
			return nil, fmt.Errorf("looking up resource %s: %w", resource, err)
		}
		for _, kind := range candidates {
			// A mapper also takes singular names and the start of a group. A rule does not.
			mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
			if err == nil && mapping.Resource.Resource == resource && kind.Group == group && lists(versions, kind.Version) {
				found = append(found, kind)
			}
		}
	}
	return found, nil
}

func shapeOf(ctx context.Context, cluster view.View, kind schema.GroupVersionKind) (kinds.Shape, error) {
	s, err := cluster.Schema(ctx, kind)
	if view.IsUnknown(err) {
		return kinds.Shape{}, nil
	} else if s == nil {
		return kinds.Shape{}, err
	}
	return s.Root(), nil
}

// spelling types objects by their schemas, with every scalar as dyn.
type spelling struct {
	object, template union
	lookups          []union
	structs          map[string]union
	// hints holds a suggestion for each field that was not found.
	hints map[string]string
}

func (s *spelling) typeOf(u union) *cel.Type {
	switch u.form() {
	case kinds.List:
		return cel.ListType(s.typeOf(u.element()))
	case kinds.Map:
		return cel.MapType(cel.StringType, s.typeOf(u.element()))
	case kinds.Struct:
		// The three lists of containers are often joined, which needs them to be of one type.
		name := strings.ReplaceAll(u.id(), ".EphemeralContainer", ".Container")
		for _, shape := range u {
			if !slices.Contains(s.structs[name], shape) {
				s.structs[name] = append(s.structs[name], shape)
			}
		}
		return cel.ObjectType(name)
	default:
		return cel.DynType
	}
}

func (s *spelling) declares(name string) bool { return s.lookUp(name).form() == kinds.Struct }

func (s *spelling) field(structName, fieldName string) (*cel.Type, bool) {
	u := s.lookUp(structName)
	child := u.field(fieldName)
	if len(child) == 0 {
		s.hints[fieldName] = suggest.Hint(fieldName, u.fields())
		return nil, false
	}
	if _, read := s.structs[structName]; !read {
		return cel.DynType, true
	}
	return s.typeOf(child), true
}

// lookUp finds a struct that typeOf named, or one that a mutation builds, such as Object.spec.
func (s *spelling) lookUp(name string) union {
	parts := strings.Split(name, ".")
	if parts[0] != mutation.ObjectTypeName {
		return s.structs[name]
	}
	u := s.object
	for _, part := range parts[1:] {
		for u = u.field(part); u.form() == kinds.List || u.form() == kinds.Map; {
			u = u.element()
		}
	}
	return u
}

// keepStructType reads x.orValue({}) as x.value(). A map is no struct, so the checker would
// otherwise give up on whatever is selected from the result.
var keepStructType = cel.ReceiverMacro("orValue", 1, func(f cel.MacroExprFactory, target ast.Expr, args []ast.Expr) (ast.Expr, *cel.Error) {
	if args[0].Kind() != ast.MapKind {
		return nil, nil
	}
	return f.NewMemberCall("value", target), nil
})

// typeTemplates gives demand.podSets[*].template its schema.
func (s *spelling) typeTemplates(env *cel.Env) (*cel.Env, error) {
	return withStructs(podSetFields{env.CELTypeProvider(), s.typeOf(s.template)})(env)
}

type podSetFields struct {
	untyped  types.Provider
	template *cel.Type
}

func (podSetFields) declares(name string) bool { return name == podSetTypeName }

func (f podSetFields) field(structName, fieldName string) (*cel.Type, bool) {
	if field, ok := f.untyped.FindStructFieldType(structName, fieldName); !ok {
		return nil, false
	} else if fieldName != "template" {
		return field.Type, true
	}
	return f.template, true
}
