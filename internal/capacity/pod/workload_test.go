package pod

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

func parseObject(t *testing.T, text string) (object map[string]any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte("---\n"+text), &object); err != nil {
		t.Fatal(err)
	}
	return object
}

func builtInKind(t *testing.T, name string) *WorkloadKind {
	t.Helper()
	for _, kind := range builtIn() {
		if kind.Kind == name {
			return kind
		}
	}
	t.Fatalf("%s is not built in", name)
	return nil
}

// runtimes maps "kind namespace/name" to the spec of a training runtime.
type runtimes struct {
	client.Reader
	specs map[string]map[string]any
}

func (r runtimes) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	spec, found := r.specs[into.GetObjectKind().GroupVersionKind().Kind+" "+key.String()]
	if !found {
		return apierrors.NewNotFound(schema.GroupResource{Resource: "runtime"}, key.Name)
	}
	into.(*unstructured.Unstructured).Object["spec"] = spec
	return nil
}

func trainingRuntimes(t *testing.T) runtimes {
	const (
		trainer = "metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}}, "
		node    = "spec: {template: {spec: {containers: [{name: node, image: base, env: [{name: A, value: a}], resources: {limits: {cpu: '8'}}}]}}}"
	)
	spec := func(mlPolicy, jobs string) map[string]any {
		return parseObject(t, "{mlPolicy: "+mlPolicy+", template: {spec: {replicatedJobs: ["+jobs+"]}}}")
	}
	mpi := "{name: launcher, template: {" + trainer + node + "}}, {name: node, template: {" + node + "}}"
	return runtimes{specs: map[string]map[string]any{
		"ClusterTrainingRuntime /torch": spec("{numNodes: 2, torch: {}}", "{name: node, replicas: 9, template: {"+trainer+node+"}}"),
		"ClusterTrainingRuntime /mpi":   spec("{numNodes: 1, mpi: {}}", mpi),
		"ClusterTrainingRuntime /all":   spec("{numNodes: 1, mpi: {runLauncherAsNode: true}}", mpi),
		"TrainingRuntime team/tune":     spec("{torch: {}}", "{name: fetch, replicas: 2, template: {"+node+"}}, {name: node, template: {"+trainer+node+"}}"),
	}}
}

// describe gives a line for each template, or the error. It also checks that the object is left alone.
func describe(t *testing.T, kind *WorkloadKind, text string) (lines []string) {
	t.Helper()
	object := parseObject(t, text)
	templates, err := kind.Templates(t.Context(), trainingRuntimes(t), "team", object)
	if err != nil {
		return []string{err.Error()}
	}
	for _, template := range templates {
		line := strings.TrimSpace(fmt.Sprintln(template.Count, template.Path, template.Name))
		if template.CountErr != nil {
			line = fmt.Sprint(template.Count, " ", template.CountErr)
		}
		lines = append(lines, line)
	}
	if diff := cmp.Diff(parseObject(t, text), object); diff != "" {
		t.Errorf("the object was changed:\n%s", diff)
	}
	return lines
}

const rayHead = "headGroupSpec: {template: {spec: {containers: [{name: ray, image: ray}]}}}"

