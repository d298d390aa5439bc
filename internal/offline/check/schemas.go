package check

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/offline/deployers"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/report"
	"github.com/usher-k8s/usher/internal/text/terminal"
)

var crdKind = schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}

// schemas finds a kind's CRD: in the context, the cluster, the input, Options.Schemas and those of the deployers, in that order.
// Scopes that agree on every CRD share one server, and so each schema is compiled once.
type schemas struct {
	options apiserver.Options
	fetch   func(schema.GroupKind) ([]byte, error)
	// agreed has the kinds with one CRD, and disputed those for which the input has several.
	agreed   map[schema.GroupKind][]byte
	disputed map[schema.GroupKind]*crdVersions
	servers  map[digest]*apiserver.Server
}

// crdVersions are the CRDs of one kind.
type crdVersions struct {
	all     []*manifest.Object
	byScope map[string][]*manifest.Object
}

func isCRD(o *manifest.Object) bool {
	return o != nil && o.GroupVersionKind() == crdKind
}

func crdsByKind(entries []manifest.Entry) map[schema.GroupKind][]*manifest.Object {
	entries = slices.DeleteFunc(slices.Clone(entries), func(e manifest.Entry) bool { return !isCRD(e.Object) })
	defined := make([]schema.GroupKind, len(entries))
	forEach(len(entries), func(i int) {
		var crd struct {
			Spec struct {
				Group string
				Names struct{ Kind string }
			}
		}
		_ = json.Unmarshal(entries[i].Object.JSON, &crd) // Its result has the error.
		defined[i] = schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}
	})
	found := map[schema.GroupKind][]*manifest.Object{}
	for i, kind := range defined {
		// Usher's own kinds are as this program knows them, or a CRD could prune what a policy says.
		if kind.Group != "" && kind.Kind != "" && kind.Group != v1alpha1.GroupName {
			found[kind] = append(found[kind], entries[i].Object)
		}
	}
	return found
}

func (r *run) newSchemas(ctx context.Context, input []manifest.Entry) *schemas {
	s := &schemas{
		options: apiserver.Options{Release: r.release, Assumed: deployers.CRDs()},
		agreed:  map[schema.GroupKind][]byte{}, disputed: map[schema.GroupKind]*crdVersions{}, servers: map[digest]*apiserver.Server{},
	}
	for _, entry := range r.Context {
		if isCRD(entry.Object) {
			s.options.CRDs = append(s.options.CRDs, entry.Object.JSON)
		}
	}
	if r.live != nil {
		s.fetch = func(kind schema.GroupKind) ([]byte, error) { return r.live.crd(ctx, kind) }
	}
	for _, entry := range r.Schemas {
		if problem := entry.Problem; problem != nil {
			r.addError(fmt.Errorf("%s: %s", report.Position(problem.Location), problem.Message))
		}
	}
	for kind, crds := range crdsByKind(r.Schemas) {
		s.agreed[kind] = crds[len(crds)-1].JSON
	}
	for kind, crds := range crdsByKind(input) {
		s.add(kind, crds)
	}
	s.options.Kinds = slices.AppendSeq(slices.Collect(maps.Keys(s.agreed)), maps.Keys(s.disputed))
	return s
}

func (s *schemas) add(kind schema.GroupKind, crds []*manifest.Object) {
	if len(crds) == 1 {
		s.agreed[kind] = crds[0].JSON
		return
	}
	versions, first := &crdVersions{byScope: map[string][]*manifest.Object{}}, map[digest]*manifest.Object{}
	for _, crd := range crds {
		d := digestOfObject(crdKind.GroupKind(), crd.JSON)
		if first[d] == nil {
			first[d], versions.all = crd, append(versions.all, crd)
		}
		if scope := crd.Target.Scope; !slices.Contains(versions.byScope[scope], first[d]) {
			versions.byScope[scope] = append(versions.byScope[scope], first[d])
		}
	}
	if len(versions.all) == 1 {
		s.agreed[kind] = crds[0].JSON
	} else {
		s.disputed[kind] = versions
	}
}

func (s *schemas) serverFor(scope string) *apiserver.Server {
	chosen, key := map[schema.GroupKind][]*manifest.Object{}, map[string][]int{}
	for kind, versions := range s.disputed {
		chosen[kind] = versions.all
		if own := versions.byScope[scope]; own != nil {
			chosen[kind] = own
			for _, crd := range own {
				key[kind.String()] = append(key[kind.String()], slices.Index(versions.all, crd))
			}
		}
	}
	d := digestOf(key)
	if s.servers[d] == nil {
		options := s.options
		options.Fetch = func(kind schema.GroupKind) ([]byte, error) { return s.find(kind, chosen[kind]) }
		s.servers[d] = apiserver.New(options)
	}
	return s.servers[d]
}

func (s *schemas) find(kind schema.GroupKind, chosen []*manifest.Object) ([]byte, error) {
	if s.fetch != nil {
		if crd, err := s.fetch(kind); crd != nil || err != nil {
			return crd, err
		}
	}
	switch len(chosen) {
	case 0:
		return s.agreed[kind], nil
	case 1:
		return chosen[0].JSON, nil
	}
	return nil, fmt.Errorf("it differs between %s and %s; name the one that holds here with --policies",
		report.Position(chosen[0].Location), report.Position(chosen[1].Location))
}

// noteUnknownKinds warns once of each kind that has no CRD, at its first object.
func (r *run) noteUnknownKinds(items []*item) {
	const fix = "add its CRD to the input, or name it with --schemas"
	byKind := map[string][]*item{}
	for _, it := range items {
		kind := it.gvk.GroupKind().String()
		if it.kind.IsAssumed() {
			kind = "version " + it.gvk.Version + " of " + kind
		}
		switch {
		case it.err != nil || it.kind.Known:
		case it.kind.DoubtedVersion() != "":
			it.leaveUndecided("%s", it.kind.DoubtedVersion())
		case r.RequireSchemas:
			it.leaveUndecided("no CRD for %s was given, and --require-schemas is set; %s", kind, fix)
		default:
			byKind[kind] = append(byKind[kind], it)
		}
	}
	for kind, unchecked := range byKind {
		unchecked[0].warn("no CRD for %s was given, so its schema went unchecked in %s; %s", kind, terminal.Count(len(unchecked), "object"), fix)
	}
}
