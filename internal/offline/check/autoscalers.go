package check

import (
	"cmp"
	"math"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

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

// findAutoscalers returns those of the files by their targets. Where several have one, their largest numbers hold.
func (c *checker) findAutoscalers() map[objectRef]autoscaler {
	found := map[objectRef]autoscaler{}
	for groupKind, kind := range autoscalerKinds {
		for key, it := range c.files.items[groupKind] {
			object := it.content()
			// KEDA's own HorizontalPodAutoscaler cannot say that the minimum is zero.
			if owner := readOwnership(it).controller(); owner != nil && owner.Kind == "ScaledObject" &&
				c.files.items.has(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind(), key.Namespace, owner.Name) {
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
