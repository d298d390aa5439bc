// Package deployers has the CRDs of Flux's and Argo CD's kinds, which a repository seldom holds itself.
// hack/schemas/refresh.sh writes them, and crds/README.md credits them.
package deployers

import (
	"compress/gzip"
	"embed"
	"io"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

const suffix = ".json.gz"

//go:embed crds/*.json.gz
var embedded embed.FS

// CRDs returns, for each kind, a function that unpacks its CRD as JSON.
func CRDs() map[schema.GroupKind]func() ([]byte, error) {
	entries, _ := embedded.ReadDir("crds") // The folder is part of the binary.
	all := map[schema.GroupKind]func() ([]byte, error){}
	for _, entry := range entries {
		all[schema.ParseGroupKind(strings.TrimSuffix(entry.Name(), suffix))] = func() ([]byte, error) { return unpack(entry.Name()) }
	}
	return all
}

func unpack(name string) ([]byte, error) {
	file, err := embedded.Open("crds/" + name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(unzipped)
}
