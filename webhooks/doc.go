// Package webhooks serves Usher's admission webhooks, and keeps the cluster's webhook
// configurations equal to what the governed kinds and the current policies need.
//
// Every call is judged by all policies, whichever webhook of a configuration made it. So a
// denial is always complete, and a replica need not have seen the newest configuration.
package webhooks

// The webhooks write only a budget's pending charges, a policy's last failure and their Lease. Each governed kind
// declares what else it reads. ConfigMap is the one kind of parameter that needs no further right.
//
// +kubebuilder:rbac:roleName=usher-webhooks,groups=usher.dev,resources=memberclusters;policies;policyexceptions;workloadkinds,verbs=get;list;watch
// +kubebuilder:rbac:roleName=usher-webhooks,groups=usher.dev,resources=budgets,verbs=get;list;watch
// +kubebuilder:rbac:roleName=usher-webhooks,groups=usher.dev,resources=budgets/status,verbs=update
// +kubebuilder:rbac:roleName=usher-webhooks,groups=usher.dev,resources=policies/status,verbs=patch
// +kubebuilder:rbac:roleName=usher-webhooks,groups="",resources=configmaps;limitranges;namespaces,verbs=get;list;watch
// +kubebuilder:rbac:roleName=usher-webhooks,groups=networking.k8s.io,resources=ingresses,verbs=list;watch
// +kubebuilder:rbac:roleName=usher-webhooks,groups=node.k8s.io,resources=runtimeclasses,verbs=get;list;watch
// +kubebuilder:rbac:roleName=usher-webhooks,groups=authorization.k8s.io,resources=subjectaccessreviews,verbs=create
// +kubebuilder:rbac:roleName=usher-webhooks,groups="",namespace=usher-system,resources=secrets,resourceNames=usher-webhook-tls,verbs=get;list;watch
// +kubebuilder:rbac:roleName=usher-webhooks,groups=admissionregistration.k8s.io,resources=mutatingwebhookconfigurations;validatingwebhookconfigurations,resourceNames=usher,verbs=get;list;watch
// +kubebuilder:rbac:roleName=usher-webhooks,groups=coordination.k8s.io,namespace=usher-system,resources=leases,resourceNames=usher-webhooks,verbs=patch

// The registrar runs among the controllers. It may not create the configurations: RBAC cannot limit
// that by name, and an operator who deletes them means it. Its probes are dry runs of patches.
//
// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=mutatingwebhookconfigurations;validatingwebhookconfigurations,resourceNames=usher,verbs=get;list;watch;update
// +kubebuilder:rbac:groups=usher.dev,resources=budgets;policies;workloadkinds,verbs=get;list;watch
// +kubebuilder:rbac:groups=usher.dev,resources=budgets/status;policies/status;workloadkinds/status,verbs=patch
// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=validatingwebhookconfigurations,resourceNames=usher-exemptions,verbs=get;update
// +kubebuilder:rbac:groups=coordination.k8s.io,namespace=usher-system,resources=leases,verbs=create
// +kubebuilder:rbac:groups=coordination.k8s.io,namespace=usher-system,resources=leases,resourceNames=usher-webhooks,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=discovery.k8s.io,namespace=usher-system,resources=endpointslices,verbs=list
