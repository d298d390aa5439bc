// Package license copies the vGPU licence of each GPUClass into the namespaces that it selects.
//
// A copy is known by its name and its Secret type. A type is fixed at creation, so no edit can turn
// a tenant's Secret into a copy, or take a copy out of Usher's care.
//
// No token is cached, and nothing derived from one is stored or logged: each pass reads the source
// and the copy, and compares them.
package license

// +kubebuilder:rbac:roleName=usher-gpu-classes,groups=usher.dev,resources=gpuclasses,verbs=get;list;watch
// +kubebuilder:rbac:roleName=usher-gpu-classes,groups="",resources=namespaces,verbs=list;watch
// +kubebuilder:rbac:roleName=usher-gpu-classes,groups="",resources=secrets,verbs=create;update
// +kubebuilder:rbac:roleName=usher-gpu-classes,groups=events.k8s.io,resources=events,verbs=create;patch

// Deleting the copies once the feature is off takes only this.
//
// +kubebuilder:rbac:roleName=usher-licenses,groups="",resources=secrets,verbs=get;list;watch;delete
