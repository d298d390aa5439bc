// Package gang knows which workloads ask to start whole, and what Usher derives from one.
//
// Admission puts two scheduling gates in a gang's pod templates, so its pods wait whether or not Usher
// runs. Behind the first they hold nothing. The controller lifts it once a request has a place for
// each pod, and the hand-over of those places lifts the second.
package gang

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/kube/kueue"
)

// +kubebuilder:rbac:roleName=usher-webhooks,groups="",resources=pods,verbs=get
// +kubebuilder:rbac:roleName=usher-webhooks,groups=batch,resources=jobs,verbs=get
// +kubebuilder:rbac:roleName=usher-webhooks,groups=jobset.x-k8s.io,resources=jobsets,verbs=get
// +kubebuilder:rbac:roleName=usher-webhooks,groups=kubeflow.org,resources=mpijobs;pytorchjobs,verbs=get
// +kubebuilder:rbac:roleName=usher-webhooks,groups=ray.io,resources=rayclusters;rayjobs,verbs=get
// +kubebuilder:rbac:roleName=usher-webhooks,groups=trainer.kubeflow.org,resources=trainjobs,verbs=get

const (
	// Reporter is the reporting controller of the Events that say what a gang waits for.
	Reporter = "usher.dev/gang"

	labelGroup = "leaderworkerset.sigs.k8s.io/group-index"
)

// The reasons of a gang's Events.
const (
	ReasonWaitingForBudget    = "WaitingForBudget"
	ReasonWaitingForOlderGang = "WaitingForOlderGang"
	ReasonWaitingForCapacity  = "WaitingForCapacity"
	ReasonWaitingForGate      = "WaitingForGate"
	ReasonWaitingForPods      = "WaitingForPods"
	ReasonBackingOff          = "BackingOff"
	ReasonRefused             = "Refused"
	ReasonStarted             = "Started"
	ReasonReleased            = "Released"
	ReasonNoGang              = "NoGang"
)

// The kinds that need more than their row in the table of workloads.
var (
	Job             = schema.GroupKind{Group: "batch", Kind: "Job"}
	CronJob         = schema.GroupKind{Group: "batch", Kind: "CronJob"}
	StatefulSet     = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	JobSet          = schema.GroupKind{Group: "jobset.x-k8s.io", Kind: "JobSet"}
	LeaderWorkerSet = schema.GroupKind{Group: "leaderworkerset.x-k8s.io", Kind: "LeaderWorkerSet"}
	TrainJob        = schema.GroupKind{Group: kinds.TrainerGroup, Kind: "TrainJob"}
)

// BuiltInKinds are the built-in workload kinds that can be gangs.
var BuiltInKinds = []string{Job.Kind, StatefulSet.Kind, JobSet.Kind, LeaderWorkerSet.Kind, "PyTorchJob", "MPIJob", TrainJob.Kind, "RayJob", "RayCluster"}

// CanBe reports whether the objects of a kind can be gangs.
func CanBe(kind *pod.WorkloadKind) bool {
	return kind.Source != nil || slices.Contains(BuiltInKinds, kind.Kind)
}

// Is reports whether a workload has the label, and is not left to Kueue.
func Is(workload metav1.Object) bool {
	labels := workload.GetLabels()
	return labels[v1alpha1.LabelGang] == "true" && labels[kueue.LabelQueue] == ""
}

var jobTemplateField = fieldpath.MustParse("spec.jobTemplate")

// LabelField is where an object of a kind has the label.
func LabelField(kind *pod.WorkloadKind) fieldpath.Path {
	return slices.Concat(askerField(kind), fieldpath.MustParse("metadata.labels").Child(v1alpha1.LabelGang))
}

// AskedBy reports whether an object is a gang, or is a CronJob whose Jobs will be.
func AskedBy(kind *pod.WorkloadKind, object map[string]any) bool {
	asker, _ := askerField(kind).Get(object).(map[string]any)
	return (CanBe(kind) || kind.GroupKind == CronJob) && Is(&unstructured.Unstructured{Object: asker})
}

func askerField(kind *pod.WorkloadKind) fieldpath.Path {
	if kind.GroupKind == CronJob {
		return jobTemplateField
	}
	return nil
}

// Count is the number of gangs in a workload that asks for any.
func Count(kind *pod.WorkloadKind, object map[string]any) int64 {
	if kind.GroupKind != LeaderWorkerSet {
		return 1
	}
	replicas, found := kinds.ReplicasField.Get(object).(int64)
	if !found {
		return 1
	}
	return replicas
}

// GroupOf tells a LeaderWorkerSet's gangs apart by the labels of a pod. It is "" in any other kind.
func GroupOf(kind schema.GroupKind, podLabels map[string]string) string {
	if kind != LeaderWorkerSet {
		return ""
	}
	return podLabels[labelGroup]
}