func TestTemplates(t *testing.T) {
	const (
		leader, worker = " spec.leaderWorkerTemplate.leaderTemplate", " spec.leaderWorkerTemplate.workerTemplate"
		rayJobHead     = "1 spec.rayClusterSpec.headGroupSpec.template"
	)
	lines := func(want ...string) []string { return want }
	rayGroup := func(fields string) string { return "spec: {workerGroupSpecs: [{template: {}, " + fields + "}]}" }
	rayWorkers := func(count string) []string { return lines(count + " spec.workerGroupSpecs[0].template") }
	cases := map[string]map[string][]string{
		"Deployment": {
			"spec: {template: {}}":                 lines("1 spec.template"),
			"spec: {replicas: null, template: {}}": lines("1 spec.template"),
			"spec: {replicas: $N, template: {}}":   lines("1 the pods of spec.template cannot be counted: it must give int, but gave string"),
		},
		"StatefulSet":           {"spec: {replicas: 0, template: {}}": lines("0 spec.template")},
		"ReplicaSet":            {"spec: {replicas: 3, template: {}}": lines("3 spec.template")},
		"ReplicationController": {"spec: {replicas: 4, template: {}}": lines("4 spec.template")},
		"DaemonSet":             {"spec: {template: {}}": lines("1 spec.template")},
		"PodTemplate":           {"template: {}": lines("1 template")},
		"Job": {
			"spec: {parallelism: 8, completions: 5, template: {}}": lines("5 spec.template"),
			"spec: {parallelism: 8, suspend: true, template: {}}":  lines("8 spec.template"),
		},
		"CronJob": {"spec: {jobTemplate: {spec: {parallelism: 4, template: {}}}}": lines("4 spec.jobTemplate.spec.template")},
		"JobSet": {`spec: {replicatedJobs: [
			{name: a, replicas: 2, template: {spec: {parallelism: 3, template: {}}}},
			{name: b, replicas: 2147483647, template: {spec: {parallelism: 2147483647, template: {}}}},
			{name: c, replicas: 99999999999, template: {spec: {parallelism: 99999999999, template: {}}}}]}`: lines(
			"6 spec.replicatedJobs[0].template.spec.template a", "2147483647 spec.replicatedJobs[1].template.spec.template b",
			"1 the pods of spec.replicatedJobs[2].template.spec.template cannot be counted: integer overflow"),
		},
		"LeaderWorkerSet": {
			"spec: {leaderWorkerTemplate: {workerTemplate: {}}}":                                           lines("1" + worker),
			"spec: {replicas: 2, leaderWorkerTemplate: {size: 4, workerTemplate: {}}}":                     lines("8" + worker),
			"spec: {replicas: 2, leaderWorkerTemplate: {size: 4, leaderTemplate: {}, workerTemplate: {}}}": lines("2"+leader, "6"+worker),
			"spec: {leaderWorkerTemplate: {leaderTemplate: {}, workerTemplate: {}}}":                       lines("1"+leader, "0"+worker),
		},
		"RayCluster": {
			"spec: {suspend: true, headGroupSpec: {template: {}}, workerGroupSpecs: [{groupName: w, replicas: 2, numOfHosts: 4, template: {}}]}": lines(
				"1 spec.headGroupSpec.template", "8 spec.workerGroupSpecs[0].template w"),
			rayGroup(""):                                           rayWorkers("0"),
			rayGroup("replicas: 1, minReplicas: 2"):                rayWorkers("2"),
			rayGroup("replicas: 9, maxReplicas: 3, numOfHosts: 2"): rayWorkers("6"),
			rayGroup("replicas: 2, maxReplicas: 50"):               rayWorkers("2"),
			rayGroup("replicas: 2, minReplicas: 2, suspend: true"): rayWorkers("0"),
		},
		"RayJob": {
			"spec: {submitterPodTemplate: {}, rayClusterSpec: {workerGroupSpecs: [{minReplicas: 2, template: {}}]}}": lines(
				"2 spec.rayClusterSpec.workerGroupSpecs[0].template", "1 spec.submitterPodTemplate"),
			"spec: {rayClusterSpec: {" + rayHead + "}}":                                                     lines(rayJobHead, "1 spec.submitterPodTemplate"),
			"spec: {submissionMode: HTTPMode, submitterPodTemplate: {}, rayClusterSpec: {" + rayHead + "}}": lines(rayJobHead),
			"spec: {submissionMode: SidecarMode, rayClusterSpec: {" + rayHead + "}}":                        lines(rayJobHead),
			"spec: {clusterSelector: {ray.io/cluster: shared}}":                                             nil,
		},
		"RayService": {"spec: {rayClusterConfig: {" + rayHead + ", workerGroupSpecs: [{groupName: w, replicas: 3, template: {}}]}}": lines(
			"1 spec.rayClusterConfig.headGroupSpec.template", "3 spec.rayClusterConfig.workerGroupSpecs[0].template w")},
		"RayCronJob": {"spec: {jobTemplate: {rayClusterSpec: {" + rayHead + "}}}": lines(
			"1 spec.jobTemplate.rayClusterSpec.headGroupSpec.template", "1 spec.jobTemplate.submitterPodTemplate")},
		"PyTorchJob": {"spec: {pytorchReplicaSpecs: {Worker: {replicas: 7, template: {}}, Master: {template: {}}}}": lines(
			"1 spec.pytorchReplicaSpecs.Master.template Master", "7 spec.pytorchReplicaSpecs.Worker.template Worker")},
		"MPIJob": {"spec: {mpiReplicaSpecs: {Launcher: {}, Worker: {replicas: -1, template: {}}}}": lines(
			"1 the pods of spec.mpiReplicaSpecs.Worker.template cannot be counted: the count is -1")},
		"Notebook": {"spec: {template: {spec: {}}}": lines("1 spec.template")},
		"TrainJob": {
			"spec: {runtimeRef: {name: torch}}":                                                lines("2 spec.runtimeRef node"),
			"spec: {runtimeRef: {name: torch}, trainer: {numNodes: 16}}":                       lines("16 spec.runtimeRef node"),
			"spec: {runtimeRef: {name: tune, kind: TrainingRuntime}}":                          lines("2 spec.runtimeRef fetch", "1 spec.runtimeRef node"),
			"spec: {runtimeRef: {name: mpi}, trainer: {numNodes: 4}}":                          lines("1 spec.runtimeRef launcher", "4 spec.runtimeRef node"),
			"spec: {runtimeRef: {name: all}, trainer: {numNodes: 4}}":                          lines("1 spec.runtimeRef launcher", "3 spec.runtimeRef node"),
			"spec: {runtimeRef: {name: tune}}":                                                 lines(`reading ClusterTrainingRuntime "tune", which describes its pods: runtime "tune" not found`),
			"spec: {runtimeRef: {name: s, kind: Secret}}":                                      lines(ErrMalformed.Error() + ": spec.runtimeRef must name a TrainingRuntime or a ClusterTrainingRuntime"),
			"spec: {runtimeRef: {name: torch}, trainer: {env: [{name: {not: a, string: b}}]}}": lines(ErrMalformed.Error() + `: job "node" of its runtime: unrecognized type: string`),
		},
	}
	for _, kind := range builtIn() {
		if cases[kind.Kind] == nil {
			t.Errorf("%s has no case", kind.Kind)
		}
		if errs := kind.Errors(); len(errs) > 0 {
			t.Errorf("%s: %v", kind.Kind, errs)
		}
		for object, want := range cases[kind.Kind] {
			if diff := cmp.Diff(want, describe(t, kind, object)); diff != "" {
				t.Errorf("%s with %s (-want +got):\n%s", kind.Kind, object, diff)
			}
		}
		if got, _ := kind.Templates(t.Context(), nil, "", map[string]any{"spec": "nonsense"}); got != nil {
			t.Errorf("%s with no templates: got %v", kind.Kind, got)
		}
	}
}

