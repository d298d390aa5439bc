package apiserver

import (
	_ "embed"
	"fmt"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/json"
	smd "sigs.k8s.io/structured-merge-diff/v6/schema"
)

// modelLines has a line ["name",definition] for each type that built-in kinds are made of.
//
//go:embed models.jsonl
var modelLines string

var modelIndex = sync.OnceValue(func() map[string]string {
	index := map[string]string{}
	for line := range strings.Lines(modelLines) {
		name, definition, _ := strings.Cut(strings.TrimPrefix(line, `["`), `",`)
		index[name] = strings.TrimSuffix(strings.TrimSpace(definition), "]")
	}
	return index
})

// loadModels returns the named types and all that they refer to.
func loadModels(pending ...string) ([]smd.TypeDef, error) {
	var types []smd.TypeDef
	seen := map[string]bool{}
	for ; len(pending) > 0; pending = pending[1:] {
		name := pending[0]
		if seen[name] {
			continue
		}
		seen[name] = true
		var model typeRef
		definition := modelIndex()[name]
		if err := json.Unmarshal([]byte(definition), &model); err != nil {
			return nil, fmt.Errorf("reading the built-in type %s: %w", name, err)
		}
		types = append(types, smd.TypeDef{Name: name, Atom: model.convert().Inlined})
		for _, reference := range strings.Split(definition, `"namedType":"`)[1:] {
			target, _, _ := strings.Cut(reference, `"`)
			pending = append(pending, target)
		}
	}
	return types, nil
}

// typeRef is smd.TypeRef for a JSON decoder. The original reads only as YAML, which would cost a
// run on one Pod 20 ms.
type typeRef struct {
	NamedType           *string                  `json:"namedType"`
	ElementRelationship *smd.ElementRelationship `json:"elementRelationship"`
	Scalar              *smd.Scalar              `json:"scalar"`
	List                *collection              `json:"list"`
	Map                 *collection              `json:"map"`
}

type collection struct {
	ElementType         typeRef                 `json:"elementType"`
	ElementRelationship smd.ElementRelationship `json:"elementRelationship"`
	Keys                []string                `json:"keys"`
	Fields              []struct {
		Name    string  `json:"name"`
		Type    typeRef `json:"type"`
		Default any     `json:"default"`
	} `json:"fields"`
}

func (r typeRef) convert() smd.TypeRef {
	ref := smd.TypeRef{NamedType: r.NamedType, ElementRelationship: r.ElementRelationship, Inlined: smd.Atom{Scalar: r.Scalar}}
	if c := r.List; c != nil {
		ref.Inlined.List = &smd.List{ElementType: c.ElementType.convert(), ElementRelationship: c.ElementRelationship, Keys: c.Keys}
	}
	if c := r.Map; c != nil {
		ref.Inlined.Map = &smd.Map{ElementType: c.ElementType.convert(), ElementRelationship: c.ElementRelationship}
		for _, f := range c.Fields {
			ref.Inlined.Map.Fields = append(ref.Inlined.Map.Fields, smd.StructField{Name: f.Name, Type: f.Type.convert(), Default: f.Default})
		}
	}
	return ref
}
