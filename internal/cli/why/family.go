package why

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
)

// family is the UIDs of some objects that belong to one workload.
type family map[types.UID]bool

func newFamily[T metav1.Object](members ...T) family {
	f := family{}
	for _, member := range members {
		f[member.GetUID()] = true
	}
	return f
}

func (f family) owns(object metav1.Object) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return f[owner.UID] })
}

var (
	jobs         = schema.GroupKind{Group: "batch", Kind: "Job"}
	jobSets      = schema.GroupKind{Group: "jobset.x-k8s.io", Kind: "JobSet"}
	rayClusters  = schema.GroupKind{Group: "ray.io", Kind: "RayCluster"}
	rayJobs      = schema.GroupKind{Group: "ray.io", Kind: "RayJob"}
	replicaSets  = schema.GroupKind{Group: "apps", Kind: "ReplicaSet"}
	statefulSets = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
)

// between maps a built-in workload kind to those between it and its pods. Other built-in kinds own their pods themselves.
var between = map[string][]schema.GroupKind{
	"Deployment": {replicaSets}, "LeaderWorkerSet": {statefulSets}, "Notebook": {statefulSets},
	"JobSet": {jobs}, "MPIJob": {jobs}, "TrainJob": {jobSets, jobs},
	"RayService": {rayClusters}, "RayJob": {rayClusters, jobs}, "RayCronJob": {rayJobs, rayClusters, jobs},
}

// betweenAny is for a custom kind, which may make any of these.
var betweenAny = []schema.GroupKind{{Group: "apps", Kind: "Deployment"}, replicaSets, statefulSets, jobSets, jobs, rayClusters}

// members are what a workload has made.
type members struct {
	// family has the workload and all that is below it.
	family     family
	unfinished []*corev1.Pod
	succeeded  int
	// listed means that no pod can have been missed.
	listed bool
}

// membersOf follows owner references down from a workload, through objects of the given kinds.
func (q *inquiry) membersOf(ctx context.Context, workload metav1.Object, through []schema.GroupKind) members {
	m, children := members{family: family{}, listed: true}, map[types.UID][]types.UID{}
	adopt := func(child metav1.Object) {
		for _, owner := range child.GetOwnerReferences() {
			children[owner.UID] = append(children[owner.UID], child.GetUID())
		}
	}
	for _, kind := range through {
		if mapping, err := q.Mapper.RESTMapping(kind); q.succeeded(err, "") {
			empty := &metav1.PartialObjectMetadataList{}
			empty.SetGroupVersionKind(mapping.GroupVersionKind.GroupVersion().WithKind(kind.Kind + "List"))
			err := each(ctx, q, q.namespace, empty, func(child *metav1.PartialObjectMetadata) { adopt(child) })
			m.listed = q.succeeded(err, "list "+mapping.Resource.Resource+", so their pods are left out") && m.listed
		}
	}
	// A pod may own a StatefulSet, so it is known only afterwards which pods belong.
	var pods []*corev1.Pod
	m.listed = q.succeeded(each(ctx, q, q.namespace, &corev1.PodList{}, func(pod *corev1.Pod) {
		if adopt(pod); len(pod.OwnerReferences) > 0 && (len(through) > 0 || newFamily(workload).owns(pod)) {
			pod.ManagedFields = nil
			pods = append(pods, pod.DeepCopy())
		}
	}), "list pods, so what they wait for is unknown") && m.listed
	for next := []types.UID{workload.GetUID()}; len(next) > 0; next = next[1:] {
		if !m.family[next[0]] {
			m.family[next[0]], next = true, append(next, children[next[0]]...)
		}
	}
	for _, pod := range pods {
		switch {
		case !m.family[pod.UID]:
		case pod.Status.Phase == corev1.PodSucceeded:
			m.succeeded++
		case !podutil.IsPodTerminal(pod) && pod.DeletionTimestamp == nil:
			m.unfinished = append(m.unfinished, pod)
		}
	}
	return m
}

// withAncestors adds to f the controllers above an object, as far as they can be read.
func (q *inquiry) withAncestors(ctx context.Context, f family, object metav1.Object) family {
	const maxDepth = 8
	for range maxDepth {
		owner := metav1.GetControllerOfNoCopy(object)
		if owner == nil {
			break
		}
		f[owner.UID] = true
		above := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: owner.APIVersion, Kind: owner.Kind}}
		if !q.succeeded(q.Reader.Get(ctx, q.key(owner.Name), above), "get "+owner.Kind+" "+owner.Name+", so any workload above it is left out") || above.UID != owner.UID {
			break
		}
		object = above
	}
	return f
}