func TestWhatOperatorsAddToTemplates(t *testing.T) {
	const (
		autoscaler = `{name: autoscaler, image: ray, imagePullPolicy: IfNotPresent,
			resources: {requests: {cpu: 500m, memory: 512Mi}, limits: {cpu: 500m, memory: 512Mi}}}`
		submitter = "{name: ray-job-submitter, image: ray, resources: {requests: {cpu: 500m, memory: 200Mi}, limits: {cpu: '1', memory: 1Gi}}}"
		torch     = "runtimeRef: {name: torch}, "
		toNode    = "targetJobs: [{name: node}], "
		trainer   = "trainer: {image: mine, args: [go], env: [{name: A, value: b}], resourcesPerNode: {limits: {nvidia.com/gpu: 4}}}"
		resources = "env: [{name: A, value: b}], resources: {limits: {cpu: '8', nvidia.com/gpu: 4}}"
	)
	// Each looks at one field of the last template.
	for name, tc := range map[string]struct{ kind, object, at, want string }{
		"no autoscaler":  {"RayCluster", "spec: {autoscalerOptions: {image: a}, " + rayHead + "}", "spec.containers[*].name", "[ray]"},
		"the autoscaler": {"RayService", "spec: {rayClusterConfig: {enableInTreeAutoscaling: true, " + rayHead + "}}", "spec.containers[1]", autoscaler},
		"its options": {
			"RayCluster", "spec: {enableInTreeAutoscaling: true, autoscalerOptions: {image: a, resources: {requests: {cpu: 8}}, idleTimeoutSeconds: 1}, " + rayHead + "}",
			"spec.containers[1]", "{name: autoscaler, image: a, imagePullPolicy: IfNotPresent, resources: {requests: {cpu: 8}}}",
		},
		"the default submitter": {"RayJob", "spec: {rayClusterSpec: {" + rayHead + "}}", "spec", "{restartPolicy: Never, containers: [" + submitter + "]}"},
		"a submitter in the head": {
			"RayCronJob", "spec: {jobTemplate: {submissionMode: SidecarMode, rayClusterSpec: {enableInTreeAutoscaling: true, " + rayHead + "}}}",
			"spec.containers[*].name", "[ray, ray-job-submitter, autoscaler]",
		},
		"a Notebook's own metadata": {
			"Notebook", "{metadata: {name: nb, labels: {a: b}, annotations: {c: d, kubectl.kubernetes.io/x: e}}, spec: {template: {spec: {}}}}",
			"metadata", "{labels: {a: b, statefulset: nb, notebook-name: nb}, annotations: {c: d}}",
		},
		"the trainer":                 {"TrainJob", "spec: {" + torch + trainer + "}", "spec.containers", "[{name: node, image: mine, args: [go], " + resources + "}]"},
		"nodes beside their launcher": {"TrainJob", "spec: {runtimeRef: {name: all}, " + trainer + "}", "spec.containers", "[{name: node, image: base, " + resources + "}]"},
		"a pod spec override":         {"TrainJob", "spec: {" + torch + "podSpecOverrides: [{" + toNode + "nodeSelector: {a: b}}]}", "spec.nodeSelector", "{a: b}"},
		"a pod template override":     {"TrainJob", "spec: {" + torch + "podTemplateOverrides: [{" + toNode + "metadata: {labels: {a: b}}}]}", "metadata.labels", "{a: b}"},
		"one for another job":         {"TrainJob", "spec: {" + torch + "podTemplateOverrides: [{targetJobs: [{name: x}], metadata: {labels: {a: b}}}]}", "metadata", "null"},
		"a runtime patch": {
			"TrainJob", "spec: {" + torch + `runtimePatches: [{manager: m, trainingRuntimeSpec: {template: {spec: {replicatedJobs: [
				{name: node, template: {spec: {template: {spec: {containers: [{name: node, securityContext: {privileged: true}}]}}}}}]}}}}]}`,
			"spec.containers[*].securityContext", "[{privileged: true}]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := trainingRuntimes(t)
			templates, err := builtInKind(t, tc.kind).Templates(t.Context(), cluster, "team", parseObject(t, tc.object))
			if err != nil {
				t.Fatal(err)
			}
			got := fieldpath.MustParse(tc.at).Get(templates[len(templates)-1].Content)
			if diff := cmp.Diff(parseObject(t, "want: "+tc.want)["want"], got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			if diff := cmp.Diff(trainingRuntimes(t).specs, cluster.specs); diff != "" {
				t.Errorf("a runtime was changed:\n%s", diff)
			}
		})
	}
}

