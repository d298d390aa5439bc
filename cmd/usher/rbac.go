package main

// What the manager itself needs: the leader's Lease, and to check who asks for the metrics.
//
// +kubebuilder:rbac:groups=coordination.k8s.io,namespace=usher-system,resources=leases,verbs=create
// +kubebuilder:rbac:groups=coordination.k8s.io,namespace=usher-system,resources=leases,resourceNames=usher-controllers,verbs=get;update
// +kubebuilder:rbac:groups="",namespace=usher-system,resources=events,verbs=create;patch
// +kubebuilder:rbac:groups=authentication.k8s.io,resources=tokenreviews,verbs=create
// +kubebuilder:rbac:groups=authorization.k8s.io,resources=subjectaccessreviews,verbs=create
// +kubebuilder:rbac:roleName=usher-webhooks,groups=authentication.k8s.io,resources=tokenreviews,verbs=create
