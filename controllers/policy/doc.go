// Package policy keeps the Ready condition of Policies.
package policy

// +kubebuilder:rbac:groups=usher.dev,resources=policies,verbs=get;list;watch
// +kubebuilder:rbac:groups=usher.dev,resources=policies/status,verbs=patch
