package screen

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// inputs is what is certain about the requests that a policy matches.
type inputs struct {
	// shapes has object, oldObject and request.
	shapes map[string]shape
	// key is the same for equal inputs.
	key string
}

// inputsOf takes the shape of a built-in kind from its Go type. A custom kind's schema can change at any time, so
// nothing is assumed of it. validated means that the API server has validated the object by then.
func inputsOf(spec *v1alpha1.PolicySpec, validated bool) *inputs {
	var objects shape
	var names []string
	operations := map[admissionregistrationv1.OperationType]bool{}
	for _, rule := range spec.MatchConstraints.ResourceRules {
		for _, operation := range rule.Operations {
			operations[operation] = true
		}
		for _, group := range rule.APIGroups {
			for _, name := range rule.Resources {
				types := builtInTypes()[schema.GroupResource{Group: group, Resource: name}]
				// A later release may add a version of any other group, whose fields have other types.
				if len(types) == 0 || slices.Contains(rule.APIVersions, "*") && !slices.Contains([]string{"", "apps", "batch"}, group) {
					objects, names = objects.or(holding(mapKind, anything)), append(names, "?")
					continue
				}
				for _, t := range types {
					objects, names = objects.or(shapeOf(t, validated)), append(names, t.String())
				}
			}
		}
	}
	orNull := func(without admissionregistrationv1.OperationType) (shape, bool) {
		if operations[without] || operations[admissionregistrationv1.Connect] || operations[admissionregistrationv1.OperationAll] {
			return objects.or(only(nullKind)), true
		}
		return objects, false
	}
	current, deletes := orNull(admissionregistrationv1.Delete)
	old, creates := orNull(admissionregistrationv1.Create)
	return &inputs{
		shapes: map[string]shape{plugincel.ObjectVarName: current, plugincel.OldObjectVarName: old, plugincel.RequestVarName: requestShape(deletes)},
		key:    fmt.Sprint(names, validated, deletes, creates),
	}
}

// builtInTypes has every version of each resource, since a webhook may get it in another than the policy names.
var builtInTypes = sync.OnceValue(func() map[schema.GroupResource][]reflect.Type {
	types := map[schema.GroupResource][]reflect.Type{}
	for kind, t := range scheme.Scheme.AllKnownTypes() {
		if _, isObject := t.FieldByName("ObjectMeta"); isObject && strings.HasPrefix(t.PkgPath(), "k8s.io/api/") {
			plural, _ := meta.UnsafeGuessKindToResource(kind)
			types[plural.GroupResource()] = append(types[plural.GroupResource()], t)
		}
	}
	for _, versions := range types {
		slices.SortFunc(versions, func(a, b reflect.Type) int { return strings.Compare(a.PkgPath(), b.PkgPath()) })
	}
	return types
})

// requestShape leaves out the uid and the options, the version that was asked for, and in a deletecollection the name.
func requestShape(deletes bool) shape {
	part := func(fields map[string]field) field {
		return field{shape{{kind: requestKind, object: &object{fields: func() map[string]field { return fields }}}}, true}
	}
	always, optional, words := field{text, true}, field{shape: text}, holding(listKind, text)
	fields := map[string]field{
		"operation": always, "namespace": optional, "subResource": optional, "dryRun": {shape: boolean},
		"kind":     part(map[string]field{"group": optional, "kind": always}),
		"resource": part(map[string]field{"group": optional, "resource": always}),
		"userInfo": part(map[string]field{
			"username": optional, "uid": optional, "groups": {shape: words}, "extra": {shape: holding(mapKind, words.or(only(nullKind)))},
		}),
	}
	if !deletes {
		fields["name"] = optional
	}
	return part(fields).shape
}

// object has the fields of a Go struct. They are read at first use, since a type may contain itself.
type object struct{ fields func() map[string]field }

type field struct {
	shape shape
	// present means that the field is never left out.
	present bool
}

func (o *object) field(name string) (field, bool) {
	if o == nil {
		return field{}, false
	}
	f, found := o.fields()[name]
	return f, found
}

type objectKey struct {
	goType    reflect.Type
	validated bool
}

// objects maps an objectKey to its *object.
var objects sync.Map

// shapeOf is the shape of a Go value in JSON.
func shapeOf(t reflect.Type, validated bool) shape {
	if canBeNil(t) {
		return shapeUnlessNil(t, validated).or(only(nullKind))
	}
	return shapeUnlessNil(t, validated)
}

func canBeNil(t reflect.Type) bool {
	return t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Map
}

func shapeUnlessNil(t reflect.Type, validated bool) shape {
	switch {
	case t == reflect.TypeFor[resource.Quantity]():
		return shape{{kind: stringKind, short: true}}
	case t == reflect.TypeFor[intstr.IntOrString]():
		return integer.or(text)
	case reflect.PointerTo(t).Implements(reflect.TypeFor[json.Marshaler]()):
		return anything
	}
	switch t.Kind() {
	case reflect.Pointer:
		return shapeOf(t.Elem(), validated)
	case reflect.Bool:
		return boolean
	case reflect.Int32, reflect.Int64:
		return integer
	case reflect.String:
		return text
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			return text
		}
		return holding(listKind, shapeOf(t.Elem(), validated))
	case reflect.Map:
		return holding(mapKind, shapeOf(t.Elem(), validated))
	case reflect.Struct:
		o, _ := objects.LoadOrStore(objectKey{t, validated}, &object{sync.OnceValue(func() map[string]field {
			return addFields(map[string]field{}, t, validated)
		})})
		// A newer API server has more fields.
		return shape{{kind: mapKind, object: o.(*object), inner: anything}}
	default:
		return anything
	}
}

// longStanding are the only fields that count as present where their Go type says so. An older API server may lack any other.
var longStanding = []string{"metadata", "spec", "template", "jobTemplate", "name"}

func addFields(fields map[string]field, t reflect.Type, validated bool) map[string]field {
	for f := range t.Fields() {
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch omitted := strings.Contains(options, "omitempty"); {
		case name == "" && f.Anonymous && f.Type.Kind() == reflect.Struct:
			addFields(fields, f.Type, validated)
		case name == "" || name == "-":
		case validated && t == reflect.TypeFor[corev1.PodSpec]() && name == "containers":
			fields[name] = field{shapeUnlessNil(f.Type, validated), true}
		case omitted && f.Type.Kind() != reflect.Struct:
			fields[name] = field{shape: shapeUnlessNil(f.Type, validated)}
		default:
			fields[name] = field{shapeOf(f.Type, validated), slices.Contains(longStanding, name) && !strings.Contains(options, "omitzero")}
		}
	}
	return fields
}
