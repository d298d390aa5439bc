package check

import (
	"crypto/sha256"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/render"
	"github.com/usher-k8s/usher/internal/offline/report"
)

// item is an object from a file.
type item struct {
	source *manifest.Object
	// data is the JSON to apply. It differs from the source's for a Namespace that the context has too.
	data []byte
	gvk  schema.GroupVersionKind
	kind apiserver.Kind
	// err says why no server would serve the kind.
	err error
	key client.ObjectKey
	// content is what a reference to the object gets, or nil if it cannot be decoded.
	content func() map[string]any
	// digest is the same for objects of one name that say the same.
	digest func() digest

	// scope and result are nil for context.
	scope    *checker
	result   *report.Result
	position int
	// earlier is the base's version, if there is one.
	earlier *item
	// entry is what the object asks of the budgets, if they judge it.
	entry *budget.Entry
	// compiled is set for a policy or a binding that a cluster would store, and workloadKind for a WorkloadKind.
	compiled     *policySource
	workloadKind *pod.WorkloadKind
}

func (it *item) String() string { return it.gvk.Kind + " " + it.key.Name }

func (it *item) id() identity { return identity{it.gvk.GroupKind(), it.key} }

// place is the item's position, with its target if it has one.
func (it *item) place() string {
	if target := it.source.Target.Name; target != "" {
		return report.Position(it.source.Location) + " in " + target
	}
	return report.Position(it.source.Location)
}

// mayBeClusterScoped is for an object that names no namespace and whose kind has no CRD.
func (it *item) mayBeClusterScoped() bool { return !it.kind.Known && it.source.Namespace == "" }

type digest [sha256.Size]byte

func digestOf(value any) digest {
	data, _ := json.Marshal(value) // It was decoded from JSON.
	return sha256.Sum256(data)
}

// digestOfObject leaves out the labels that an overlay puts on everything, where they mean nothing.
func digestOfObject(kind schema.GroupKind, data []byte) digest {
	var object map[string]any
	if json.Unmarshal(data, &object) != nil {
		return sha256.Sum256(data)
	}
	if isRule(kind) {
		return digestOf(object["spec"])
	}
	unstructured.RemoveNestedField(object, "metadata", "namespace")
	render.RemoveOwner(object)
	return digestOf(object)
}

// distinct returns the first of each version among items of one name.
func distinct(items []*item) []*item {
	if len(items) < 2 {
		return items
	}
	seen := map[digest]bool{}
	return slices.DeleteFunc(slices.Clone(items), func(it *item) bool {
		repeated := seen[it.digest()]
		seen[it.digest()] = true
		return repeated
	})
}

// identity tells an object from every other in a cluster.
type identity struct {
	kind schema.GroupKind
	client.ObjectKey
}

func (id identity) String() string {
	if id.Namespace == "" {
		return id.kind.Kind + " " + id.Name
	}
	return id.kind.Kind + " " + id.ObjectKey.String()
}

// index finds items by kind and name, in input order.
type index struct {
	items map[identity][]*item
	// lists has the identities of a kind under a key with no name: in a namespace, in all, or in anyNamespace.
	lists map[identity][]identity
}

// anyNamespace lists the objects that may be cluster-scoped.
const anyNamespace = "*"

func newIndex() index { return index{map[identity][]*item{}, map[identity][]identity{}} }

func listKey(kind schema.GroupKind, namespace string) identity {
	return identity{kind, client.ObjectKey{Namespace: namespace}}
}

func (x index) add(it *item) {
	if it.err != nil || it.key.Name == "" {
		return
	}
	id := it.id()
	if x.items[id] = append(x.items[id], it); len(x.items[id]) > 1 {
		return
	}
	namespace := id.Namespace
	if it.mayBeClusterScoped() {
		namespace = anyNamespace
	}
	for _, namespace := range slices.Compact([]string{metav1.NamespaceAll, namespace}) {
		key := listKey(id.kind, namespace)
		x.lists[key] = append(x.lists[key], id)
	}
}

// list returns the identities of a kind in a namespace, or in all.
func (x index) list(kind schema.GroupKind, namespace string) []identity {
	if namespace == metav1.NamespaceAll {
		return x.lists[listKey(kind, namespace)]
	}
	return slices.Concat(x.lists[listKey(kind, namespace)], x.lists[listKey(kind, anyNamespace)])
}

// all returns every item of some kinds.
func (x index) all(kinds ...schema.GroupKind) (items []*item) {
	for _, kind := range kinds {
		for _, id := range x.list(kind, metav1.NamespaceAll) {
			items = append(items, x.items[id]...)
		}
	}
	return items
}

// get also finds, in any namespace, an object that may be cluster-scoped.
func (x index) get(id identity) []*item {
	if found := x.items[id]; found != nil {
		return found
	}
	for _, other := range x.lists[listKey(id.kind, anyNamespace)] {
		if other.Name == id.Name {
			return x.items[other]
		}
	}
	return nil
}
