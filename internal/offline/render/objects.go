package render

import (
	"bytes"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
)

// At returns where a field of an object was written. The path must be valid.
func At(o *manifest.Object, path string) yamldoc.Location {
	at, _ := o.Locate(fieldpath.MustParse(path))
	return at
}

// Decode reads the fields of an object that a deployer needs.
func Decode(o *manifest.Object, into any) *yamldoc.Problem {
	if json.Unmarshal(o.JSON, into) != nil {
		return yamldoc.Problemf(o.Location, "%s %s has a field of the wrong type, so what it deploys is not known; correct the field", o.Kind, o.Name)
	}
	return nil
}

// Metadata is what a deployer adds to the objects that it applies.
type Metadata struct {
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
}

// WithMetadata returns a copy of an object with more labels and annotations. The last ones win.
func WithMetadata(o *manifest.Object, additions ...Metadata) *manifest.Object {
	var object map[string]any
	_ = json.Unmarshal(o.JSON, &object) // It was encoded by package manifest.
	for _, added := range additions {
		for field, entries := range map[string]map[string]string{"labels": added.Labels, "annotations": added.Annotations} {
			if metadata, ok := object["metadata"].(map[string]any); ok && metadata[field] == nil && len(entries) > 0 {
				metadata[field] = map[string]any{}
			}
			for key, value := range entries {
				_ = unstructured.SetNestedField(object, value, "metadata", field, key) // The server's checks find metadata that is no mapping.
			}
		}
	}
	changed := *o
	changed.JSON, _ = json.Marshal(object) // It was decoded from JSON.
	return &changed
}

// ownerKeys are the labels and annotations by which deployers mark what is theirs.
var ownerKeys = []string{
	"kustomize.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/namespace", "helm.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/namespace",
	"meta.helm.sh/release-name", "meta.helm.sh/release-namespace",
}

// RemoveOwner takes out of a decoded object what says who deployed it.
func RemoveOwner(object map[string]any) {
	metadata, _ := object["metadata"].(map[string]any)
	for _, field := range []string{"labels", "annotations"} {
		entries, ok := metadata[field].(map[string]any)
		maps.DeleteFunc(entries, func(key string, _ any) bool { return slices.Contains(ownerKeys, key) })
		if ok && len(entries) == 0 {
			delete(metadata, field)
		}
	}
}

// same reports whether two objects say the same, whoever deployed them. Either may be nil.
func same(a, b *manifest.Object) bool {
	if a == nil || b == nil {
		return a == b
	}
	if bytes.Equal(a.JSON, b.JSON) {
		return true
	}
	decode := func(o *manifest.Object) (object map[string]any) {
		_ = json.Unmarshal(o.JSON, &object) // It was encoded by package manifest.
		RemoveOwner(object)
		unstructured.RemoveNestedField(object, "metadata", "namespace")
		return object
	}
	return reflect.DeepEqual(decode(a), decode(b))
}

// MetadataOf returns an object's labels and annotations, as far as they are strings.
func MetadataOf(o *manifest.Object) Metadata {
	var head struct {
		Metadata Metadata `json:"metadata"`
	}
	_ = json.Unmarshal(o.JSON, &head) // The server's checks find the others.
	return head.Metadata
}
