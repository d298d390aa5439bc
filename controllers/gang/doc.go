// Package gang reserves the capacity of workloads that must start whole.
//
// For each gang it works out the places that its pods still lack, waits its turn under the budgets,
// asks for those places in a request of the reserve class, and lets the pods through once it has them
// all. It stores nothing of its own: the workload, its pods and its requests say where it stands.
package gang

// +kubebuilder:rbac:roleName=usher-reservations,groups=autoscaling.x-k8s.io,resources=provisioningrequests,verbs=create;delete
// +kubebuilder:rbac:roleName=usher-reservations,groups="",resources=podtemplates,verbs=create;delete
// +kubebuilder:rbac:roleName=usher-reservations,groups="",resources=resourcequotas,verbs=list;watch
// +kubebuilder:rbac:roleName=usher-reservations,groups=apps,resources=deployments;replicasets,verbs=get
// +kubebuilder:rbac:roleName=usher-reservations,groups=apps,resources=statefulsets,verbs=get;list;watch
// +kubebuilder:rbac:roleName=usher-reservations,groups=batch,resources=jobs,verbs=get;list;watch
// +kubebuilder:rbac:roleName=usher-reservations,groups=jobset.x-k8s.io,resources=jobsets,verbs=get;list;watch
// +kubebuilder:rbac:roleName=usher-reservations,groups=kubeflow.org,resources=mpijobs;pytorchjobs,verbs=get;list;watch
// +kubebuilder:rbac:roleName=usher-reservations,groups=leaderworkerset.x-k8s.io,resources=leaderworkersets,verbs=get;list;watch
// +kubebuilder:rbac:roleName=usher-reservations,groups=ray.io,resources=rayclusters;rayjobs,verbs=get;list;watch
// +kubebuilder:rbac:roleName=usher-reservations,groups=trainer.kubeflow.org,resources=trainjobs,verbs=get;list;watch
