// Package proxy reconciles Proxies and the ProxyProviders that they run on, and sweeps up
// instances that no Proxy owns.
//
// Nothing is created before the Proxy records that it may exist: first the finalizer, then the
// attempt number from which the instance's name derives, then the time of the create. Whatever
// acts outside the Proxy's own status first confirms that the cached Proxy is current.
package proxy

// +kubebuilder:rbac:roleName=usher-proxies,groups=usher.dev,resources=proxies;proxyproviders,verbs=get;list;watch;patch
// +kubebuilder:rbac:roleName=usher-proxies,groups=usher.dev,resources=proxies/status;proxyproviders/status,verbs=update
// +kubebuilder:rbac:roleName=usher-proxies,groups="",resources=secrets,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:roleName=usher-proxies,groups="",resources=namespaces,verbs=get
// +kubebuilder:rbac:roleName=usher-proxies,groups="",resources=nodes,verbs=list
// +kubebuilder:rbac:roleName=usher-proxies,groups="",resources=services,resourceNames=kubernetes,verbs=get
// +kubebuilder:rbac:roleName=usher-proxies,groups=networking.k8s.io,resources=servicecidrs,verbs=list
// +kubebuilder:rbac:roleName=usher-proxies,groups="",resources=pods;services,verbs=get;list;create;delete,namespace=usher-proxies
// +kubebuilder:rbac:roleName=usher-proxies,groups="",resources=pods,verbs=patch,namespace=usher-proxies
// +kubebuilder:rbac:roleName=usher-proxies,groups=events.k8s.io,resources=events,verbs=create;patch
