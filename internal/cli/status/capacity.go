package status

import (
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
)

// Budget is one limit of a Budget.
type Budget struct {
	Name     string `json:"name"`
	Resource string `json:"resource"`
	// Used is nil until it is counted.
	Used  *resource.Quantity `json:"used"`
	Limit resource.Quantity  `json:"limit"`
	// Problem says why the budget is not Ready.
	Problem string `json:"problem,omitempty"`
}

// GPUClass is the capacity of a GPUClass. Its counts are nil until the controller has made them.
type GPUClass struct {
	Name           string `json:"name"`
	Resource       string `json:"resource"`
	Total          *int64 `json:"total"`
	Free           *int64 `json:"free"`
	MaxFreePerNode *int64 `json:"maxFreePerNode"`
	// Problem says why the class is not Ready.
	Problem string `json:"problem,omitempty"`
}

func budgetOf(b *v1alpha1.Budget) (limits []Budget) {
	for _, name := range budget.Limited(b) {
		line := Budget{Name: b.Name, Resource: string(name), Limit: b.Spec.Limits[name], Problem: problem(b.Status.Conditions, b.Generation)}
		if used, counted := b.Status.Used[name]; counted || b.Status.ObservedGeneration == b.Generation {
			line.Used = &used
		}
		limits = append(limits, line)
	}
	return limits
}

func gpuClassOf(c *v1alpha1.GPUClass) GPUClass {
	return GPUClass{
		Name: c.Name, Resource: string(c.Spec.ResourceName), Problem: problem(c.Status.Conditions, c.Generation),
		Total: c.Status.Total, Free: c.Status.Free, MaxFreePerNode: c.Status.MaxFreePerNode,
	}
}

func problem(conditions []metav1.Condition, generation int64) string {
	switch ready := currentReady(conditions, generation); {
	case ready == nil:
		return "waiting for " + usherController
	case ready.Status != metav1.ConditionTrue:
		return ready.Reason + ": " + ready.Message
	}
	return ""
}

// currentReady is nil unless Ready describes this generation.
func currentReady(conditions []metav1.Condition, generation int64) *metav1.Condition {
	if ready := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady); ready != nil && ready.ObservedGeneration == generation {
		return ready
	}
	return nil
}
