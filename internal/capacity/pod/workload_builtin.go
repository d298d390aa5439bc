package pod

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

var (
	replicaSet  = [2]string{"apps/v1", "ReplicaSet"}
	statefulSet = [2]string{"apps/v1", "StatefulSet"}
	job         = [2]string{"batch/v1", "Job"}
	rayCluster  = [2]string{"ray.io/v1", "RayCluster"}
)

type podSets = []v1alpha1.WorkloadPodSet

// row is a built-in kind: a WorkloadKind's name and spec, and what those cannot say.
type row struct {
	name     string
	podSets  podSets
	finished string

	kind     string
	owner    [2]string
	complete func(map[string]any) map[string]any
	fetch    fetchFunc
}

const (
	replicas     = "object.spec.?replicas.orValue(1)"
	roleReplicas = "item.?replicas.orValue(1)"
	// never is for a kind whose pods finish, though it does not.
	never = "false"
)

var jobSetRow = row{
	name: "jobsets.jobset.x-k8s.io", kind: "JobSet", owner: job, finished: failedOr("Completed"),
	podSets: podSets{{Template: "spec.replicatedJobs[*].template.spec.template", Count: roleReplicas + " * " + parallelism("item.template.spec")}},
}

// builtIn is the table of the kinds that need no WorkloadKind.
//
// A workload that is suspended or stopped as a whole counts as it will run. Kueue suspends each that it
// manages as it is created, so a policy on creates would otherwise never see a pod.
var builtIn = sync.OnceValue(func() (table []*WorkloadKind) {
	replicated, single := podSets{{Template: "spec.template", Count: replicas}}, podSets{{Template: "spec.template"}}
	for _, r := range []row{
		{name: "deployments.apps", kind: "Deployment", owner: replicaSet, podSets: replicated},
		{name: "statefulsets.apps", kind: "StatefulSet", podSets: replicated},
		{name: "replicasets.apps", kind: "ReplicaSet", podSets: replicated},
		{name: "replicationcontrollers", kind: "ReplicationController", podSets: replicated},
		{name: "daemonsets.apps", kind: "DaemonSet", podSets: single},
		{name: "podtemplates", kind: "PodTemplate", podSets: podSets{{Template: "template"}}},
		{
			name: "jobs.batch", kind: "Job", finished: failedOr("Complete"),
			podSets: podSets{{Template: "spec.template", Count: parallelism("object.spec")}},
		},
		{
			name: "cronjobs.batch", kind: "CronJob", owner: job, finished: never,
			podSets: podSets{{Template: "spec.jobTemplate.spec.template", Count: parallelism("object.spec.jobTemplate.spec")}},
		},
		jobSetRow,
		{
			name: "leaderworkersets.leaderworkerset.x-k8s.io", kind: "LeaderWorkerSet", owner: statefulSet,
			podSets: podSets{
				{Template: "spec.leaderWorkerTemplate.leaderTemplate", Count: replicas},
				// The size includes the leader, which is made from this template if it has none of its own.
				{Template: "spec.leaderWorkerTemplate.workerTemplate", Count: replicas +
					" * (object.spec.leaderWorkerTemplate.?size.orValue(1) - (has(object.spec.leaderWorkerTemplate.leaderTemplate) ? 1 : 0))"},
			},
		},
		{name: "rayclusters.ray.io", kind: "RayCluster", podSets: rayClusterPods("spec"), complete: withRayAutoscaler("spec")},
		{
			name: "rayservices.ray.io", kind: "RayService", owner: rayCluster,
			podSets: rayClusterPods("spec.rayClusterConfig"), complete: withRayAutoscaler("spec.rayClusterConfig"),
		},
		{name: "rayjobs.ray.io", kind: "RayJob", owner: rayCluster, podSets: rayJobPods("spec"), complete: withRaySubmitter("spec"), finished: rayJobEnded},
		{name: "raycronjobs.ray.io", kind: "RayCronJob", owner: rayCluster, podSets: rayJobPods("spec.jobTemplate"), complete: withRaySubmitter("spec.jobTemplate"), finished: never},
		{
			name: "pytorchjobs.kubeflow.org", kind: "PyTorchJob", finished: failedOr("Succeeded"),
			podSets: podSets{{Template: "spec.pytorchReplicaSpecs[*].template", Count: roleReplicas}},
		},
		{
			name: "mpijobs.kubeflow.org", kind: "MPIJob", finished: failedOr("Succeeded"),
			podSets: podSets{{Template: "spec.mpiReplicaSpecs[*].template", Count: roleReplicas}},
		},
		{name: "notebooks.kubeflow.org", kind: "Notebook", owner: statefulSet, podSets: single, complete: withNotebookMetadata},
		{name: "trainjobs." + kinds.TrainerGroup, kind: "TrainJob", owner: job, fetch: trainJobTemplates, finished: failedOr("Complete")},
	} {
		table = append(table, newBuiltIn(r))
	}
	return table
})

func newBuiltIn(r row) *WorkloadKind {
	resource := schema.ParseGroupResource(r.name)
	k := &WorkloadKind{
		GroupKind: schema.GroupKind{Group: resource.Group, Kind: r.kind}, Resource: resource.Resource,
		owner: r.owner, complete: r.complete, fetch: r.fetch, repeats: r.finished == never,
	}
	k.parse(v1alpha1.WorkloadKindSpec{PodSets: r.podSets, Finished: r.finished}, smallEnv)
	return k
}

func builtInFor(resource schema.GroupResource) *WorkloadKind {
	if i := slices.IndexFunc(builtIn(), func(k *WorkloadKind) bool { return k.GroupResource() == resource }); i >= 0 {
		return builtIn()[i]
	}
	return nil
}

// parallelism is CEL for the number of pods that the spec of a Job runs at once.
func parallelism(spec string) string {
	return fmt.Sprintf("[int(%[1]s.?parallelism.orValue(1)), int(%[1]s.?completions.orValue(2147483647))].min()", spec)
}

// failedOr is CEL for an object that has failed, or whose condition of success is true.
func failedOr(succeeded string) string {
	return fmt.Sprintf("object.?status.?conditions.orValue([]).exists(c, c.type in ['%s', 'Failed'] && c.status == 'True')", succeeded)
}

// withNotebookMetadata gives a Notebook's template the labels and annotations that its pod gets from the
// Notebook itself.
func withNotebookMetadata(notebook map[string]any) map[string]any {
	own, template := fieldpath.MustParse("metadata"), fieldpath.MustParse("spec.template")
	if template.Get(notebook) == nil {
		return notebook
	}
	name, _ := own.Child("name").Get(notebook).(string)
	labels, annotations := map[string]any{"statefulset": name, "notebook-name": name}, map[string]any{}
	ownLabels, _ := own.Child("labels").Get(notebook).(map[string]any)
	maps.Copy(labels, ownLabels)
	ownAnnotations, _ := own.Child("annotations").Get(notebook).(map[string]any)
	for key, value := range ownAnnotations {
		if !strings.Contains(key, "kubectl") && !strings.Contains(key, "notebook") {
			annotations[key] = value
		}
	}
	return template.Child("metadata").With(notebook, map[string]any{"labels": labels, "annotations": annotations})
}
