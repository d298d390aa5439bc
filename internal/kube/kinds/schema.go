package kinds

import (
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/kube-openapi/pkg/schemaconv"
	"k8s.io/kube-openapi/pkg/validation/spec"
	smd "sigs.k8s.io/structured-merge-diff/v6/schema"
	"sigs.k8s.io/structured-merge-diff/v6/typed"
)

// deduced is server-side apply's name for a value whose type follows from its content.
const deduced = "__untyped_deduced_"

// Schema is the shape of a kind, in the form that server-side apply uses.
type Schema struct {
	// OpenAPI is a custom kind's schema in JSON, with its validation rules. A built-in kind has none.
	OpenAPI []byte

	models *models
	name   string
}

// models are the types that the kinds of one group and version are made of.
type models struct {
	strict *smd.Schema
	// open is strict with unknown fields allowed in every object.
	open func() *smd.Schema
}

func newModels(strict *smd.Schema) *models {
	return &models{strict: strict, open: sync.OnceValue(func() *smd.Schema {
		open := &smd.Schema{Types: slices.Clone(strict.Types)}
		for i := range open.Types {
			open.Types[i].Atom = allowUnknownFields(open.Types[i].Atom)
		}
		return open
	})}
}

func allowUnknownFields(atom smd.Atom) smd.Atom {
	if atom.List != nil {
		list := *atom.List
		list.ElementType.Inlined = allowUnknownFields(list.ElementType.Inlined)
		atom.List = &list
	}
	if atom.Map != nil {
		open := &smd.Map{
			Fields:              slices.Clone(atom.Map.Fields),
			ElementType:         atom.Map.ElementType,
			ElementRelationship: atom.Map.ElementRelationship,
		}
		for i := range open.Fields {
			open.Fields[i].Type.Inlined = allowUnknownFields(open.Fields[i].Type.Inlined)
		}
		open.ElementType.Inlined = allowUnknownFields(open.ElementType.Inlined)
		if open.ElementType == (smd.TypeRef{}) {
			open.ElementType.NamedType = new(deduced)
		}
		atom.Map = open
	}
	return atom
}

// FromOpenAPI returns the schema of each kind among the components of an OpenAPI v3 document.
func FromOpenAPI(components map[string]*spec.Schema) (map[schema.GroupVersionKind]*Schema, error) {
	strict, err := schemaconv.ToSchemaFromOpenAPI(components, false)
	if err != nil {
		return nil, fmt.Errorf("converting OpenAPI schemas: %w", err)
	}
	shared := newModels(strict)
	schemas := map[schema.GroupVersionKind]*Schema{}
	for name, component := range components {
		var gvks []schema.GroupVersionKind
		if err := component.Extensions.GetObject("x-kubernetes-group-version-kind", &gvks); err != nil {
			return nil, fmt.Errorf("reading the kind of schema %s: %w", name, err)
		}
		for _, gvk := range gvks {
			s := &Schema{models: shared, name: name}
			if !slices.Contains(BuiltInGroups, gvk.Group) {
				s.OpenAPI, err = component.MarshalJSON()
				if err != nil {
					return nil, fmt.Errorf("writing schema %s: %w", name, err)
				}
			}
			schemas[gvk] = s
		}
	}
	return schemas, nil
}

// FromModels returns the schema of the type called name among server-side apply's types.
func FromModels(name string, types []smd.TypeDef) *Schema {
	return &Schema{models: newModels(&smd.Schema{Types: types}), name: name}
}

// FromCustomResource returns the schema of a custom kind. root may refer to the shared types.
func FromCustomResource(root *spec.Schema, shared []smd.TypeDef) (*Schema, error) {
	const name = "customResource"
	own, err := schemaconv.ToSchemaFromOpenAPI(map[string]*spec.Schema{name: root}, false)
	if err != nil {
		return nil, fmt.Errorf("converting an OpenAPI schema: %w", err)
	}
	s := FromModels(name, append(own.Types, shared...))
	s.OpenAPI, err = root.MarshalJSON()
	return s, err
}

// Merge lays patch over object as server-side apply would. Fields that the schema does not
// know are an error in patch, and are kept in object.
func (s *Schema) Merge(object, patch map[string]any) (map[string]any, error) {
	root := smd.TypeRef{NamedType: &s.name}
	if _, err := (typed.ParseableType{Schema: s.models.strict, TypeRef: root}).FromUnstructured(patch); err != nil {
		return nil, err
	}
	open := typed.ParseableType{Schema: s.models.open(), TypeRef: root}
	typedPatch, err := open.FromUnstructured(patch)
	if err != nil {
		return nil, err
	}
	typedObject, err := open.FromUnstructured(object, typed.AllowDuplicates)
	if err != nil {
		return nil, err
	}
	merged, err := typedObject.Merge(typedPatch)
	if err != nil {
		return nil, err
	}
	result, _ := merged.AsValue().Unstructured().(map[string]any)
	return result, nil
}

// Root returns the shape of the whole object.
func (s *Schema) Root() Shape {
	return Shape{s.models.strict, smd.TypeRef{NamedType: &s.name}}
}
