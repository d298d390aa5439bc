package kueue

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The types of a Workload's conditions.
const (
	Admitted      = "Admitted"
	Finished      = "Finished"
	quotaReserved = "QuotaReserved"
)

// Workload is what Kueue queues for a job, a pod or a group of pods. Those are its owners.
type Workload struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Active *bool `json:"active"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
		Checks     []struct {
			Name    string `json:"name"`
			State   string `json:"state"`
			Message string `json:"message"`
		} `json:"admissionChecks"`
	} `json:"status"`
}

// Workloads lists those of a namespace.
func (r Reader) Workloads(ctx context.Context, namespace string) ([]Workload, error) {
	return list[Workload](ctx, r, "Workload", client.InNamespace(namespace))
}

// Is reports whether a condition is true.
func (w *Workload) Is(condition string) bool {
	return meta.IsStatusConditionTrue(w.Status.Conditions, condition)
}

// Obstacle is what Kueue says of a Workload that it has not admitted. It may be empty.
func (w *Workload) Obstacle() string {
	if w.Spec.Active != nil && !*w.Spec.Active {
		return "it is deactivated; set its spec.active to true"
	}
	if reserved := meta.FindStatusCondition(w.Status.Conditions, quotaReserved); reserved == nil {
		return ""
	} else if reserved.Status != metav1.ConditionTrue {
		return reserved.Message
	}
	var checks []string
	for _, check := range w.Status.Checks {
		if check.State != "Ready" {
			checks = append(checks, strings.TrimSuffix("admission check "+check.Name+" is "+check.State+": "+check.Message, ": "))
		}
	}
	return strings.Join(checks, "; ")
}
