// Package budget settles the ledgers of Budgets: it counts what is stored, and removes the
// pending charges of writes that have landed or no longer can.
package budget

// Each charged kind declares the right to watch it. A request that is older than Usher is given
// its record by a patch, from its templates.
//
// +kubebuilder:rbac:groups=usher.dev,resources=budgets,verbs=get;list;watch
// +kubebuilder:rbac:groups=usher.dev,resources=budgets/status,verbs=update
// +kubebuilder:rbac:groups=autoscaling.x-k8s.io,resources=provisioningrequests,verbs=patch
// +kubebuilder:rbac:groups="",resources=namespaces;podtemplates,verbs=get;list;watch
