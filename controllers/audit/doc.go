// Package audit judges the stored objects now and then, and sums the result up in each Policy's
// status, in metrics, and in a Report for each namespace. Those are bounded, so it cannot fill etcd.
package audit

// The right to list what policies match is the installation's to give.
//
// +kubebuilder:rbac:groups=usher.dev,resources=policies;policyexceptions;gpuclasses,verbs=get;list;watch
// +kubebuilder:rbac:groups=usher.dev,resources=policies/status,verbs=patch
