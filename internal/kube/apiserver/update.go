package apiserver

import (
	"fmt"
	"reflect"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/kubernetes/pkg/apis/core"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// Update is a stored object, and what decides how it may change.
type Update struct {
	GVK         schema.GroupVersionKind
	Subresource string
	Old         map[string]any
	// Release is for a built-in kind.
	Release Release
	// Schema is for a custom kind, and may be nil.
	Schema *kinds.Schema
}

// Refusals returns every reason why the API server would refuse to replace Old with object. They
// quote values, and are for comparing with those of another object, never for showing.
func (u Update) Refusals(object map[string]any) sets.Set[string] {
	var errs field.ErrorList
	var err error
	switch d := builtIn()[u.GVK.GroupKind()]; {
	case u.Subresource == "scale":
		if replicas, _, _ := unstructured.NestedInt64(object, "spec", "replicas"); replicas < 0 {
			errs = append(errs, changed(replicas))
		}
	case d != nil:
		errs, err = u.validateBuiltIn(d, object)
	default:
		errs, err = u.validateCustom(object)
	}
	// Where the rules are not known, only the stored object is sure to pass.
	if err != nil && differOutside(object, u.Old, "metadata") {
		errs = append(errs, changed(withoutKey(object, "metadata")))
	}
	refusals := sets.New[string]()
	for _, err := range errs {
		refusals.Insert(err.Error())
	}
	return refusals
}

// changed is an error that differs for each value.
func changed(value any) *field.Error { return field.Invalid(nil, value, "") }

func (u Update) validateBuiltIn(d *definition, object map[string]any) (field.ErrorList, error) {
	kind := Kind{GVK: u.GVK, Resource: u.GVK.GroupVersion().WithResource(d.plural), Namespaced: d.namespaced, goType: d.goTypes[u.GVK.Version]}
	if kind.goType == nil || u.Subresource != "" && subresourceStrategies()[d.kind.String()+"/"+u.Subresource] == nil {
		return nil, fmt.Errorf("no strategy is known for this update of %s", u.GVK)
	}
	write := request{kind: kind, subresource: u.Subresource, release: u.Release}
	var err error
	write.object, err = kind.read(object)
	if err != nil {
		return nil, err
	}
	write.old, err = kind.read(u.Old)
	if err != nil {
		return nil, err
	}
	if err := write.run(); err != nil {
		return nil, err
	}
	// An admission plugin lets a claim grow only if its StorageClass does.
	if claim, ok := write.object.(*core.PersistentVolumeClaim); ok {
		size := claim.Spec.Resources.Requests[core.ResourceStorage]
		if size.Cmp(write.old.(*core.PersistentVolumeClaim).Spec.Resources.Requests[core.ResourceStorage]) > 0 {
			write.errs = append(write.errs, changed(size.String()))
		}
	}
	// A newer server has fields that these types lack, and rules for them.
	if u.Release > minorRelease {
		d := decoder{kind: kind}
		d.conform(nil, runtime.DeepCopyJSON(object), kind.goType, false)
		for _, unknown := range d.Errors {
			if path, _ := fieldpath.Parse(unknown.Field); !reflect.DeepEqual(path.Get(object), path.Get(u.Old)) {
				write.errs = append(write.errs, changed([]any{unknown.Field, path.Get(object)}))
			}
		}
	}
	return write.errs, nil
}

func (u Update) validateCustom(object map[string]any) (field.ErrorList, error) {
	metadata, err := metadataOf(object)
	if err != nil {
		return nil, err
	}
	errs := Kind{Namespaced: true}.validateCustomMetadata(*metadata, false)
	if u.Schema == nil || u.Schema.OpenAPI == nil {
		return errs, nil
	}
	c, err := compilePublished(u.GVK, u.Schema)
	if err != nil {
		return errs, err
	}
	schemaErrs, _ := c.validate(c.decoded(object), c.decoded(u.Old))
	return append(errs, schemaErrs...), nil
}

// decoded returns a copy of an object as the server has it after pruning and defaulting.
func (c *customSchema) decoded(object map[string]any) map[string]any {
	object = runtime.DeepCopyJSON(object)
	pruning.Prune(object, c.structural, true)
	defaulting.PruneNonNullableNullsWithoutDefaults(object, c.structural)
	defaulting.Default(object, c.structural)
	return object
}

// compiledSchemas maps a custom kind to the compiledSchema that was last asked for.
var compiledSchemas sync.Map

type compiledSchema struct {
	source *kinds.Schema
	load   func() (*customSchema, error)
}

// compilePublished reads a CRD's schema back from what the API server publishes of it.
func compilePublished(gvk schema.GroupVersionKind, published *kinds.Schema) (*customSchema, error) {
	if known, ok := compiledSchemas.Load(gvk); ok && known.(compiledSchema).source == published {
		return known.(compiledSchema).load()
	}
	load := sync.OnceValues(func() (*customSchema, error) {
		var props apiextensionsv1.JSONSchemaProps
		if err := json.Unmarshal(published.OpenAPI, &props); err != nil {
			return nil, err
		}
		dropReferences(&props)
		c, errs := newCustomSchema(&apiextensionsv1.CustomResourceDefinitionSpec{Versions: []apiextensionsv1.CustomResourceDefinitionVersion{
			{Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &props}},
		}}, 0)
		return c, errs.ToAggregate()
	})
	compiledSchemas.Store(gvk, compiledSchema{published, load})
	return load()
}

// dropReferences takes back the references to ObjectMeta that publishing adds, and the descriptions,
// which are most of a schema's memory.
func dropReferences(s *apiextensionsv1.JSONSchemaProps) {
	if s == nil {
		return
	}
	if s.Ref != nil || len(s.AllOf) == 1 && s.AllOf[0].Ref != nil {
		*s = apiextensionsv1.JSONSchemaProps{Type: "object"}
	}
	s.Description = ""
	for name, property := range s.Properties {
		dropReferences(&property)
		s.Properties[name] = property
	}
	if s.Items != nil {
		dropReferences(s.Items.Schema)
	}
	if s.AdditionalProperties != nil {
		dropReferences(s.AdditionalProperties.Schema)
	}
}
