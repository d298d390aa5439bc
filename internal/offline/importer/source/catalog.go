package source

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/offline/manifest"
)

// Resource is a kind as a resource rule names it. Any of its names may be "*".
type Resource struct {
	Group, Version, Kind string
	// Name is the plural, with any subresource.
	Name string
	// IsNamespaced and IsClusterScoped are both false if the scope is not known.
	IsNamespaced, IsClusterScoped bool
	// Shape is the zero Shape if the schema is not known.
	Shape kinds.Shape
}

// Catalog knows the built-in kinds and those of some CRDs. Other engines match by kind, and a Policy by resource.
type Catalog struct {
	server *apiserver.Server
	// known has each kind once, in a version that is served.
	known []schema.GroupVersionKind
}

// IsCRD reports whether an object is a CustomResourceDefinition.
func IsCRD(o *manifest.Object) bool {
	return o.GroupKind() == apiextensionsv1.Kind("CustomResourceDefinition")
}

// NewCatalog learns the CRDs among objects.
func NewCatalog(objects []*manifest.Object) *Catalog {
	known := slices.CompactFunc(apiserver.Release(0).StableKinds(), func(a, b schema.GroupVersionKind) bool { return a.GroupKind() == b.GroupKind() })
	var crds [][]byte
	for _, o := range objects {
		var crd apiextensionsv1.CustomResourceDefinition
		if !IsCRD(o) || json.Unmarshal(o.JSON, &crd) != nil {
			continue
		}
		if i := slices.IndexFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Served }); i >= 0 {
			crds = append(crds, o.JSON)
			known = append(known, schema.GroupVersionKind{Group: crd.Spec.Group, Version: crd.Spec.Versions[i].Name, Kind: crd.Spec.Names.Kind})
		}
	}
	return &Catalog{apiserver.New(apiserver.Options{CRDs: crds}), known}
}

// Resources returns the resources of a kind. The plural of one that is not known is a guess, which the conversion then notes.
func (c *Catalog) Resources(conversion *Conversion, group, version, kind string) (found []Resource) {
	if kind == "*" {
		return []Resource{{Group: group, Version: version, Kind: kind, Name: "*"}}
	}
	for _, gvk := range c.known {
		if gvk.Kind != kind || group != "*" && gvk.Group != group || slices.ContainsFunc(found, func(r Resource) bool { return r.Group == gvk.Group }) {
			continue
		}
		if known, err := c.server.Kind(gvk); err == nil {
			found = append(found, c.describe(known, version))
		}
	}
	if len(found) > 0 {
		return found
	}
	name := apiserver.Plural(kind)
	if !slices.Contains(kinds.BuiltInGroups, group) {
		conversion.Note("the kind %s is taken to have the resource name %q; to be certain, add its CRD to the input", kind, name)
	}
	return []Resource{{Group: group, Version: version, Kind: kind, Name: name}}
}

func (c *Catalog) describe(kind apiserver.Kind, version string) Resource {
	r := Resource{
		Group: kind.GVK.Group, Version: version, Kind: kind.GVK.Kind, Name: kind.Resource.Resource,
		IsNamespaced: kind.Namespaced, IsClusterScoped: !kind.Namespaced,
	}
	if r.Group == "" && version == "*" {
		r.Version = "v1"
	}
	// Another version of a custom kind may have another schema.
	if kind.IsBuiltIn() && (version == "*" || version == kind.GVK.Version) {
		if s, _ := c.server.Schema(kind.GVK); s != nil {
			r.Shape = s.Root()
		}
	}
	return r
}

// KindOf returns the kind of a resource, or "" if it is not known.
func (c *Catalog) KindOf(resource schema.GroupVersionResource) string {
	found, _ := c.server.RESTMapper().KindsFor(resource)
	return cmp.Or(found...).Kind
}

// Subresource is a subresource of r, whose requests have an object of their own unless they carry r's.
func (r Resource) Subresource(name string) Resource {
	r.Name += "/" + strings.ToLower(name)
	if !slices.Contains([]string{"status", "ephemeralcontainers", "resize"}, strings.ToLower(name)) {
		r.Shape = kinds.Shape{}
	}
	return r
}

// IsConnect reports whether the resource's requests have the operation CONNECT.
func (r Resource) IsConnect() bool {
	_, subresource, _ := strings.Cut(r.Name, "/")
	return slices.Contains([]string{"exec", "attach", "portforward", "proxy"}, subresource)
}

// AreNamespaced reports whether a namespaceSelector decides for every one of resources. It lets other cluster-scoped objects through.
func AreNamespaced(resources []Resource) bool {
	return !slices.ContainsFunc(resources, func(r Resource) bool { return !r.IsNamespaced && (r.Group != "" || r.Kind != "Namespace") })
}

// MetadataShape is the shape of any object's metadata.
func (c *Catalog) MetadataShape() kinds.Shape {
	return c.Resources(nil, "", "v1", "ConfigMap")[0].Shape.Child("metadata")
}
