// Command pack turns the CRDs in one folder into the files that package deployers embeds, in another.
package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"log"
	"os"
	"path/filepath"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

// formerVersions are those that a cluster with an older Flux may still serve. They get no schema.
var formerVersions = map[string][]string{
	"helm.toolkit.fluxcd.io":         {"v2beta1", "v2beta2"},
	"image.toolkit.fluxcd.io":        {"v1beta1", "v1beta2"},
	"kustomize.toolkit.fluxcd.io":    {"v1beta1", "v1beta2"},
	"notification.toolkit.fluxcd.io": {"v1beta1", "v1beta2"},
	"source.toolkit.fluxcd.io":       {"v1beta1", "v1beta2"},
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("run hack/schemas/refresh.sh")
	}
	files, err := os.ReadDir(os.Args[1])
	for _, file := range files {
		err = errors.Join(err, pack(filepath.Join(os.Args[1], file.Name()), os.Args[2]))
	}
	if err != nil {
		log.Fatal(err)
	}
}

func pack(file, folder string) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	var crd apiextensionsv1.CustomResourceDefinition
	if err := yaml.Unmarshal(text, &crd); err != nil {
		return err
	}
	for _, name := range formerVersions[crd.Spec.Group] {
		crd.Spec.Versions = append(crd.Spec.Versions, apiextensionsv1.CustomResourceDefinitionVersion{Name: name, Served: true})
	}
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	if err := errors.Join(json.NewEncoder(zipped).Encode(map[string]any{"spec": crd.Spec}), zipped.Close()); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(folder, crd.Spec.Names.Kind+"."+crd.Spec.Group+".json.gz"), packed.Bytes(), 0o644)
}
