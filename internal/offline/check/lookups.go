package check

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/admission/view/lookup"
	"github.com/usher-k8s/usher/internal/offline/report"
)

// scopedQuery is a look-up as one scope sees it. With no scope, it is the cluster's part of that.
type scopedQuery struct {
	lookup.Query
	scope *fileView
}

// readOnce keeps each answer in answers.
func readOnce(answers *sync.Map, q scopedQuery, read func() (*lookup.Objects, error)) (*lookup.Objects, error) {
	answer, _ := answers.LoadOrStore(q, sync.OnceValues(read))
	return answer.(func() (*lookup.Objects, error))()
}

// Lookup implements view.View. It has the cluster's objects as they will be once the scope is applied.
func (v *fileView) Lookup(ctx context.Context, q lookup.Query) (*lookup.Objects, error) {
	return readOnce(&v.lookups, scopedQuery{q, v}, func() (*lookup.Objects, error) {
		namespaced, err := q.IsNamespaced(v.RESTMapper())
		if view.IsUnknown(err) && v.NothingElseExists {
			return &lookup.Objects{Table: lookup.NewTable(), Namespaced: true}, nil
		} else if err != nil {
			return nil, err
		}
		found, err := v.storedFor(ctx, q)
		if err != nil {
			return nil, err
		}
		gaps := v.overlay(q, found)
		selected := slices.Collect(maps.Values(found))
		return &lookup.Objects{Table: lookup.NewTable(selected...), Namespaced: namespaced, Unknown: func(namespace string) error {
			return gaps.explain(cmp.Or(namespace, q.Namespace))
		}}, nil
	})
}

// storedFor returns the cluster's objects for a query.
func (v *fileView) storedFor(ctx context.Context, q lookup.Query) (objects, error) {
	found := objects{}
	if v.live == nil {
		return found, nil
	}
	if _, err := v.live.view.RESTMapper().RESTMapping(q.Kind.GroupKind()); meta.IsNoMatchError(err) {
		return found, nil // Its CRD is among the files.
	}
	stored, err := readOnce(&v.live.answers, scopedQuery{Query: q}, func() (*lookup.Objects, error) { return v.live.view.Lookup(ctx, q) })
	if err != nil {
		return nil, view.Unknown("reading from the cluster: %v", err)
	}
	for _, object := range stored.List("") {
		u := &unstructured.Unstructured{Object: object.(map[string]any)}
		found[client.ObjectKeyFromObject(u)] = u.Object
	}
	return found, nil
}

// lookupGaps is what the files cannot tell about a kind.
type lookupGaps struct {
	files *fileView
	kind  schema.GroupKind
	// unusable has, by namespace, why an object cannot be read. Under "" it has the first of all.
	unusable map[string]error
	// present has the namespaces in which the files have the kind, and "" if they have it at all.
	present sets.Set[string]
}

// overlay puts the objects of the files among those that are stored. The context's hold against the input's.
func (v *fileView) overlay(q lookup.Query, found objects) *lookupGaps {
	kind := q.Kind.GroupKind()
	gaps := &lookupGaps{v, kind, map[string]error{}, sets.New[string]()}
	for _, id := range slices.Concat(v.context.list(kind, q.Namespace), v.input.list(kind, q.Namespace)) {
		versions := v.inContext(id)
		if versions == nil && (v.own.get(id) != nil || found[id.ObjectKey] == nil) {
			versions = v.inputForLookup(id)
		}
		if len(versions) == 0 {
			continue
		}
		gaps.present.Insert("", id.Namespace)
		delete(found, id.ObjectKey)
		if object, err := v.readForLookup(q, versions); err != nil {
			gaps.unusable[""], gaps.unusable[id.Namespace] = cmp.Or(gaps.unusable[""], err), cmp.Or(gaps.unusable[id.Namespace], err)
		} else if object != nil {
			found[id.ObjectKey] = object
		}
	}
	return gaps
}

// inputForLookup returns what a look-up has of an object of the input. Where the context is the whole cluster, that
// is what an API server would have stored at the time of the request.
func (v *fileView) inputForLookup(id identity) []*item {
	switch {
	case !v.NothingElseExists, v.Delete, v.Body != nil:
		return v.inInput(id)
	case v.Replaces != nil:
		return []*item{v.newItem(v.Replaces)}
	}
	return nil
}

// readForLookup returns nil for an object that the query does not select.
func (v *fileView) readForLookup(q lookup.Query, versions []*item) (map[string]any, error) {
	object, err := v.readOne(q.Kind, versions)
	if err != nil {
		return nil, err
	}
	it, written := versions[0], object
	if err := v.checkVersion(it, q.Kind); err != nil {
		return nil, err
	}
	if it.mayHaveVariables() {
		object = withoutVariables(object)
	}
	switch place := report.Position(it.source.Location); {
	case it.mayBeClusterScoped() && v.live == nil && !v.NothingElseExists:
		return nil, view.Unknown("%s at %s may be cluster-scoped; give it a namespace, or add its CRD", it, place)
	case (&unstructured.Unstructured{Object: object}).GetName() != it.key.Name, q.Selector != "" && len(labelsOf(object)) != len(labelsOf(written)):
		return nil, view.Unknown("%s at %s has a variable in its name or labels; render the file first, as with envsubst", it, place)
	case !q.Selects(object):
		return nil, nil
	}
	return lookup.Trim(q.Kind, object), nil
}

// explain says why a namespace, or with none the cluster, may have objects that a look-up lacks. The files speak for
// where they have the kind, and for a namespace whose Namespace they have.
func (g *lookupGaps) explain(namespace string) error {
	v := g.files
	if err := g.unusable[namespace]; err != nil || v.live != nil || v.NothingElseExists {
		return err
	}
	id := identity{namespaceKind, client.ObjectKey{Name: namespace}}
	switch {
	case g.present.Has(namespace), namespace != "" && len(v.inContext(id))+len(v.inInput(id)) > 0:
		v.takenAsComplete.Store(g.kind.Kind, true)
		return nil
	case namespace == "":
		return view.Unknown("the input has no %s; add them with --policies, or use --cluster", g.kind.Kind)
	}
	return view.Unknown("the input has no %s in namespace %s; add them or that Namespace with --policies, or use --cluster", g.kind.Kind, namespace)
}

// lookedUpKinds are those that a policy of some scope looks up.
func (r *run) lookedUpKinds() sets.Set[schema.GroupKind] {
	kinds := sets.New[schema.GroupKind]()
	for _, c := range r.scopes {
		for _, p := range c.allPolicies() {
			for _, q := range p.Queries() {
				kinds.Insert(q.Kind.GroupKind())
			}
		}
	}
	return kinds
}

// noteLookups says for which kinds a verdict rests on there being no objects but those of the files.
func (r *run) noteLookups() {
	var notes []string
	for kind := range r.takenAsComplete.Range {
		notes = append(notes, fmt.Sprintf("look-ups of %s saw only the objects in the files; --cluster adds those of a cluster", kind))
	}
	slices.Sort(notes)
	r.report.Notes = append(r.report.Notes, notes...)
}
