package apiserver

import (
	"reflect"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/kube-openapi/pkg/util"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// builtInSchemas maps a reflect.Type to its *kinds.Schema.
var builtInSchemas sync.Map

// Schema returns the schema of a kind as the API server publishes it, or nil if it is not known.
func (s *Server) Schema(gvk schema.GroupVersionKind) (*kinds.Schema, error) {
	d, err := s.definition(gvk.GroupKind())
	if d == nil {
		return nil, err
	}
	if goType := d.goTypes[gvk.Version]; goType != nil {
		return builtInSchema(goType)
	}
	load := d.schemas[gvk.Version]
	if load == nil {
		return nil, nil
	}
	custom, err := load()
	if err != nil {
		return nil, err
	}
	return custom.published()
}

func builtInSchema(goType reflect.Type) (*kinds.Schema, error) {
	known, ok := builtInSchemas.Load(goType)
	if !ok {
		namer, ok := reflect.New(goType).Interface().(util.OpenAPIModelNamer)
		if !ok || modelIndex()[namer.OpenAPIModelName()] == "" {
			return nil, nil
		}
		// Merging needs the deduced type for the fields that a schema does not know.
		types, err := loadModels(namer.OpenAPIModelName(), "__untyped_deduced_")
		if err != nil {
			return nil, err
		}
		known, _ = builtInSchemas.LoadOrStore(goType, kinds.FromModels(namer.OpenAPIModelName(), types))
	}
	s, _ := known.(*kinds.Schema)
	return s, nil
}

func (c *customSchema) publish() (*kinds.Schema, error) {
	shared, err := loadModels(metav1.ObjectMeta{}.OpenAPIModelName())
	if err != nil {
		return nil, err
	}
	root := c.structural.DeepCopy().Unfold().ToKubeOpenAPI()
	addObjectFields(root, true)
	return kinds.FromCustomResource(root, shared)
}

// addObjectFields gives the root and each embedded resource the fields that every object has.
func addObjectFields(s *spec.Schema, isRoot bool) {
	for name, property := range s.Properties {
		addObjectFields(&property, false)
		s.Properties[name] = property
	}
	if s.Items != nil && s.Items.Schema != nil {
		addObjectFields(s.Items.Schema, false)
	}
	if s.AdditionalProperties != nil && s.AdditionalProperties.Schema != nil {
		addObjectFields(s.AdditionalProperties.Schema, false)
	}
	if isEmbedded, _ := s.Extensions.GetBool("x-kubernetes-embedded-resource"); isRoot || isEmbedded {
		s.SetProperty("apiVersion", *spec.StringProperty())
		s.SetProperty("kind", *spec.StringProperty())
		s.SetProperty("metadata", *spec.RefSchema("#/components/schemas/" + metav1.ObjectMeta{}.OpenAPIModelName()))
	}
}
