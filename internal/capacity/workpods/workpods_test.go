package workpods_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/capacity/workpods"
	"github.com/usher-k8s/usher/test/fixture"
)

const (
	containers = "containers: [{name: a, resources: {limits: {nvidia.com/gpu: 1}}}]"
	template   = "template: {spec: {" + containers + "}}"
)

func manifest(apiVersion, kind, spec string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: x}, spec: {%s}}", apiVersion, kind, spec)
}

func autoscaler(kind string) string {
	return manifest("autoscaling/v2", "HorizontalPodAutoscaler", "maxReplicas: 9, scaleTargetRef: {name: x, kind: "+kind+"}")
}

func carrying(t *testing.T, manifests ...string) workpods.Manifests {
	t.Helper()
	trainers := pod.NewWorkloadKind(fixture.Typed[v1alpha1.WorkloadKind](t,
		"{metadata: {name: trainers.example.com}, spec: {podSets: [{template: spec.template, count: object.spec.size}], finished: 'has(object.status)'}}"))
	return workpods.Of(fixture.Typed[v1alpha1.Work](t, "{metadata: {namespace: team}, spec: {manifests: ["+strings.Join(manifests, ", ")+"]}}"), pod.NewWorkloads(trainers))
}

func show(size *workpods.Size) string {
	if size == nil {
		return "nothing"
	}
	total := size.Named
	for _, set := range size.Sets {
		total = pod.AddResources(total, set.Requests())
	}
	text := new(total[corev1.ResourceName("nvidia.com/gpu")]).String()
	if size.NoMaximum != nil {
		text += fmt.Sprintf(", and more by %s", size.NoMaximum.Field)
	}
	return text
}

