// Package reservation provisions ProvisioningRequests of Usher's reserve class.
// It holds capacity with placeholder pods that the cluster's own scheduler places,
// and hands it over to the pods that consume the request.
//
// A request has no finalizer, so it can be deleted while Usher is down. Each
// placeholder names its request, and is removed once that is found to be gone.
package reservation

// An installation brings the namespace and the PriorityClass, so there is no right to create them.
//
// +kubebuilder:rbac:roleName=usher-reservations,groups=autoscaling.x-k8s.io,resources=provisioningrequests,verbs=get;list;watch
// +kubebuilder:rbac:roleName=usher-reservations,groups=autoscaling.x-k8s.io,resources=provisioningrequests/status,verbs=update
// +kubebuilder:rbac:roleName=usher-reservations,groups="",resources=pods,verbs=create;delete,namespace=usher-reservations
// +kubebuilder:rbac:roleName=usher-reservations,groups="",resources=pods,verbs=get;list;watch;patch
// +kubebuilder:rbac:roleName=usher-reservations,groups="",resources=pods/status,verbs=patch
// +kubebuilder:rbac:roleName=usher-reservations,groups="",resources=nodes,verbs=get;list;watch
// +kubebuilder:rbac:roleName=usher-reservations,groups="",resources=namespaces,verbs=get
// +kubebuilder:rbac:roleName=usher-reservations,groups="",resources=podtemplates,verbs=get
// +kubebuilder:rbac:roleName=usher-reservations,groups=scheduling.k8s.io,resources=priorityclasses,verbs=get
// +kubebuilder:rbac:roleName=usher-reservations,groups=events.k8s.io,resources=events,verbs=create;patch
