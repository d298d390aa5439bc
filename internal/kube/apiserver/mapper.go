package apiserver

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// RESTMapper maps the built-in kinds and those with a CRD. A resource with no group is in the
// core group. One whose CRD must be fetched is found once its kind has been asked for.
func (s *Server) RESTMapper() meta.RESTMapper { return mapper{s} }

// mapper loads only the kind or the group that it is asked about.
type mapper struct{ server *Server }

func (m mapper) RESTMappings(kind schema.GroupKind, versions ...string) ([]*meta.RESTMapping, error) {
	d, err := m.server.definition(kind)
	if err != nil {
		return nil, err
	}
	var mappings []*meta.RESTMapping
	if d != nil {
		wanted := slices.DeleteFunc(slices.Clone(versions), func(version string) bool { return version == "" })
		if len(wanted) == 0 {
			wanted = d.versions
		}
		for _, version := range wanted {
			if slices.Contains(d.versions, version) {
				mappings = append(mappings, d.mapping(version))
			}
		}
	}
	if len(mappings) == 0 {
		return nil, &meta.NoKindMatchError{GroupKind: kind, SearchedVersions: versions}
	}
	return mappings, nil
}

func (m mapper) RESTMapping(kind schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	return first(m.RESTMappings(kind, versions...))
}

func (m mapper) KindsFor(resource schema.GroupVersionResource) (found []schema.GroupVersionKind, err error) {
	mappings, err := m.mappingsFor(resource)
	for _, mapping := range mappings {
		found = append(found, mapping.GroupVersionKind)
	}
	return found, err
}

func (m mapper) KindFor(resource schema.GroupVersionResource) (schema.GroupVersionKind, error) {
	return first(m.KindsFor(resource))
}

func (m mapper) ResourcesFor(resource schema.GroupVersionResource) (found []schema.GroupVersionResource, err error) {
	mappings, err := m.mappingsFor(resource)
	for _, mapping := range mappings {
		found = append(found, mapping.Resource)
	}
	return found, err
}

func (m mapper) ResourceFor(resource schema.GroupVersionResource) (schema.GroupVersionResource, error) {
	return first(m.ResourcesFor(resource))
}

func (m mapper) ResourceSingularizer(resource string) (string, error) {
	for _, kind := range m.server.knownKinds() {
		if d, _ := m.server.definition(kind); d != nil && d.plural == resource {
			return strings.ToLower(kind.Kind), nil
		}
	}
	return resource, &meta.NoResourceMatchError{PartialResource: schema.GroupVersionResource{Resource: resource}}
}

func (m mapper) mappingsFor(resource schema.GroupVersionResource) ([]*meta.RESTMapping, error) {
	for _, d := range m.server.definitionsIn(resource.Group) {
		if d.plural == resource.Resource || strings.EqualFold(d.kind.Kind, resource.Resource) {
			return m.RESTMappings(d.kind, resource.Version)
		}
	}
	return nil, &meta.NoResourceMatchError{PartialResource: resource}
}

func (d *definition) mapping(version string) *meta.RESTMapping {
	gvk := d.kind.WithVersion(version)
	mapping := &meta.RESTMapping{GroupVersionKind: gvk, Resource: gvk.GroupVersion().WithResource(d.plural), Scope: meta.RESTScopeRoot}
	if d.namespaced {
		mapping.Scope = meta.RESTScopeNamespace
	}
	return mapping
}

// definitionsIn leaves out broken CRDs, which Kind reports.
func (s *Server) definitionsIn(group string) []*definition {
	candidates := slices.Collect(maps.Keys(builtIn()))
	if strings.Contains(group, ".") {
		candidates = s.knownKinds()
		s.lock.Lock()
		candidates = slices.AppendSeq(candidates, maps.Keys(s.custom))
		s.lock.Unlock()
	}
	candidates = slices.DeleteFunc(candidates, func(kind schema.GroupKind) bool { return kind.Group != group })
	slices.SortFunc(candidates, compareKinds)

	var definitions []*definition
	for _, kind := range slices.Compact(candidates) {
		if d, _ := s.definition(kind); d != nil {
			definitions = append(definitions, d)
		}
	}
	return definitions
}

func first[T any](values []T, err error) (T, error) {
	if err != nil {
		return *new(T), err
	}
	return values[0], nil
}
