package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Work carries manifests to a MemberCluster, and brings their status and health back. On the
// member, Usher writes as the user `usher:<the Work's namespace>`.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Namespaced,shortName=ushwork,categories=usher
// +kubebuilder:subresource:status
// +kubebuilder:selectablefield:JSONPath=`.spec.cluster`
// +kubebuilder:selectablefield:JSONPath=`.status.cluster`
// +kubebuilder:printcolumn:name="Cluster",type=string,JSONPath=`.status.cluster`
// +kubebuilder:printcolumn:name="Applied",type=string,JSONPath=`.status.conditions[?(@.type=="Applied")].status`
// +kubebuilder:printcolumn:name="Health",type=string,JSONPath=`.status.health`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Suspended",type=boolean,JSONPath=`.spec.suspend`,priority=1
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Work struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says what to apply, and where.
	// +required
	Spec WorkSpec `json:"spec"`
	// status says what became of each manifest.
	// +optional
	Status WorkStatus `json:"status,omitzero"`
}

// WorkList is a list of Works.
//
// +kubebuilder:object:root=true
type WorkList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Work `json:"items"`
}

// WorkSpec says what to apply, and where.
//
// +kubebuilder:validation:XValidation:rule="has(self.cluster) != has(self.placement)",message="set either cluster or placement"
// +kubebuilder:validation:XValidation:rule="has(self.cluster) == has(oldSelf.cluster)",message="cluster is immutable; create another Work"
type WorkSpec struct {
	// cluster names a MemberCluster that allows this namespace. It cannot be changed.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cluster is immutable; create another Work"
	Cluster string `json:"cluster,omitempty"`

	// placement, in place of cluster, has Usher choose a member that has room. The Work stays
	// there, so a change matters only until status.cluster is set.
	// +optional
	Placement *WorkPlacement `json:"placement,omitempty"`

	// manifests are the objects to apply, in any order and at most 512 KiB in all. Each needs
	// apiVersion, kind and metadata.name. A namespaced object with no namespace gets the Work's.
	// One that leaves the list is deleted from the member.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	Manifests []runtime.RawExtension `json:"manifests,omitempty"`

	// suspend stops every write to the member, deletions too. Status keeps coming back.
	// +optional
	Suspend bool `json:"suspend,omitempty"`

	// deletionPolicy says what deleting the Work does on the member. Delete removes its objects
	// first. Orphan leaves them, and does not need the member to answer.
	// +optional
	// +kubebuilder:default=Delete
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`

	// ttlSecondsAfterFinished has the Work deleted so long after it has finished.
	// +optional
	// +kubebuilder:validation:Minimum=0
	TTLSecondsAfterFinished *int32 `json:"ttlSecondsAfterFinished,omitempty"`

	// interpreters replace, for a kind, what comes back as status and how health is judged.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	Interpreters []Interpreter `json:"interpreters,omitempty"`
}

// WorkPlacement says which members a Work may go to.
type WorkPlacement struct {
	// clusterSelector selects MemberClusters by their labels. {} is all that allow the namespace.
	// +required
	ClusterSelector metav1.LabelSelector `json:"clusterSelector"`
}

// DeletionPolicy says what deleting a Work does on the member.
//
// +kubebuilder:validation:Enum=Delete;Orphan
type DeletionPolicy string

// The values of DeletionPolicy.
const (
	DeletionPolicyDelete DeletionPolicy = "Delete"
	DeletionPolicyOrphan DeletionPolicy = "Orphan"
)

// Interpreter reads the objects of one kind. Its CEL sees the member's object as `object`.
type Interpreter struct {
	// group is the kind's API group. The default is the core group.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	Group string `json:"group,omitempty"`
	// kind is the kind to interpret. It cannot be Secret.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Kind string `json:"kind"`
	// status is CEL that gives a map, which comes back in place of the object's status.
	// +optional
	// +kubebuilder:validation:MaxLength=4096
	Status string `json:"status,omitempty"`
	// health is CEL that gives a bool, or one of 'Healthy', 'Unhealthy', 'Progressing',
	// 'Succeeded', 'Failed' and 'Unknown'.
	// +optional
	// +kubebuilder:validation:MaxLength=4096
	Health string `json:"health,omitempty"`
}

// WorkFinalizer holds a Work until its objects have left the member.
const WorkFinalizer = "usher.dev/work-objects"

// LabelWorkUID is on each object that a Work has applied to a member, and holds the Work's UID.
const LabelWorkUID = "usher.dev/work-uid"

// AnnotationWork is on the same objects. It names the Work as namespace/name.
const AnnotationWork = "usher.dev/work"

// AnnotationManifestDefaults is Usher's record, on a Work, of what the hub's GPU classes and policies
// add to its manifests.
const AnnotationManifestDefaults = "usher.dev/manifest-defaults"