func customKind(name string, spec v1alpha1.WorkloadKindSpec) *WorkloadKind {
	return NewWorkloadKind(&v1alpha1.WorkloadKind{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec})
}

func TestCustomTemplates(t *testing.T) {
	const (
		roles = "spec: {size: 3, roles: [{name: a, template: {}}]}"
		fix   = "; correct the object, or WorkloadKind trainers.example.com"
	)
	uncounted := func(why string) []string {
		return []string{"1 the pods of spec.roles[0].template cannot be counted: " + why + fix}
	}
	for name, tc := range map[string]struct {
		template, count, object string
		want                    []string
	}{
		"one pod by default": {"spec.roles[0].template", "", roles, []string{"1 spec.roles[0].template"}},
		"the object":         {"spec.roles[*].template", "object.spec.size", roles, []string{"3 spec.roles[0].template a"}},
		"the last item, in a list in a map": {
			"spec.zones[*].roles[*].pod", "item.count", "spec: {zones: {west: {count: 9, roles: [{count: 2, pod: {}}, {count: 5}]}, east: {roles: [{count: 4, pod: {}}]}}}",
			[]string{"4 spec.zones.east.roles[0].pod", "2 spec.zones.west.roles[0].pod"},
		},
		"items that are templates":  {"spec.pods[*]", "", "spec: {pods: [{}, {}]}", []string{"1 spec.pods[0]", "1 spec.pods[1]"}},
		"Kubernetes' libraries":     {"spec.roles[*].template", "quantity('2k').asInteger()", roles, []string{"2000 spec.roles[0].template a"}},
		"an absurd count":           {"spec.roles[*].template", "9223372036854775807", roles, []string{"2147483647 spec.roles[0].template a"}},
		"a missing field":           {"spec.roles[*].template", "item.replicas", roles, uncounted("no such key: replicas")},
		"a string":                  {"spec.roles[*].template", "item.name", roles, uncounted("it must give int, but gave string")},
		"a negative count":          {"spec.roles[*].template", "0 - object.spec.size", roles, uncounted("the count is -3")},
		"one that does not compile": {"spec.roles[*].template", "true", roles, uncounted("must give int, but gives bool")},
		"a path that does not parse": {
			"spec.", "", roles, []string{`correct WorkloadKind trainers.example.com: "spec." is not a path: at character 5, expected a field name, as in spec.port`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			kind := customKind("trainers.example.com", v1alpha1.WorkloadKindSpec{PodSets: podSets{{Template: tc.template, Count: tc.count}}})
			if diff := cmp.Diff(tc.want, describe(t, kind, tc.object)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestTheCountsOfAnObjectShareOneCostLimit(t *testing.T) {
	kind := customKind("trainers.example.com", v1alpha1.WorkloadKindSpec{PodSets: podSets{{Template: "pods[*]", Count: "object.text.contains(object.text) ? 2 : 3"}}})
	// Each count costs about 400,000.
	object := map[string]any{"text": strings.Repeat("a", 6300), "pods": []any{map[string]any{}, map[string]any{}, map[string]any{}, map[string]any{}}}
	templates, err := kind.Templates(t.Context(), nil, "", object)
	if err != nil {
		t.Fatal(err)
	}
	var counted []bool
	for _, template := range templates {
		counted = append(counted, template.CountErr == nil)
	}
	if diff := cmp.Diff([]bool{true, true, false, false}, counted); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestFinished(t *testing.T) {
	condition := func(name, status string) string {
		return "status: {conditions: [{type: " + name + ", status: '" + status + "'}]}"
	}
	custom := customKind("trainers.example.com", v1alpha1.WorkloadKindSpec{Finished: "object.status.done"})
	for _, tc := range []struct {
		kind         *WorkloadKind
		object, want string
	}{
		{builtInKind(t, "Deployment"), condition("Complete", "True"), "false <nil>"},
		{builtInKind(t, "Job"), "spec: {}", "false <nil>"},
		{builtInKind(t, "Job"), condition("Complete", "False"), "false <nil>"},
		{builtInKind(t, "Job"), condition("Complete", "True"), "true <nil>"},
		{builtInKind(t, "JobSet"), condition("Completed", "True"), "true <nil>"},
		{builtInKind(t, "MPIJob"), condition("Failed", "True"), "true <nil>"},
		{builtInKind(t, "RayJob"), "status: {jobDeploymentStatus: Complete}", "true <nil>"},
		{custom, "status: {done: true}", "true <nil>"},
		{custom, "spec: {}", "false it cannot be told whether the workload has finished: no such key: status; correct the object, or WorkloadKind trainers.example.com"},
	} {
		finished, err := tc.kind.Finished(t.Context(), parseObject(t, tc.object))
		if got := fmt.Sprint(finished, err); got != tc.want {
			t.Errorf("%s with %s: got %s, want %s", tc.kind.Resource, tc.object, got, tc.want)
		}
	}
}

func TestWorkloads(t *testing.T) {
	var custom []*WorkloadKind
	for _, name := range []string{"trainers.example.com", "agents.example.com", "jobs.batch", "secrets", "proxies.usher.dev"} {
		custom = append(custom, customKind(name, v1alpha1.WorkloadKindSpec{}))
	}
	workloads := NewWorkloads(custom...)
	want := []schema.GroupResource{{Group: "example.com", Resource: "agents"}, {Group: "example.com", Resource: "trainers"}}
	if diff := cmp.Diff(want, workloads.Resources()[len(builtIn()):]); diff != "" {
		t.Errorf("the custom resources (-want +got):\n%s", diff)
	}
	for request, want := range map[[2]string]string{
		{"jobs.batch", "Job"}:               "Job.batch",
		{"deployments.apps", "Scale"}:       "",
		{"trainers.example.com", "Trainer"}: "Trainer.example.com",
		{"trainers.example.com", "Scale"}:   "",
		{"secrets", "Secret"}:               "",
	} {
		var got string
		if kind := workloads.For(schema.ParseGroupResource(request[0]), request[1]); kind != nil {
			got = kind.GroupKind.String()
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", request, got, want)
		}
	}
}
