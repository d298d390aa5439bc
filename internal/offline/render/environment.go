package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-k8s/usher/internal/offline/manifest"
)

// Ref names an object. One of a custom kind is taken to be namespaced.
type Ref struct {
	schema.GroupKind
	Namespace, Name string
}

func (r Ref) String() string { return r.Kind + " " + strings.TrimPrefix(r.Namespace+"/"+r.Name, "/") }

// member is an object of a cluster. Its node is nil if it was read by itself.
type member struct {
	object  *manifest.Object
	node    *node
	cluster string
}

func (m member) place() string {
	at := fmt.Sprintf("at %s:%d", m.object.File, m.object.Line)
	if m.node != nil {
		return at + " in " + m.node.target.Name
	}
	return at
}

func (r *reading) refOf(o *manifest.Object, target manifest.Target) Ref {
	kind := o.GroupKind()
	if r.isClusterScoped(o, kind) {
		return Ref{GroupKind: kind, Name: o.Name}
	}
	return Ref{kind, cmp.Or(o.Namespace, target.Namespace, r.DefaultNamespace), o.Name}
}

func (r *reading) isClusterScoped(o *manifest.Object, kind schema.GroupKind) bool {
	scoped, known := r.clusterScoped.Load(kind)
	if !known {
		found, err := r.server().Kind(o.GroupVersionKind())
		if scoped = err == nil && !found.Namespaced; err == nil {
			r.clusterScoped.Store(kind, scoped)
		}
	}
	return scoped == true
}

func (r *reading) index(into map[Ref][]member, entries []manifest.Entry, by *node, cluster string) {
	for _, entry := range entries {
		if o := entry.Object; o != nil && o.Name != "" {
			ref := r.refOf(o, entry.Target)
			into[ref] = append(into[ref], member{o, by, cluster})
		}
	}
}

// Environment is what a deployer can read for one object: the other objects of its cluster, and the repositories.
type Environment struct {
	reading *reading
	node    *node
	// changes has a function for each answer that was given. It reports whether a later survey has another.
	changes []func(*survey) bool
	// read has the objects that were found.
	read []*manifest.Object
}

func (e *Environment) hasChanged(s *survey) bool {
	return slices.ContainsFunc(e.changes, func(changed func(*survey) bool) bool { return changed(s) })
}

// Namespace returns that of the object being deployed.
func (e *Environment) Namespace() string { return e.node.ref.Namespace }

// RootNamespace returns the namespace of the object that the cluster starts from.
func (e *Environment) RootNamespace() string { return e.node.top().ref.Namespace }

// IsDeployed reports whether another object deploys this one, so that the cluster as a whole is in view.
func (e *Environment) IsDeployed() bool { return e.node.parent != nil }

// Sample returns the context's object of a name, or nil.
func (e *Environment) Sample(ref Ref) *manifest.Object {
	o, _ := only(ref, e.reading.inContext(ref)) // Several versions are no sample.
	if o != nil {
		e.read = append(e.read, o)
	}
	return o
}

// inContext finds a ConfigMap or a Secret that names no namespace in every one.
func (r *reading) inContext(ref Ref) []member {
	if found := r.context[ref]; found != nil || ref.Group != "" {
		return found
	}
	ref.Namespace = r.DefaultNamespace
	return nearest(r.context[ref], func(m member) bool { return m.object.Namespace == "" })
}

// Get returns an object of the cluster, or nil if it is not known. It fails if there are several versions.
func (e *Environment) Get(ref Ref) (*manifest.Object, error) {
	found, err := e.reading.survey.get(e.node, ref)
	if found != nil {
		e.read = append(e.read, found)
	}
	e.changes = append(e.changes, func(s *survey) bool {
		now, errNow := s.get(e.node, ref)
		return !same(found, now) || (err == nil) != (errNow == nil)
	})
	return found, err
}

