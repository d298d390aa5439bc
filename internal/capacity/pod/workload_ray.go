package pod

import (
	"cmp"
	"slices"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// rayWorkers is CEL for the pods of a worker group. Each replica has a pod on each of its hosts.
const rayWorkers = `item.?suspend.orValue(false) ? 0 :
	[[int(item.?replicas.orValue(0)), int(item.?minReplicas.orValue(0))].max(), int(item.?maxReplicas.orValue(2147483647))].min() *
	[int(item.?numOfHosts.orValue(1)), 1].max()`

const rayJobEnded = "object.?status.?jobDeploymentStatus.orValue('') in ['Complete', 'Failed', 'ValidationFailed']"

var rayHeadContainers = fieldpath.MustParse("headGroupSpec.template.spec.containers")

func rayClusterPods(cluster string) podSets {
	return podSets{
		{Template: cluster + ".headGroupSpec.template"},
		{Template: cluster + ".workerGroupSpecs[*].template", Count: rayWorkers},
	}
}

func rayJobPods(spec string) podSets {
	return append(rayClusterPods(spec+".rayClusterSpec"), podSets{{Template: spec + ".submitterPodTemplate"}}...)
}

// withRayAutoscaler adds the container that KubeRay gives the head of the cluster at a path.
func withRayAutoscaler(at string) func(map[string]any) map[string]any {
	cluster := fieldpath.MustParse(at)
	return func(object map[string]any) map[string]any {
		if cluster.Child("enableInTreeAutoscaling").Get(object) != true {
			return object
		}
		size := map[string]any{"cpu": "500m", "memory": "512Mi"}
		autoscaler := map[string]any{
			"name": "autoscaler", "image": rayImage(cluster, object), "imagePullPolicy": "IfNotPresent",
			"resources": map[string]any{"requests": size, "limits": size},
		}
		for _, name := range []string{"image", "imagePullPolicy", "resources", "securityContext", "command", "args", "env", "envFrom", "volumeMounts"} {
			if option := cluster.Child("autoscalerOptions").Child(name).Get(object); option != nil {
				autoscaler[name] = option
			}
		}
		return withHeadContainer(cluster, object, autoscaler)
	}
}

// withRaySubmitter completes the RayJob spec at a path: its cluster, and what submits the job to it.
func withRaySubmitter(at string) func(map[string]any) map[string]any {
	spec := fieldpath.MustParse(at)
	cluster, template, withAutoscaler := spec.Child("rayClusterSpec"), spec.Child("submitterPodTemplate"), withRayAutoscaler(at+".rayClusterSpec")
	return func(object map[string]any) map[string]any {
		submitter := map[string]any{"name": "ray-job-submitter", "image": rayImage(cluster, object), "resources": map[string]any{
			"requests": map[string]any{"cpu": "500m", "memory": "200Mi"}, "limits": map[string]any{"cpu": "1", "memory": "1Gi"},
		}}
		mode, _ := spec.Child("submissionMode").Get(object).(string)
		switch cmp.Or(mode, "K8sJobMode") {
		case "K8sJobMode":
			// With another object's cluster, the image of the default submitter is not known.
			if template.Get(object) == nil && submitter["image"] != nil {
				object = template.With(object, map[string]any{"spec": map[string]any{"restartPolicy": "Never", "containers": []any{submitter}}})
			}
		case "SidecarMode":
			object = template.With(withHeadContainer(cluster, object, submitter), nil)
		case "HTTPMode", "InteractiveMode":
			object = template.With(object, nil)
		}
		return withAutoscaler(object)
	}
}

// rayImage is the image of the head's first container, which runs Ray.
func rayImage(cluster fieldpath.Path, object map[string]any) any {
	return slices.Concat(cluster, rayHeadContainers).At(0).Child("image").Get(object)
}

func withHeadContainer(cluster fieldpath.Path, object, container map[string]any) map[string]any {
	at := slices.Concat(cluster, rayHeadContainers)
	containers, ok := at.Get(object).([]any)
	if !ok {
		return object
	}
	return at.With(object, append(slices.Clip(containers), container))
}
