// Command generate writes the files that package apiserver embeds. It runs in the root of the
// repository, after the CRDs under config/crd have been generated.
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"

	yamlv3 "go.yaml.in/yaml/v3"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdconfigurations "k8s.io/apiextensions-apiserver/pkg/client/applyconfiguration"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/applyconfigurations"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	smd "sigs.k8s.io/structured-merge-diff/v6/schema"
	"sigs.k8s.io/yaml"
)

const target = "internal/kube/apiserver"

func main() {
	if err := writeCRDs(filepath.Join(target, "crds")); err != nil {
		log.Fatal(err)
	}
	if err := writeModels(filepath.Join(target, "models.jsonl")); err != nil {
		log.Fatal(err)
	}
}

// writeCRDs names each file for its kind, so that one can be found without reading the others.
func writeCRDs(folder string) error {
	if err := os.RemoveAll(folder); err != nil {
		return err
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	return filepath.WalkDir("config/crd", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".yaml" {
			return err
		}
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		var crd apiextensionsv1.CustomResourceDefinition
		if err := yaml.Unmarshal(text, &crd); err != nil {
			return fmt.Errorf("reading %s: %w", path, err)
		}
		if crd.Kind != "CustomResourceDefinition" {
			return nil
		}
		for _, version := range crd.Spec.Versions {
			dropDescriptions(version.Schema.OpenAPIV3Schema)
		}
		text, err = json.Marshal(map[string]any{"spec": crd.Spec})
		if err != nil {
			return err
		}
		name := crd.Spec.Names.Kind + "." + crd.Spec.Group + ".json"
		return os.WriteFile(filepath.Join(folder, name), append(text, '\n'), 0o644)
	})
}

func dropDescriptions(s *apiextensionsv1.JSONSchemaProps) {
	if s == nil {
		return
	}
	s.Description = ""
	for name, property := range s.Properties {
		dropDescriptions(&property)
		s.Properties[name] = property
	}
	if s.Items != nil {
		dropDescriptions(s.Items.Schema)
	}
	if s.AdditionalProperties != nil {
		dropDescriptions(s.AdditionalProperties.Schema)
	}
}

// writeModels writes the server-side apply types of the built-in kinds, one a line. client-go
// has them as one YAML document, which takes a tenth of a second to parse.
func writeModels(path string) error {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme)
	if err := builder.AddToScheme(scheme); err != nil {
		return err
	}
	// Any one kind leads to all the types that its converter knows.
	converters := map[schema.GroupVersionKind]managedfields.TypeConverter{
		{Version: "v1", Kind: "ConfigMap"}:                                      applyconfigurations.NewTypeConverter(scheme),
		apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"): crdconfigurations.NewTypeConverter(scheme),
	}
	lines := map[string]bool{}
	for gvk, converter := range converters {
		object, err := scheme.New(gvk)
		if err != nil {
			return err
		}
		object.GetObjectKind().SetGroupVersionKind(gvk)
		value, err := converter.ObjectToTyped(object)
		if err != nil {
			return err
		}
		for _, model := range value.Schema().Types {
			line, err := oneLine(model)
			if err != nil {
				return err
			}
			lines[fmt.Sprintf("[%q,%s]\n", model.Name, line)] = true
		}
	}
	var text bytes.Buffer
	for _, line := range slices.Sorted(maps.Keys(lines)) {
		text.WriteString(line)
	}
	return os.WriteFile(path, text.Bytes(), 0o644)
}

// oneLine goes by way of YAML, for which alone the types have tags.
func oneLine(model smd.TypeDef) ([]byte, error) {
	text, err := yamlv3.Marshal(model.Atom)
	if err != nil {
		return nil, err
	}
	return yaml.YAMLToJSON(text)
}
