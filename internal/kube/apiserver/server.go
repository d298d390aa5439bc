// Package apiserver does offline, for one object, what the API server does around admission, and with
// the API server's own code, so that policies see the same object as in a cluster. No function
// changes a map that it is given.
package apiserver

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Options says where the definitions of custom kinds come from, beside the embedded ones.
type Options struct {
	// CRDs are in JSON. A later one wins over an earlier, and all win over the other sources.
	CRDs [][]byte
	// Fetch, if set, returns the CRD of a kind from elsewhere, as from a cluster, or nil if there is none. It is
	// asked once for each kind that is neither built in nor in CRDs.
	Fetch func(schema.GroupKind) ([]byte, error)
	// Kinds are those that Fetch is known to have. They are found by their resources too.
	Kinds []schema.GroupKind
	// Assumed gives the CRDs that hold if no other source has one. A cluster's may be older or newer, so a
	// version for which they have no schema is like a kind with no CRD. All Servers share them, until the program ends.
	Assumed map[schema.GroupKind]func() ([]byte, error)
	// Release is the Kubernetes whose feature gates apply.
	Release Release
}

// Server is safe for concurrent use. It loads what a kind needs when that kind is first asked for.
type Server struct {
	release Release
	fetch   func(schema.GroupKind) ([]byte, error)
	kinds   []schema.GroupKind
	assumed map[schema.GroupKind]func() ([]byte, error)
	given   func() map[schema.GroupKind][]byte

	lock   sync.Mutex
	custom map[schema.GroupKind]func() (*definition, error)
}

// New returns a Server.
func New(o Options) *Server {
	return &Server{
		release: o.Release,
		fetch:   o.Fetch,
		kinds:   slices.AppendSeq(slices.Clip(o.Kinds), maps.Keys(o.Assumed)),
		assumed: o.Assumed,
		given:   sync.OnceValue(func() map[schema.GroupKind][]byte { return indexCRDs(o.CRDs) }),
		custom:  map[schema.GroupKind]func() (*definition, error){},
	}
}

// Kind is one version of a kind, as Server.Kind returns it.
type Kind struct {
	GVK        schema.GroupVersionKind
	Resource   schema.GroupVersionResource
	Namespaced bool
	// Known is false for a custom kind without its CRD. Resource and Namespaced are then guesses.
	Known bool

	// A known kind has one of these two.
	goType reflect.Type
	custom *customSchema
	// assumed is set if its CRD is one of Options.Assumed.
	assumed bool
	// preferred is set if that CRD does not list the version at all, and is the one that it prefers.
	preferred string
	// subresource is set by Through.
	subresource string
}

// IsBuiltIn reports whether the API server itself serves the kind.
func (k Kind) IsBuiltIn() bool { return k.goType != nil }

// IsAssumed reports whether the kind's CRD is one of Options.Assumed.
func (k Kind) IsAssumed() bool { return k.assumed }

// definition is a kind in all its served versions.
type definition struct {
	kind       schema.GroupKind
	plural     string
	namespaced bool
	// versions has the preferred one first.
	versions  []string
	sameShape bool
	assumed   bool

	goTypes map[string]reflect.Type
	schemas map[string]func() (*customSchema, error)
}

// Kind looks a kind up. The error, for what no server would serve, says what to write instead.
func (s *Server) Kind(gvk schema.GroupVersionKind) (Kind, error) {
	if gvk.Kind == "" || gvk.Version == "" {
		return Kind{}, fmt.Errorf("apiVersion %q and kind %q name no kind; set both, as in apiVersion: apps/v1 and kind: Deployment",
			gvk.GroupVersion(), gvk.Kind)
	}
	d, err := s.definition(gvk.GroupKind())
	if err != nil {
		return Kind{}, err
	}
	if d == nil {
		if err := s.checkCouldBeServed(gvk); err != nil {
			return Kind{}, err
		}
		return Kind{GVK: gvk, Resource: gvk.GroupVersion().WithResource(Plural(gvk.Kind)), Namespaced: true}, nil
	}
	if d.assumed && d.schemas[gvk.Version] == nil {
		return d.withoutSchema(gvk), nil
	}
	if !slices.Contains(d.versions, gvk.Version) {
		return Kind{}, notServed(gvk, d)
	}
	kind := Kind{
		GVK: gvk, Resource: gvk.GroupVersion().WithResource(d.plural), Namespaced: d.namespaced, Known: true,
		goType: d.goTypes[gvk.Version], assumed: d.assumed,
	}
	if kind.goType == nil {
		kind.custom, err = d.schemas[gvk.Version]()
		if err != nil {
			return Kind{}, err
		}
	}
	return kind, nil
}

// Convertible reports whether a resource is also served at another version, and whether the
// conversion to it changes nothing but apiVersion.
func (s *Server) Convertible(resource schema.GroupVersionResource, version string) (served, sameShape bool) {
	if version == resource.Version {
		return true, true
	}
	for _, d := range s.definitionsIn(resource.Group) {
		if d.plural == resource.Resource && slices.Contains(d.versions, version) {
			return true, d.sameShape
		}
	}
	return false, false
}

// definition returns nil for a kind that is not known.
func (s *Server) definition(kind schema.GroupKind) (*definition, error) {
	if d := builtIn()[kind]; d != nil || !strings.Contains(kind.Group, ".") {
		return d, nil
	}
	// A server that lives long must not remember every kind that it was ever asked for.
	if s.fetch == nil && s.given()[kind] == nil && s.assumed[kind] == nil && !slices.Contains(embeddedKinds(), kind) {
		return nil, nil
	}
	s.lock.Lock()
	load := s.custom[kind]
	if load == nil {
		load = sync.OnceValues(func() (*definition, error) { return s.loadCRD(kind) })
		s.custom[kind] = load
	}
	s.lock.Unlock()
	return load()
}

// Plural guesses the resource name of a kind. It follows English, as the built-in kinds and nearly all CRDs do.
func Plural(kind string) string {
	word := strings.ToLower(kind)
	endsIn := func(endings ...string) bool {
		return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(word, ending) })
	}
	switch {
	case endsIn("ss", "us", "as", "x", "ch", "sh"):
		return word + "es"
	case endsIn("s"):
		return word
	case endsIn("y") && !endsIn("ay", "ey", "oy"):
		return strings.TrimSuffix(word, "y") + "ies"
	}
	return word + "s"
}
