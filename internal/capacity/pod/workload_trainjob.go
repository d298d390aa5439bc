package pod

// +kubebuilder:rbac:roleName=usher-webhooks,groups=trainer.kubeflow.org,resources=clustertrainingruntimes;trainingruntimes,verbs=get
// +kubebuilder:rbac:groups=trainer.kubeflow.org,resources=clustertrainingruntimes;trainingruntimes,verbs=get

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/kube/quantity"
)

// trainerNode names the container that trains, and under MPI also the job that the launcher drives.
const trainerNode = "node"

var (
	jobSet          = newBuiltIn(jobSetRow)
	runtimeRefField = fieldpath.MustParse("spec.runtimeRef")
)

// trainJobTemplates are those of the JobSet that Kubeflow Trainer makes from a TrainJob and its runtime.
// The TrainJob has none of them, so the path of each is that of the reference.
func trainJobTemplates(ctx context.Context, r client.Reader, namespace string, trainJob map[string]any) ([]Template, error) {
	trainingRuntime, err := readRuntime(ctx, r, namespace, trainJob)
	if err != nil {
		return nil, err
	}
	var jobs []any
	for _, replicated := range lookUp[[]any](trainingRuntime, "spec.template.spec.replicatedJobs") {
		name, template := lookUp[string](replicated, "name"), lookUp[map[string]any](replicated, "template")
		ofTrainer, isTrainer := trainerPatch(trainJob, lookUp[any](trainingRuntime, "spec.mlPolicy"), replicated)
		for _, patch := range append(runtimePatches(trainJob, name), ofTrainer) {
			if template, err = patchJobTemplate(template, patch); err != nil {
				return nil, malformed(fmt.Errorf("job %.63q of its runtime: %w", name, err))
			}
		}
		made := map[string]any{"name": name, "template": template}
		if !isTrainer {
			made["replicas"] = lookUp[any](replicated, "replicas")
		}
		jobs = append(jobs, made)
	}
	templates, err := jobSet.Templates(ctx, r, namespace, map[string]any{"spec": map[string]any{"replicatedJobs": jobs}})
	for i := range templates {
		templates[i].Path = runtimeRefField
	}
	return templates, err
}

func readRuntime(ctx context.Context, r client.Reader, namespace string, trainJob map[string]any) (map[string]any, error) {
	ref := runtimeRefField.Get(trainJob)
	kind := schema.GroupVersionKind{
		Group: cmp.Or(lookUp[string](ref, "apiGroup"), kinds.TrainerGroup), Version: "v1alpha1", Kind: cmp.Or(lookUp[string](ref, "kind"), "ClusterTrainingRuntime"),
	}
	key := client.ObjectKey{Name: lookUp[string](ref, "name")}
	if kind.Kind == "TrainingRuntime" {
		key.Namespace = namespace
	}
	// Nothing else may be read on the word of a TrainJob's author.
	if kind.Group != kinds.TrainerGroup || kind.Kind != "TrainingRuntime" && kind.Kind != "ClusterTrainingRuntime" || key.Name == "" {
		return nil, fmt.Errorf("%w: %s must name a TrainingRuntime or a ClusterTrainingRuntime", ErrMalformed, runtimeRefField)
	}
	found := &unstructured.Unstructured{}
	found.SetGroupVersionKind(kind)
	if err := r.Get(ctx, key, found); err != nil {
		return nil, fmt.Errorf("reading %s %.253q, which describes its pods: %w", kind.Kind, key.Name, err)
	}
	return found.Object, nil
}

// runtimePatches returns a TrainJob's changes to the template of one job, in the form of any version of Trainer.
func runtimePatches(trainJob map[string]any, jobName string) (patches []map[string]any) {
	isJob := func(element any) bool { return lookUp[string](element, "name") == jobName }
	ofPod := func(override, metadata, spec any) {
		if slices.ContainsFunc(lookUp[[]any](override, "targetJobs"), isJob) {
			patches = append(patches, map[string]any{"spec": map[string]any{"template": map[string]any{"metadata": metadata, "spec": spec}}})
		}
	}
	for _, override := range lookUp[[]any](trainJob, "spec.podSpecOverrides") {
		spec, _ := override.(map[string]any)
		ofPod(override, nil, fieldpath.Path{}.Child("targetJobs").With(spec, nil))
	}
	for _, override := range lookUp[[]any](trainJob, "spec.podTemplateOverrides") {
		ofPod(override, lookUp[any](override, "metadata"), lookUp[any](override, "spec"))
	}
	for _, patch := range lookUp[[]any](trainJob, "spec.runtimePatches") {
		for _, replicated := range lookUp[[]any](patch, "trainingRuntimeSpec.template.spec.replicatedJobs") {
			if isJob(replicated) {
				patches = append(patches, lookUp[map[string]any](replicated, "template"))
			}
		}
	}
	return patches
}

// trainerPatch is what spec.trainer changes in the template of one of the runtime's jobs.
func trainerPatch(trainJob map[string]any, mlPolicy, replicated any) (patch map[string]any, isTrainer bool) {
	trainer := lookUp[map[string]any](trainJob, "spec.trainer")
	isTrainer = lookUp[string](replicated, "template.metadata.labels['trainer.kubeflow.org/trainjob-ancestor-step']") == "trainer"
	usesMPI, launcherIsNode := lookUp[any](mlPolicy, "mpi") != nil, lookUp[bool](mlPolicy, "mpi.runLauncherAsNode")
	isMPINode := usesMPI && lookUp[string](replicated, "name") == trainerNode

	var count any
	switch nodes := trainer["numNodes"]; {
	case nodes != nil && (isMPINode || isTrainer && !usesMPI):
		count = nodes
		if n, ok := nodes.(int64); ok && launcherIsNode {
			count = max(n-1, 1)
		}
	case isTrainer && mlPolicy != nil:
		count = cmp.Or(lookUp[int64](mlPolicy, "numNodes"), 1)
	}
	spec := map[string]any{"parallelism": count, "completions": count}

	containers := lookUp[[]any](replicated, "template.spec.template.spec.containers")
	if (isTrainer || isMPINode && launcherIsNode) && slices.ContainsFunc(containers, func(c any) bool { return lookUp[string](c, "name") == trainerNode }) {
		node := map[string]any{"name": trainerNode, "resources": trainer["resourcesPerNode"], "env": trainer["env"]}
		if isTrainer {
			node["image"], node["command"], node["args"] = trainer["image"], trainer["command"], trainer["args"]
		}
		spec["template"] = map[string]any{"spec": map[string]any{"containers": []any{node}}}
	}
	return map[string]any{"spec": spec}, isTrainer
}

// patchJobTemplate merges as Trainer does, which goes through Go types: a null removes nothing.
func patchJobTemplate(template, patch map[string]any) (map[string]any, error) {
	present, _ := withoutNulls(patch)
	patch, _ = present.(map[string]any)
	for _, content := range []map[string]any{template, patch} {
		// Merging can panic on a value of the wrong type.
		if err := quantity.FromUnstructured(content, &batchv1.JobTemplateSpec{}); err != nil {
			return nil, err
		}
	}
	return strategicpatch.StrategicMergeMapPatch(runtime.DeepCopyJSON(template), runtime.DeepCopyJSON(patch), batchv1.JobTemplateSpec{})
}

// lookUp returns the value at a path, or the zero value if that is absent or not a T.
func lookUp[T any](value any, path string) T {
	found, _ := fieldpath.MustParse(path).Get(value).(T)
	return found
}
