package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// WorkStatus says what became of a Work's manifests.
type WorkStatus struct {
	// observedGeneration is the generation that this status describes.
	// +optional
	// +kubebuilder:validation:Minimum=0
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// cluster is the MemberCluster that the Work is on. It is empty while a placement waits for room.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	Cluster string `json:"cluster,omitempty"`
	// health is how a finished Work ended, and until then the worst health of its manifests.
	// +optional
	Health Health `json:"health,omitempty"`
	// conditions holds Applied (the member has every manifest, and nothing that left the list),
	// Ready (they are also healthy, or have succeeded) and Finished. The message of Ready says what
	// the Work waits for.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// manifestStatuses has an entry for each manifest, in their order.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	ManifestStatuses []ManifestStatus `json:"manifestStatuses,omitempty"`
	// inventory lists the objects that the Work may have on the member. An entry is stored
	// before its object is created, so a crash leaks nothing.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=512
	Inventory []InventoryEntry `json:"inventory,omitempty"`
}

// MaxInventory is the most entries in a Work's status.inventory.
const MaxInventory = 512

// Health says whether an object does its job.
//
// +kubebuilder:validation:Enum=Healthy;Unhealthy;Progressing;Succeeded;Failed;Expired;Unknown
type Health string

// The values of Health.
const (
	HealthHealthy   Health = "Healthy"
	HealthUnhealthy Health = "Unhealthy"
	HealthUnknown   Health = "Unknown"
	// The rest are for what runs to an end. Only a ProvisioningRequest expires.
	HealthProgressing Health = "Progressing"
	HealthSucceeded   Health = "Succeeded"
	HealthFailed      Health = "Failed"
	HealthExpired     Health = "Expired"
)

// ManifestStatus says what became of one manifest.
type ManifestStatus struct {
	// identifier names the manifest and its object.
	// +required
	Identifier ManifestIdentifier `json:"identifier"`
	// reason is Applied if the member has the manifest as written, and otherwise says why not.
	// +required
	// +kubebuilder:validation:MaxLength=64
	Reason string `json:"reason"`
	// health is that of the object on the member, and Unknown if there is none to see.
	// +required
	Health Health `json:"health"`
	// message says why the manifest is not applied, in the member's words if it refused, or
	// else why it has this health.
	// +optional
	// +kubebuilder:validation:MaxLength=32768
	Message string `json:"message,omitempty"`
	// status is the object's status on the member, or what an interpreter made of the object.
	// +optional
	Status *runtime.RawExtension `json:"status,omitempty"`
	// statusTruncated says that the largest fields of status were left out, to bound its size.
	// +optional
	StatusTruncated bool `json:"statusTruncated,omitempty"`
}

// ManifestIdentifier names a manifest and its object.
type ManifestIdentifier struct {
	// ordinal is the index in spec.manifests.
	// +required
	// +kubebuilder:validation:Minimum=0
	Ordinal int32 `json:"ordinal"`

	MemberObject `json:",inline"`
}

// MemberObject names an object on a member.
type MemberObject struct {
	// group is the API group, and empty for the core group.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9][-.a-z0-9]*$`
	Group string `json:"group,omitempty"`
	// version is the API version within the group.
	// +required
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z][-a-z0-9]*$`
	Version string `json:"version"`
	// kind is the object's kind.
	// +required
	// +kubebuilder:validation:MaxLength=63
	Kind string `json:"kind"`
	// namespace is empty for a cluster-scoped object.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace,omitempty"`
	// name is the object's name.
	// +required
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
}

// InventoryEntry records an object that a Work may have on the member.
type InventoryEntry struct {
	MemberObject `json:",inline"`

	// uid is the object's UID, once Usher has applied it.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=64
	UID types.UID `json:"uid,omitempty"`
	// resourceVersion is the object's after the last apply. Older copies give no status.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	ResourceVersion string `json:"resourceVersion,omitempty"`
	// hash identifies the manifest last applied and the fields that it came to own. While it
	// matches, there is nothing to write.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	Hash string `json:"hash,omitempty"`
	// unansweredSince is when a create was sent that the member has not answered. For a minute
	// from then the object may still appear, so its absence does not count as deleted.
	// +optional
	UnansweredSince *metav1.Time `json:"unansweredSince,omitempty"`
	// activeSince is set while the object may have pods or capacity, and so spends a budget's hours.
	// +optional
	ActiveSince *metav1.Time `json:"activeSince,omitempty"`
	// rolledOutGeneration is the latest generation of the Work whose manifest the object has fully
	// come to. What its earlier manifests held is free from then.
	// +optional
	// +kubebuilder:validation:Minimum=0
	RolledOutGeneration int64 `json:"rolledOutGeneration,omitempty"`
	// ending is set once the object has finished. It is never written again.
	// +optional
	Ending *Ending `json:"ending,omitempty"`
}

// Ending says how an object on a member finished.
type Ending struct {
	// health is Succeeded, Failed or Expired, or Unknown if the object was gone before Usher saw which.
	// +required
	Health Health `json:"health"`
	// time is when Usher saw it.
	// +required
	Time metav1.Time `json:"time"`
}

// The conditions of a Work beside ConditionReady.
const (
	ConditionApplied  = "Applied"
	ConditionFinished = "Finished"
)

// The reasons of a manifest's status and of a Work's conditions, beside ReasonInvalidSpec,
// ReasonDeleting and the values of Health.
const (
	ReasonApplied             = "Applied"
	ReasonRefused             = "Refused"
	ReasonNotOwned            = "NotOwned"
	ReasonKindNotServed       = "KindNotServed"
	ReasonMemberError         = "MemberError"
	ReasonWaiting             = "Waiting"
	ReasonDrifted             = "Drifted"
	ReasonSuspended           = "Suspended"
	ReasonPruning             = "Pruning"
	ReasonClusterUnavailable  = "ClusterUnavailable"
	ReasonNamespaceNotAllowed = "NamespaceNotAllowed"
	ReasonNotPlaced           = "NotPlaced"
	ReasonHealthy             = "Healthy"
	ReasonHealthUnknown       = "HealthUnknown"
)

// ReasonRepaired is the reason of the Event that says that Usher has undone drift.
const ReasonRepaired = "Repaired"
