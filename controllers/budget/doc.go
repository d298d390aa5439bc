// Package budget keeps the status of Budgets: it counts what is stored, removes the pending charges
// of writes that have landed or no longer can, and ends the requests whose owners have finished.
package budget

// Each watched kind declares the right to watch it.
//
// +kubebuilder:rbac:groups=usher.dev,resources=budgets,verbs=get;list;watch
// +kubebuilder:rbac:groups=usher.dev,resources=budgets/status,verbs=update
