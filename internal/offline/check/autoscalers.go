package check

import (
	"cmp"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/capacity/budget"
)

// autoscalerKinds have the fields of each kind's range, and their defaults.
var autoscalerKinds = map[schema.GroupKind]struct {
	least, most string
	defaults    autoscaler
}{
	{Group: "autoscaling", Kind: "HorizontalPodAutoscaler"}: {"minReplicas", "maxReplicas", autoscaler{budget.ReplicaRange{Least: 1, Most: 1}, false}},
	{Group: "keda.sh", Kind: "ScaledObject"}:                {"minReplicaCount", "maxReplicaCount", autoscaler{budget.ReplicaRange{Least: 0, Most: 100}, true}},
}

type autoscaler struct {
	budget.ReplicaRange
	// fromZero is false for one that leaves a workload with no replicas alone.
	fromZero bool
}

func isAutoscaler(it *item) bool {
	_, ok := autoscalerKinds[it.gvk.GroupKind()]
	return ok
}

// versionsOf returns what the input has of a name for the scope, or else what the context has.
func (c *checker) versionsOf(id identity) []*item {
	if versions := c.files.inInput(id); len(versions) > 0 {
		return versions
	}
	return c.context.get(id)
}

// visible returns the items of a kind in the namespaces that the scope deploys to.
func (c *checker) visible(kind schema.GroupKind) (items []*item) {
	namespaces := sets.New[string]()
	for _, it := range c.items {
		if namespace := it.key.Namespace; namespace != "" && !namespaces.Has(namespace) {
			namespaces.Insert(namespace)
			for _, id := range slices.Concat(c.input.list(kind, namespace), c.context.list(kind, namespace)) {
				items = append(items, c.versionsOf(id)...)
			}
		}
	}
	return items
}

// findAutoscalers returns those of the files by their targets. Where several have one, their largest numbers hold.
func (c *checker) findAutoscalers() map[objectRef]autoscaler {
	found := map[objectRef]autoscaler{}
	for groupKind, kind := range autoscalerKinds {
		for _, it := range c.visible(groupKind) {
			object, key := it.content(), it.key
			// KEDA's own HorizontalPodAutoscaler cannot say that the minimum is zero.
			if owner := readOwnership(it).controller(); owner != nil && owner.Kind == "ScaledObject" &&
				c.versionsOf(identity{schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind(), client.ObjectKey{Namespace: key.Namespace, Name: owner.Name}}) != nil {
				continue
			}
			number := func(field string, otherwise int64) int64 {
				if n, set, _ := unstructured.NestedInt64(object, "spec", field); set {
					return min(max(n, 0), math.MaxInt32)
				}
				return otherwise
			}
			ref, _, _ := unstructured.NestedStringMap(object, "spec", "scaleTargetRef")
			target := objectRef{key.Namespace, cmp.Or(ref["kind"], "Deployment"), ref["name"]}
			a, least := found[target], number(kind.least, kind.defaults.Least)
			a.Least, a.Most = max(a.Least, least), max(a.Most, least, number(kind.most, kind.defaults.Most))
			a.fromZero = a.fromZero || kind.defaults.fromZero || least == 0
			found[target] = a
		}
	}
	return found
}
