package pod

import (
	"context"
	"maps"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// WorkloadKind is a kind that makes pods.
type WorkloadKind struct {
	schema.GroupKind
	Resource string
	// owner is the apiVersion and kind that control its pods, if that is not the workload itself.
	owner [2]string
	parts []part
}

// part is a group of like pods, or with a [*] or byKey, several.
type part struct {
	// at leads to the group. The other paths start there.
	at, template string
	// byKey means that at is a map with a group under each key.
	byKey bool
	count func(group any) int64
}

var (
	replicaSet = [2]string{"apps/v1", "ReplicaSet"}
	job        = [2]string{"batch/v1", "Job"}
	rayCluster = [2]string{"ray.io/v1", "RayCluster"}

	replicated = []part{{at: "spec", template: "template", count: replicas}}
)

// WorkloadKinds is the table of workloads.
var WorkloadKinds = []WorkloadKind{
	{GroupKind: kind("apps", "Deployment"), Resource: "deployments", owner: replicaSet, parts: replicated},
	{GroupKind: kind("apps", "StatefulSet"), Resource: "statefulsets", parts: replicated},
	{GroupKind: kind("apps", "ReplicaSet"), Resource: "replicasets", parts: replicated},
	{GroupKind: kind("apps", "DaemonSet"), Resource: "daemonsets", parts: []part{{at: "spec", template: "template", count: one}}},
	{GroupKind: kind("batch", "Job"), Resource: "jobs", parts: []part{{at: "spec", template: "template", count: parallel}}},
	{GroupKind: kind("batch", "CronJob"), Resource: "cronjobs", owner: job, parts: []part{{at: "spec.jobTemplate.spec", template: "template", count: parallel}}},
	{GroupKind: kind("", "PodTemplate"), Resource: "podtemplates", parts: []part{{template: "template", count: one}}},
	{GroupKind: kind("jobset.x-k8s.io", "JobSet"), Resource: "jobsets", owner: job, parts: []part{
		{at: "spec.replicatedJobs[*]", template: "template.spec.template", count: replicatedJobs},
	}},
	{GroupKind: kind("ray.io", "RayCluster"), Resource: "rayclusters", parts: rayParts("spec")},
	{GroupKind: kind("ray.io", "RayJob"), Resource: "rayjobs", owner: rayCluster, parts: append(rayParts("spec.rayClusterSpec"),
		part{at: "spec", template: "submitterPodTemplate", count: one},
	)},
	{GroupKind: kind("kubeflow.org", "PyTorchJob"), Resource: "pytorchjobs", parts: []part{
		{at: "spec.pytorchReplicaSpecs", byKey: true, template: "template", count: replicas},
	}},
	{GroupKind: kind("kubeflow.org", "MPIJob"), Resource: "mpijobs", parts: []part{
		{at: "spec.mpiReplicaSpecs", byKey: true, template: "template", count: replicas},
	}},
}

func kind(group, name string) schema.GroupKind { return schema.GroupKind{Group: group, Kind: name} }

func rayParts(spec string) []part {
	return []part{
		{at: spec + ".headGroupSpec", template: "template", count: one},
		{at: spec + ".workerGroupSpecs[*]", template: "template", count: rayWorkers},
	}
}

// number reads a count, which is held to an int32 so that a product of two cannot overflow.
func number(group any, path string, absent int64) int64 {
	if value, ok := fieldpath.MustParse(path).Get(group).(int64); ok {
		return min(max(value, 0), math.MaxInt32)
	}
	return absent
}

func one(any) int64            { return 1 }
func replicas(group any) int64 { return number(group, "replicas", 1) }

func parallel(spec any) int64 {
	return min(number(spec, "parallelism", 1), number(spec, "completions", math.MaxInt32))
}

func replicatedJobs(group any) int64 {
	return replicas(group) * parallel(fieldpath.MustParse("template.spec").Get(group))
}

func rayWorkers(group any) int64 {
	return max(number(group, "replicas", 0), number(group, "minReplicas", 0)) * number(group, "numOfHosts", 1)
}

// Workloads are the workload kinds that Usher knows. A nil one has the built-in kinds.
type Workloads struct{}

// Resources lists the resources of the kinds.
func (*Workloads) Resources() (resources []schema.GroupResource) {
	for i := range WorkloadKinds {
		resources = append(resources, WorkloadKinds[i].GroupResource())
	}
	return resources
}

// Has reports whether the objects of a resource are workloads.
func (w *Workloads) Has(resource schema.GroupResource) bool {
	return slices.Contains(w.Resources(), resource)
}

// For returns the workload kind of an object of kind that is sent to resource, or nil.
func (*Workloads) For(resource schema.GroupResource, kind string) *WorkloadKind {
	if i := slices.IndexFunc(WorkloadKinds, func(k WorkloadKind) bool { return k.GroupResource() == resource && k.Kind == kind }); i >= 0 {
		return &WorkloadKinds[i]
	}
	return nil
}

// GroupResource is the kind's resource.
func (k *WorkloadKind) GroupResource() schema.GroupResource {
	return schema.GroupResource{Group: k.Group, Resource: k.Resource}
}

// Template is one pod template of a workload.
type Template struct {
	// Name is that of the group, in a workload that names its groups.
	Name    string
	Path    fieldpath.Path
	Content map[string]any
	// Count is how many of its pods run at once. If CountErr says why that is not known, it is 1.
	Count    int64
	CountErr error
}

// Templates finds the templates of an object of this kind, in a stable order. A nil object has none.
// It fails only for a kind that keeps its templates in another object, if that cannot be read.
func (k *WorkloadKind) Templates(_ context.Context, _ client.Reader, _ string, object map[string]any) (templates []Template, _ error) {
	for _, p := range k.parts {
		for _, at := range p.groups(object) {
			group, path := at.Get(object), slices.Concat(at, fieldpath.MustParse(p.template))
			if content, ok := path.Get(object).(map[string]any); ok {
				templates = append(templates, Template{Name: p.name(at, group), Path: path, Count: p.count(group), Content: content})
			}
		}
	}
	return templates, nil
}

func (p part) groups(object map[string]any) []fieldpath.Path {
	if p.at == "" {
		return []fieldpath.Path{nil}
	}
	at := fieldpath.MustParse(p.at)
	if !p.byKey {
		return at.Expand(object)
	}
	var paths []fieldpath.Path
	groups, _ := at.Get(object).(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		paths = append(paths, at.Child(key))
	}
	return paths
}

func (p part) name(at fieldpath.Path, group any) (name string) {
	if p.byKey {
		name, _ = at[len(at)-1].Key()
	}
	fields, _ := group.(map[string]any)
	for _, key := range []string{"name", "groupName"} {
		if text, ok := fields[key].(string); ok {
			name = text
		}
	}
	return name
}
