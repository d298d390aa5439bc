package render

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/usher-k8s/usher/internal/offline/manifest"
)

// APIVersions returns the custom resources that a chart would find at a Deployment's destination, in the form of its Capabilities.
// They are those with a CRD in the input or the context, or with an object there. Only the groups that the chart asks
// about count, so that it is not rendered anew for another's CRD.
func (e *Environment) APIVersions(destination string, asks func(group string) bool) []string {
	list := func(s *survey) []string {
		// The plain files and the context have no cluster.
		byCluster := s.lists.apiVersions()
		return slices.DeleteFunc(sets.List(byCluster[cmp.Or(destination, e.node.home.Cluster)].Union(byCluster[""])), func(version string) bool {
			group, _, _ := strings.Cut(version, "/")
			return !asks(group)
		})
	}
	found := list(e.reading.survey)
	e.changes = append(e.changes, func(s *survey) bool { return !sets.New(found...).HasAll(list(s)...) })
	return found
}

var crdKind = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}

func (s *survey) findAPIVersions() map[string]sets.Set[string] {
	byCluster := map[string]sets.Set[string]{}
	for _, objects := range []map[Ref][]member{s.objects, s.context} {
		for ref, members := range objects {
			for _, m := range members {
				for _, kind := range s.customKinds(ref, m.object) {
					if byCluster[m.cluster] == nil {
						byCluster[m.cluster] = sets.New[string]()
					}
					byCluster[m.cluster].Insert(kind.GroupVersion().String(), kind.GroupVersion().String()+"/"+kind.Kind)
				}
			}
		}
	}
	return byCluster
}

// customKinds returns the kinds that an object shows to be served. It decodes each CRD once.
func (r *reading) customKinds(ref Ref, o *manifest.Object) (kinds []schema.GroupVersionKind) {
	if ref.GroupKind != crdKind {
		if strings.Contains(ref.Group, ".") && !scheme.Scheme.IsGroupRegistered(ref.Group) {
			kinds = append(kinds, o.GroupVersionKind())
		}
		return kinds
	}
	if known, ok := r.served.Load(o); ok {
		return known.([]schema.GroupVersionKind)
	}
	var crd struct {
		Spec struct {
			Group string `json:"group"`
			Names struct {
				Kind string `json:"kind"`
			} `json:"names"`
			Versions []struct {
				Name   string `json:"name"`
				Served bool   `json:"served"`
			} `json:"versions"`
		} `json:"spec"`
	}
	_ = json.Unmarshal(o.JSON, &crd) // Its own result has the error.
	for _, version := range crd.Spec.Versions {
		if version.Served {
			kinds = append(kinds, schema.GroupVersionKind{Group: crd.Spec.Group, Version: version.Name, Kind: crd.Spec.Names.Kind})
		}
	}
	r.served.Store(o, kinds)
	return kinds
}
