package check

import (
	"cmp"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/internal/capacity/budget"
)

type scaleTarget struct {
	namespace string
	budget.Reference
}

func targetOf(it *item) scaleTarget {
	return scaleTarget{it.key.Namespace, budget.Reference{Kind: it.gvk.Kind, Name: it.key.Name}}
}

type replicaRange struct{ least, most int64 }

// autoscalerKinds have the fields of each kind's range, and their defaults.
var autoscalerKinds = []struct {
	schema.GroupKind
	least, most string
	defaults    replicaRange
}{
	{schema.GroupKind{Group: "autoscaling", Kind: "HorizontalPodAutoscaler"}, "minReplicas", "maxReplicas", replicaRange{1, 1}},
	{schema.GroupKind{Group: "keda.sh", Kind: "ScaledObject"}, "minReplicaCount", "maxReplicaCount", replicaRange{0, 100}},
}

// findAutoscalers returns those of the files. Where several have one target, their largest numbers hold.
func (c *checker) findAutoscalers() map[scaleTarget]*replicaRange {
	found := map[scaleTarget]*replicaRange{}
	for _, kind := range autoscalerKinds {
		for key, it := range c.files.items[kind.GroupKind] {
			object := it.content()
			number := func(field string, otherwise int64) int64 {
				if n, set, _ := unstructured.NestedInt64(object, "spec", field); set {
					return min(max(n, 0), maxReplicas)
				}
				return otherwise
			}
			ref, _, _ := unstructured.NestedStringMap(object, "spec", "scaleTargetRef")
			target := scaleTarget{key.Namespace, budget.Reference{Kind: cmp.Or(ref["kind"], "Deployment"), Name: ref["name"]}}
			r := &replicaRange{number(kind.least, kind.defaults.least), number(kind.most, kind.defaults.most)}
			if other := found[target]; other != nil {
				r.least, r.most = max(r.least, other.least), max(r.most, other.most)
			}
			found[target] = r
		}
	}
	return found
}

const maxReplicas = 1<<31 - 1
