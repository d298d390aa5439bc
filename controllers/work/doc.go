// Package work reconciles Works and the MemberClusters that they run on.
//
// The MemberCluster controller keeps a connection to each member that answers. A Work's pass
// looks at every manifest's object, records what it is about to create, applies, prunes, and then
// writes the status if it has changed. A settled pass reads only caches.
package work

// +kubebuilder:rbac:roleName=usher-member-clusters,groups=usher.dev,resources=works;memberclusters,verbs=get;list;watch;patch
// +kubebuilder:rbac:roleName=usher-member-clusters,groups=usher.dev,resources=works/status;memberclusters/status,verbs=update
// +kubebuilder:rbac:roleName=usher-member-clusters,groups="",resources=namespaces,verbs=get;list;watch
// +kubebuilder:rbac:roleName=usher-member-clusters,groups="",namespace=usher-system,resources=secrets,verbs=get;list;watch
// +kubebuilder:rbac:roleName=usher-member-clusters,groups=events.k8s.io,resources=events,verbs=create;patch
