package kinds

import (
	"fmt"

	"k8s.io/kube-openapi/pkg/schemaconv"
	"k8s.io/kube-openapi/pkg/validation/spec"
	smd "sigs.k8s.io/structured-merge-diff/v6/schema"
)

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
	s.immutable = comparedWithOld(nil, root)
	return s, nil
}
