package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Period is the time after which a Budget's hours come back.
//
// +kubebuilder:validation:Enum=Month;Week;Day
type Period string

// The periods. Each begins at midnight: a month on its first day, and a week on Monday.
const (
	PeriodMonth Period = "Month"
	PeriodWeek  Period = "Week"
	PeriodDay   Period = "Day"
)

// BudgetHours is an allowance over time.
type BudgetHours struct {
	// period is how often the hours come back.
	// +optional
	// +kubebuilder:default=Month
	Period Period `json:"period,omitempty"`
	// timeZone is the IANA name of the zone in which days begin, such as Europe/Berlin. The default is UTC.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	TimeZone string `json:"timeZone,omitempty"`
	// limits are in resource-hours, by the same names as the Budget's own. Spending them evicts nothing.
	// +required
	// +kubebuilder:validation:MinProperties=1
	// +kubebuilder:validation:MaxProperties=16
	Limits map[corev1.ResourceName]resource.Quantity `json:"limits"`
}

// BudgetHoursStatus is what has been spent of an allowance.
type BudgetHoursStatus struct {
	// since is when the period began.
	// +required
	Since metav1.Time `json:"since"`
	// until is when it ends, and the hours come back.
	// +required
	Until metav1.Time `json:"until"`
	// used is what has been spent of each limit, in resource-hours. It lags by up to two minutes.
	// +optional
	// +kubebuilder:validation:MaxProperties=16
	Used map[corev1.ResourceName]resource.Quantity `json:"used,omitempty"`
	// summary is used against limits, for kubectl get.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Summary string `json:"summary,omitempty"`
}

// ConditionHoursLow is on a Budget that has hours. It is true once 80% of any of them are spent.
const ConditionHoursLow = "HoursLow"

// The reasons of ConditionHoursLow.
const (
	ReasonHoursLeft   = "HoursLeft"
	ReasonNearlySpent = "NearlySpent"
	ReasonSpent       = "Spent"
)
