package pod

import (
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// Where Usher sees each pod created, a workload needs no maximum. On a member cluster it sees none.

// NoMaximum says why nothing bounds the pods that a workload runs at once, and what to change.
type NoMaximum struct {
	Field   fieldpath.Path
	Message string
}

var (
	kindField          = fieldpath.MustParse("kind")
	finalizersField    = fieldpath.MustParse("metadata.finalizers")
	ownersField        = fieldpath.MustParse("metadata.ownerReferences")
	replicasField      = fieldpath.MustParse("spec.replicas")
	concurrencyField   = fieldpath.MustParse("spec.concurrencyPolicy")
	elasticMaxField    = fieldpath.MustParse("spec.elasticPolicy.maxReplicas")
	elasticWorkerField = fieldpath.MustParse("spec.pytorchReplicaSpecs.Worker.replicas")

	rayClusterFields = map[string]fieldpath.Path{
		"rayclusters": fieldpath.MustParse("spec"), "rayservices": fieldpath.MustParse("spec.rayClusterConfig"),
		"rayjobs": fieldpath.MustParse("spec.rayClusterSpec"),
	}
	replicated = []string{"deployments", "statefulsets", "replicasets", "replicationcontrollers", "leaderworkersets"}
)

// builtInResource is empty for a custom kind, which may have a built-in one's name in another group.
func (k *WorkloadKind) builtInResource() string {
	if k.Source != nil {
		return ""
	}
	return k.Resource
}

// Replicas is a workload's spec.replicas, or the default of that.
func Replicas(object map[string]any) int64 {
	if count, ok := replicasField.Get(object).(int64); ok {
		return count
	}
	return 1
}

// WithReplicas returns an object as an autoscaler would leave it. It is false if the kind's pods do not follow spec.replicas.
func (k *WorkloadKind) WithReplicas(object map[string]any, count int64) (map[string]any, bool) {
	if !slices.Contains(replicated, k.builtInResource()) && replicasField.Get(object) == nil {
		return object, false
	}
	return replicasField.With(object, count), true
}

// AtMaximum returns an object with the counts to which its own operator can raise it.
func (k *WorkloadKind) AtMaximum(object map[string]any) (map[string]any, *NoMaximum) {
	if finalizers, _ := finalizersField.Get(object).([]any); slices.Contains(finalizers, any(metav1.FinalizerOrphanDependents)) {
		return object, &NoMaximum{finalizersField, "orphan leaves its pods running when it is deleted; remove it"}
	} else if owners, _ := ownersField.Get(object).([]any); len(owners) > 0 {
		return object, &NoMaximum{ownersField, "an owner can have it deleted and made again while its pods still run; remove them"}
	}
	switch resource := k.builtInResource(); resource {
	case "daemonsets":
		return object, &NoMaximum{kindField, "a DaemonSet has a pod on each node; use a Deployment"}
	case "replicationcontrollers":
		return object, &NoMaximum{kindField, "a ReplicationController leaves its pods behind when its selector changes; use a Deployment"}
	case "raycronjobs":
		return object, &NoMaximum{kindField, "the runs of a RayCronJob can overlap; use a RayJob"}
	case "cronjobs":
		if policy := concurrencyField.Get(object); policy != "Forbid" && policy != "Replace" {
			return object, &NoMaximum{concurrencyField, "its runs can overlap; set Forbid or Replace"}
		}
	case "pytorchjobs":
		workers, _ := elasticWorkerField.Get(object).(int64)
		if most, _ := elasticMaxField.Get(object).(int64); most > workers {
			return elasticWorkerField.With(object, most), nil
		}
	case "rayclusters", "rayservices", "rayjobs":
		return rayAtMaximum(rayClusterFields[resource], object)
	}
	return object, nil
}

func rayAtMaximum(cluster fieldpath.Path, object map[string]any) (_ map[string]any, first *NoMaximum) {
	if cluster.Child("enableInTreeAutoscaling").Get(object) != true {
		return object, nil
	}
	for _, group := range cluster.Child("workerGroupSpecs").Each().Expand(object) {
		if most, ok := group.Child("maxReplicas").Get(object).(int64); ok {
			object = group.Child("replicas").With(object, most)
		} else if first == nil {
			first = &NoMaximum{group.Child("maxReplicas"), "Ray's autoscaler can add any number of workers; set it"}
		}
	}
	return object, first
}

// Surge is what an update runs beyond the workload's size while it replaces pods.
type Surge struct {
	// Replicas are added to the workload's. Doubles means that all of it runs twice.
	Replicas int64
	Doubles  bool
	// Remedy says how to do without.
	Remedy string
}

// SurgeOf describes the update from old to object, which has so many replicas.
func (k *WorkloadKind) SurgeOf(object, old map[string]any, replicas int64) Surge {
	changes := func(path string) bool { return !reflect.DeepEqual(lookUp[any](object, path), lookUp[any](old, path)) }
	of := func(path string, byDefault intstr.IntOrString) Surge {
		switch value := lookUp[any](object, path).(type) {
		case string:
			byDefault = intstr.FromString(value)
		case int64:
			return Surge{Replicas: max(value, 0), Remedy: "set " + path + " to 0"}
		}
		extra, _ := intstr.GetScaledValueFromIntOrPercent(&byDefault, int(replicas), true)
		return Surge{Replicas: int64(max(extra, 0)), Remedy: "set " + path + " to 0"}
	}
	switch resource := k.builtInResource(); {
	case replicas == 0:
	case resource == "deployments" && changes("spec.template") && lookUp[string](object, "spec.strategy.type") != "Recreate":
		return of("spec.strategy.rollingUpdate.maxSurge", intstr.FromString("25%"))
	case resource == "leaderworkersets" && changes("spec.leaderWorkerTemplate"):
		return of("spec.rolloutStrategy.rollingUpdateConfiguration.maxSurge", intstr.FromInt32(0))
	case resource == "rayservices" && changes("spec.rayClusterConfig") && lookUp[string](object, "spec.upgradeStrategy.type") != "None":
		return Surge{Doubles: true, Remedy: "set spec.upgradeStrategy.type to None"}
	}
	return Surge{}
}