// get prefers what is deployed nearest to n, then the context and the live cluster, and then what may belong to the
// same cluster.
func (s *survey) get(n *node, ref Ref) (*manifest.Object, error) {
	own := nearest(s.objects[ref],
		func(m member) bool { return m.cluster == n.home.Cluster && m.node == n.parent },
		func(m member) bool { return m.cluster == n.home.Cluster && m.node.top() == n.top() },
		func(m member) bool { return m.cluster == n.home.Cluster })
	switch {
	case len(own) > 0:
		return only(ref, own)
	case s.inContext(ref) != nil:
		return only(ref, s.inContext(ref))
	case s.Stored != nil && cmp.Or(n.home.Destination, localCluster) == localCluster:
		if stored, err := s.Stored(ref); stored != nil || err != nil {
			return stored, err
		}
	}
	return only(ref, nearest(s.objects[ref], func(m member) bool { return s.mayShareCluster(n, m) }))
}

// nearest returns the members that pass the first test which any of them passes.
func nearest(members []member, tests ...func(member) bool) (found []member) {
	for _, passes := range tests {
		for _, m := range members {
			if passes(m) {
				found = append(found, m)
			}
		}
		if found != nil {
			break
		}
	}
	return found
}

func only(ref Ref, members []member) (*manifest.Object, error) {
	if len(members) == 0 {
		return nil, nil
	}
	for _, m := range members[1:] {
		if !same(m.object, members[0].object) {
			return nil, fmt.Errorf("%s differs %s and %s; keep one, or check each cluster's paths apart", ref, members[0].place(), m.place())
		}
	}
	return members[0].object, nil
}

// mayShareCluster is false where the destinations differ, or where both clusters declare a deployment of one
// name, as staging and production do.
func (s *survey) mayShareCluster(n *node, m member) bool {
	if mine, theirs := n.home.Destination, m.object.Target.Destination; mine != "" && theirs != "" && mine != theirs {
		return false
	}
	if m.cluster == n.home.Cluster || m.cluster == "" || n.home.Cluster == "" {
		return true
	}
	key := [2]string{n.home.Cluster, m.cluster}
	shared, known := s.lists.shared.Load(key)
	if !known {
		shared = s.declared[key[0]].Intersection(s.declared[key[1]]).Len() == 0
		s.lists.shared.Store(key, shared)
	}
	return shared == true
}

// lists keeps what a survey has worked out for one node, and the next can use.
type lists struct {
	shared, byKind sync.Map
	// apiVersions maps each cluster to the custom resources that it serves.
	apiVersions func() map[string]sets.Set[string]
}

// Names returns the names of the objects of a kind in a namespace that the cluster may have, in order.
func (e *Environment) Names(kind schema.GroupKind, namespace string) []string {
	names := func(s *survey) (names []string) {
		for _, ref := range s.refsOf(kind) {
			if ref.Namespace == namespace {
				names = append(names, ref.Name)
			}
		}
		return names
	}
	found := names(e.reading.survey)
	e.changes = append(e.changes, func(s *survey) bool { return !slices.Equal(found, names(s)) })
	return slices.Clone(found)
}

func (s *survey) refsOf(kind schema.GroupKind) []Ref {
	list, _ := s.lists.byKind.LoadOrStore(kind, sync.OnceValue(func() (refs []Ref) {
		for _, objects := range []map[Ref][]member{s.objects, s.context} {
			for ref := range objects {
				if ref.GroupKind == kind {
					refs = append(refs, ref)
				}
			}
		}
		slices.SortFunc(refs, func(a, b Ref) int { return cmp.Compare(a.String(), b.String()) })
		return slices.Compact(refs)
	}))
	return list.(func() []Ref)()
}

// Checkout returns the folder that has the files of a repository, if there is one. source is what objects call the
// repository, and url its address; either may be empty.
func (e *Environment) Checkout(source, url string) (manifest.Path, bool) {
	if folder, ok := e.reading.hints.sources[normalizeURL(url)]; ok {
		return folder, true
	}
	repository := e.reading.hints.repositoryOf(e.node.root.part)
	return repository.root, repository.is(source, url)
}
