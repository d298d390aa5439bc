package workpods

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/egress/pool"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/multicluster/work"
)

// scaler is a kind that sets another object's replicas.
type scaler struct {
	maximum fieldpath.Path
	// These are the defaults of its maximum and of its target's kind.
	defaultMaximum int64
	defaultKind    string
}

var (
	scalers = map[schema.GroupKind]scaler{
		{Group: "autoscaling", Kind: "HorizontalPodAutoscaler"}: {maximum: fieldpath.MustParse("spec.maxReplicas")},
		{Group: "keda.sh", Kind: "ScaledObject"}:                {fieldpath.MustParse("spec.maxReplicaCount"), 100, "Deployment"},
	}
	targetField = fieldpath.MustParse("spec.scaleTargetRef")
)

// IsScaler reports whether a kind sets other objects' replicas.
func IsScaler(kind schema.GroupKind) bool { return scalers[kind].maximum != nil }

func targetOf(m work.Manifest) (kind, name string) {
	kind, _ = targetField.Child("kind").Get(m.Object).(string)
	name, _ = targetField.Child("name").Get(m.Object).(string)
	return cmp.Or(kind, scalers[m.GroupKind()].defaultKind), name
}

func scales(m, target work.Manifest) bool {
	if !IsScaler(m.GroupKind()) || m.Namespace != target.Namespace {
		return false
	}
	kind, name := targetOf(m)
	apiVersion, _ := targetField.Child("apiVersion").Get(m.Object).(string)
	version, _ := schema.ParseGroupVersion(apiVersion)
	return kind == target.GetKind() && name == target.GetName() && (apiVersion == "" || version.Group == target.GroupKind().Group)
}

// IsScaled reports whether an autoscaler among the manifests sets the replicas of one.
func (s Manifests) IsScaled(target work.Manifest) bool {
	return slices.ContainsFunc(s.All, func(m work.Manifest) bool { return scales(m, target) })
}

// MaxReplicas is the larger of a manifest's own replicas, and the most that its autoscalers set.
func (s Manifests) MaxReplicas(target work.Manifest) int64 {
	most := pod.Replicas(target.Object)
	for _, m := range s.All {
		if scales(m, target) {
			stated, _ := scalers[m.GroupKind()].maximum.Get(m.Object).(int64)
			most = max(most, cmp.Or(stated, scalers[m.GroupKind()].defaultMaximum))
		}
	}
	return most
}

// sizeOfScaler is nil if the target is charged at the autoscaler's maximum.
func (s Manifests) sizeOfScaler(m work.Manifest) *Size {
	kind, name := targetOf(m)
	i := slices.IndexFunc(s.All, func(target work.Manifest) bool { return scales(m, target) })
	if i < 0 {
		return &Size{NoMaximum: &pod.NoMaximum{Field: targetField, Message: fmt.Sprintf(
			"%.63s %.253q is not among the manifests; put an autoscaler in the Work of its target", kind, name)}}
	}
	follows := s.All[i].GroupKind() == pool.Kind.GroupKind()
	if workload := s.KindOf(s.All[i]); workload != nil {
		_, follows = workload.WithReplicas(s.All[i].Object, 1)
	}
	if follows {
		return nil
	}
	return &Size{NoMaximum: &pod.NoMaximum{Field: targetField, Message: fmt.Sprintf("Usher cannot tell what scaling a %.63s adds; remove the autoscaler", kind)}}
}
