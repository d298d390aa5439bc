// Package gpuclass writes the status of GPUClasses: how many devices each has and how many are
// free, whether its licence Secret is there, and whether another class claims the same devices.
//
// One pass serves all classes, since a node or a pod can bear on any of them. Nodes and pods are
// watched only by the leader, and only once a class exists. ResourceSlices and ResourceClaims are
// watched only once a DeviceClass serves the resource of a class.
package gpuclass

// +kubebuilder:rbac:roleName=usher-gpu-classes,groups=usher.dev,resources=gpuclasses,verbs=get;list;watch
// +kubebuilder:rbac:roleName=usher-gpu-classes,groups=usher.dev,resources=gpuclasses/status,verbs=update
// +kubebuilder:rbac:roleName=usher-gpu-classes,groups="",resources=nodes;pods,verbs=list;watch
// +kubebuilder:rbac:roleName=usher-gpu-classes,groups=resource.k8s.io,resources=deviceclasses;devicetaintrules;resourceclaims;resourceslices,verbs=list;watch
// +kubebuilder:rbac:roleName=usher-gpu-classes,groups="",resources=secrets,verbs=get;list;watch,namespace=usher-system
// +kubebuilder:rbac:roleName=usher-gpu-classes,groups=events.k8s.io,resources=events,verbs=create;patch
