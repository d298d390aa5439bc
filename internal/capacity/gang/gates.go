package gang

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// A gate cannot be added to a pod that exists, so the hand-over's is there from the start.
var gates = []string{v1alpha1.GateGang, v1alpha1.GateReservation}

var (
	gatesField = fieldpath.MustParse("spec.schedulingGates")
	nameField  = fieldpath.MustParse("name")
)

// IsGated reports whether a pod still waits for its gang's places.
func IsGated(spec *corev1.PodSpec) bool {
	return slices.Contains(spec.SchedulingGates, corev1.PodSchedulingGate{Name: v1alpha1.GateGang})
}

// OtherGate names a pod's first scheduling gate that is not a gang's, or returns "".
func OtherGate(spec *corev1.PodSpec) string {
	if others := withoutGates(spec.SchedulingGates); len(others) > 0 {
		return others[0].Name
	}
	return ""
}

// HasGates reports whether the template at a path in a workload has a gang's gates.
func HasGates(workload map[string]any, template fieldpath.Path) bool {
	list, _ := slices.Concat(template, gatesField).Get(workload).([]any)
	return !slices.ContainsFunc(gates, func(gate string) bool { return !slices.ContainsFunc(list, isNamed(gate)) })
}

// WithGates returns a workload with a gang's gates in the template at a path, after any others.
func WithGates(workload map[string]any, template fieldpath.Path) map[string]any {
	at := slices.Concat(template, gatesField)
	list, _ := at.Get(workload).([]any)
	for _, gate := range gates {
		if !slices.ContainsFunc(list, isNamed(gate)) {
			list = append(slices.Clip(list), map[string]any{"name": gate})
		}
	}
	return at.With(workload, list)
}

// WithoutGates takes back what WithGates added.
func WithoutGates(workload map[string]any, template fieldpath.Path) map[string]any {
	at := slices.Concat(template, gatesField)
	list, _ := at.Get(workload).([]any)
	if !slices.ContainsFunc(list, isNamed(v1alpha1.GateGang)) {
		return workload
	}
	list = slices.Clone(list)
	for _, gate := range gates {
		list = slices.DeleteFunc(list, isNamed(gate))
	}
	if len(list) == 0 {
		return at.With(workload, nil)
	}
	return at.With(workload, list)
}

func isNamed(name string) func(any) bool {
	return func(gate any) bool { return nameField.Get(gate) == name }
}

// withoutGates is WithoutGates for a typed pod.
func withoutGates(all []corev1.PodSchedulingGate) []corev1.PodSchedulingGate {
	return slices.DeleteFunc(slices.Clone(all), func(gate corev1.PodSchedulingGate) bool { return slices.Contains(gates, gate.Name) })
}
