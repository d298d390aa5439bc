package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The labels of a ClusterUsageRecord and a UsageRecord.
const (
	// LabelUsageMonth has the record's month, such as 2027-01.
	LabelUsageMonth = "usher.dev/month"
	// LabelUsageBudget has a digest of the Budget's name, which may be too long for a label.
	LabelUsageBudget = "usher.dev/budget-hash"
)

// ClusterUsageRecord is what the namespaces of one Budget used in one month. Usher writes it, and keeps it
// for 13 months, whatever becomes of the Budget. A Budget that is created again starts another, and the two add up.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:printcolumn:name="Budget",type=string,JSONPath=`.spec.budget`
// +kubebuilder:printcolumn:name="Month",type=string,JSONPath=`.spec.month`
// +kubebuilder:printcolumn:name="Through",type=string,JSONPath=`.spec.through`
type ClusterUsageRecord struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the usage. It is no status, since a restore would drop that.
	// +required
	Spec UsageRecordSpec `json:"spec"`
}

// ClusterUsageRecordList is a list of ClusterUsageRecords.
//
// +kubebuilder:object:root=true
type ClusterUsageRecordList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ClusterUsageRecord `json:"items"`
}

// UsageRecord is a copy of one namespace's part of the ClusterUsageRecord of the same name, for the tenant to read.
//
// +kubebuilder:object:root=true
// +kubebuilder:printcolumn:name="Budget",type=string,JSONPath=`.spec.budget`
// +kubebuilder:printcolumn:name="Month",type=string,JSONPath=`.spec.month`
// +kubebuilder:printcolumn:name="Through",type=string,JSONPath=`.spec.through`
type UsageRecord struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the usage.
	// +required
	Spec UsageRecordSpec `json:"spec"`
}

// UsageRecordList is a list of UsageRecords.
//
// +kubebuilder:object:root=true
type UsageRecordList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []UsageRecord `json:"items"`
}

// UsageRecordSpec is a month of usage, day by day.
type UsageRecordSpec struct {
	// budget is the Budget's name.
	// +required
	// +kubebuilder:validation:MaxLength=253
	Budget string `json:"budget"`
	// month is the year and the month, such as 2027-01.
	// +required
	// +kubebuilder:validation:Pattern=`^[0-9]{4}-[0-9]{2}$`
	// +kubebuilder:validation:MaxLength=7
	Month string `json:"month"`
	// timeZone is the zone in which the latest day was counted.
	// +required
	// +kubebuilder:validation:MaxLength=64
	TimeZone string `json:"timeZone"`
	// through is the time up to which everything is counted. Nothing before it is counted again.
	// +required
	Through metav1.Time `json:"through"`
	// gaps are the times in which Usher was not watching. A pod that was deleted in one lacks its part of it.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	Gaps []UsageGap `json:"gaps,omitempty"`
	// days are those on which anything was used, in order.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=31
	Days []UsageDay `json:"days,omitempty"`
}

// MaxUsageGaps is the most gaps in a record. Beyond it, the two that are nearest become one.
const MaxUsageGaps = 64

// UsageGap is a time in which Usher was not watching.
type UsageGap struct {
	// from is its start.
	// +required
	From metav1.Time `json:"from"`
	// to is its end.
	// +required
	To metav1.Time `json:"to"`
}

// UsageDay is the usage of one date.
type UsageDay struct {
	// date is the date in the Budget's time zone, such as 2027-01-31.
	// +required
	// +kubebuilder:validation:Pattern=`^[0-9]{4}-[0-9]{2}-[0-9]{2}$`
	// +kubebuilder:validation:MaxLength=10
	Date string `json:"date"`
	// rows are in the order of their namespaces, kinds and names. In a day of too many, the smallest lose their
	// kind and name, and then their namespace, and are added up. The day's total stays exact.
	// +required
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=512
	Rows []UsageRow `json:"rows"`
}

// UsageRow is what one workload, pod, request or proxy used in a day. A device is there under each of its
// names, such as nvidia.com/gpu and gpuclass.usher.dev/h100.
type UsageRow struct {
	UsageOwner `json:",inline"`
	// used has the resource-seconds of pods on nodes, and of proxies.
	// +optional
	// +kubebuilder:validation:MaxProperties=160
	Used map[corev1.ResourceName]resource.Quantity `json:"used,omitempty"`
	// idle has the resource-seconds that were reserved, and that no pod had.
	// +optional
	// +kubebuilder:validation:MaxProperties=160
	Idle map[corev1.ResourceName]resource.Quantity `json:"idle,omitempty"`
}

// UsageOwner says whose a row is.
type UsageOwner struct {
	// namespace is empty in the row of all other namespaces.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace,omitempty"`
	// kind is that of the pods' controller, or Pod, ProvisioningRequest, ResourceClaim, Proxy or ProxyPool. It is empty
	// in the row of all of a namespace's others.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Kind string `json:"kind,omitempty"`
	// name is the object's.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name,omitempty"`
	// shared means that a narrower Budget selected the namespace too, and has the same hours in its own record.
	// A sum over Budgets leaves such rows out.
	// +optional
	Shared bool `json:"shared,omitempty"`
}
