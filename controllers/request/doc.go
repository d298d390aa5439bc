// Package request carries ProvisioningRequests of every class through a restore from a backup.
//
// A restore drops the status, and a provisioner would then start over on a request that had finished.
// So the condition that finishes one is copied to an annotation, and put back from there.
package request

// +kubebuilder:rbac:groups=autoscaling.x-k8s.io,resources=provisioningrequests,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=autoscaling.x-k8s.io,resources=provisioningrequests/status,verbs=update