func TestTheFirstManifestAtItsMaximum(t *testing.T) {
	deployment := manifest("apps/v1", "Deployment", "replicas: 2, "+template)
	ray := func(cluster, group string) string {
		return manifest("ray.io/v1", "RayCluster", cluster+"workerGroupSpecs: [{groupName: a, replicas: 2, "+group+template+"}]")
	}
	const autoscaling, cron = "enableInTreeAutoscaling: true, ", "jobTemplate: {spec: {parallelism: 3, " + template + "}}"
	for name, c := range map[string]struct {
		manifests []string
		want      string
	}{
		"a Pod":                      {[]string{manifest("v1", "Pod", containers)}, "1"},
		"a Job":                      {[]string{manifest("batch/v1", "Job", "parallelism: 8, completions: 4, "+template)}, "4"},
		"though it is suspended":     {[]string{manifest("batch/v1", "Job", "suspend: true, "+template)}, "1"},
		"a LimitRange beside it":     {[]string{manifest("v1", "Pod", "containers: [{name: a}]"), manifest("v1", "LimitRange", "limits: [{type: Container, default: {nvidia.com/gpu: 5}}]")}, "5"},
		"a Deployment":               {[]string{deployment}, "2"},
		"under an autoscaler":        {[]string{deployment, autoscaler("Deployment")}, "9"},
		"under another's":            {[]string{deployment, autoscaler("StatefulSet")}, "2"},
		"under KEDA's defaults":      {[]string{deployment, manifest("keda.sh/v1alpha1", "ScaledObject", "scaleTargetRef: {name: x}")}, "100"},
		"the autoscaler itself":      {[]string{autoscaler("Deployment"), deployment}, "nothing"},
		"one for another Work's":     {[]string{autoscaler("Deployment")}, "0, and more by spec.scaleTargetRef"},
		"one for an unknown kind":    {[]string{autoscaler("Widget"), manifest("example.com/v1", "Widget", "replicas: 1")}, "0, and more by spec.scaleTargetRef"},
		"a DaemonSet":                {[]string{manifest("apps/v1", "DaemonSet", template)}, "1, and more by kind"},
		"a ReplicationController":    {[]string{manifest("v1", "ReplicationController", template)}, "1, and more by kind"},
		"what orphans its pods":      {[]string{strings.Replace(deployment, "name: x", "name: x, finalizers: [orphan]", 1)}, "2, and more by metadata.finalizers"},
		"or is collected as garbage": {[]string{strings.Replace(deployment, "name: x", "name: x, ownerReferences: [{uid: a}]", 1)}, "2, and more by metadata.ownerReferences"},
		"a CronJob":                  {[]string{manifest("batch/v1", "CronJob", cron)}, "3, and more by spec.concurrencyPolicy"},
		"whose runs take turns":      {[]string{manifest("batch/v1", "CronJob", "concurrencyPolicy: Forbid, "+cron)}, "3"},
		"Ray":                        {[]string{ray("", "maxReplicas: 7, ")}, "2"},
		"with its autoscaler":        {[]string{ray(autoscaling, "maxReplicas: 7, ")}, "7"},
		"and no maximum":             {[]string{ray(autoscaling, "")}, "2, and more by spec.workerGroupSpecs[0].maxReplicas"},
		"an elastic PyTorchJob":      {[]string{manifest("kubeflow.org/v1", "PyTorchJob", "elasticPolicy: {maxReplicas: 6}, pytorchReplicaSpecs: {Worker: {replicas: 2, "+template+"}}")}, "6"},
		"a TrainJob's runtime":       {[]string{manifest("trainer.kubeflow.org/v1alpha1", "TrainJob", "runtimeRef: {name: torch}")}, "0, and more by spec"},
		"which runs nothing":         {[]string{manifest("trainer.kubeflow.org/v1alpha1", "TrainingRuntime", template)}, "nothing"},
		"a WorkloadKind":             {[]string{manifest("example.com/v1", "Trainer", "size: 5, "+template)}, "5"},
		"whose count fails":          {[]string{manifest("example.com/v1", "Trainer", template)}, "1, and more by spec.template"},
		"an unknown kind with pods":  {[]string{manifest("batch.volcano.sh/v1alpha1", "Job", "tasks: [{replicas: 64, "+template+"}]")}, "1, and more by kind"},
		"one with only a volume":     {[]string{manifest("example.com/v1", "Widget", "resources: {requests: {storage: 1Gi}}")}, "nothing"},
		"a PodTemplate":              {[]string{"{apiVersion: v1, kind: PodTemplate, metadata: {name: x}, " + template + "}"}, "nothing"},
	} {
		all := carrying(t, c.manifests...)
		if got := show(all.SizeOf(t.Context(), all.All[0])); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestWhatAnUpdateAdds(t *testing.T) {
	for _, c := range []struct{ apiVersion, kind, spec, want string }{
		{"apps/v1", "Deployment", "replicas: 5, TEMPLATE", "7 7"},
		{"apps/v1", "Deployment", "replicas: 5, strategy: {rollingUpdate: {maxSurge: 100%}}, TEMPLATE", "10 10"},
		{"apps/v1", "Deployment", "replicas: 5, strategy: {rollingUpdate: {maxSurge: 0}}, TEMPLATE", ""},
		{"apps/v1", "StatefulSet", "replicas: 5, TEMPLATE", ""},
		{"leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "rolloutStrategy: {rollingUpdateConfiguration: {maxSurge: 1}}, leaderWorkerTemplate: {size: 4, workerTEMPLATE}", "8 8"},
		{"ray.io/v1", "RayService", "rayClusterConfig: {headGroupSpec: {TEMPLATE}}", "2 2"},
	} {
		with := func(template string) workpods.Manifests {
			return carrying(t, manifest(c.apiVersion, c.kind, strings.NewReplacer("workerTEMPLATE", "workerT"+template[1:], "TEMPLATE", template).Replace(c.spec)))
		}
		before, after := with(template), with(strings.Replace(template, "name: a", "name: b", 1))
		sizes, _ := after.Rollout(t.Context(), after.All[0], workpods.Update{Before: before, Old: before.All[0]})
		var got []string
		for _, size := range sizes {
			got = append(got, show(size))
		}
		if unchanged, _ := before.Rollout(t.Context(), before.All[0], workpods.Update{Before: before, Old: before.All[0], UnderWay: true}); strings.Join(got, " ") != c.want || unchanged != nil {
			t.Errorf("%s with %s: got %q and %d sizes for no change, want %q", c.kind, c.spec, got, len(unchanged), c.want)
		}
	}
}

func TestWhatDecidesAWorksEnd(t *testing.T) {
	job, request := manifest("batch/v1", "Job", ""), manifest("autoscaling.x-k8s.io/v1", "ProvisioningRequest", "")
	for want, manifests := range map[string][]string{
		"Job Trainer Pod":     {job, request, manifest("example.com/v1", "Trainer", ""), manifest("v1", "Pod", "restartPolicy: Never"), manifest("usher.dev/v1alpha1", "Proxy", "")},
		"ProvisioningRequest": {request, manifest("v1", "PodTemplate", "")},
		"":                    {job, manifest("batch/v1", "CronJob", "")},
		"  ":                  {job, manifest("batch.volcano.sh/v1alpha1", "Job", "tasks: [{"+template+"}]")},
		"   ":                 {request, manifest("example.com/v1", "Widget", "")},
		" ":                   {job, manifest("v1", "Pod", "")},
	} {
		var got []string
		for _, m := range carrying(t, manifests...).Deciding() {
			got = append(got, m.GetKind())
		}
		if strings.Join(got, " ") != strings.TrimSpace(want) {
			t.Errorf("%s: got %q, want %q", manifests, got, want)
		}
	}
}
