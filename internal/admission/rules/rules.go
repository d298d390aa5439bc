// Package rules has what Usher itself does to each kind of object, a file for each. The webhook
// configurations, the order of an offline check and the pipeline all follow the one List.
package rules

import (
	"slices"

	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
)

// Features are the parts of Usher that an operator can switch off.
type Features struct {
	GPUClasses, Reservations, Proxies, MemberClusters bool
}

// AllFeatures is the default.
var AllFeatures = Features{GPUClasses: true, Reservations: true, Proxies: true, MemberClusters: true}

// Options are the operator's choices that the rules depend on.
type Options struct {
	Features
	// Namespace is Usher's own, which holds the Secrets that cluster-scoped kinds name.
	Namespace string
	Caps      reserve.Caps
}

// List returns the governed kinds. Those that match the same request run in this order.
func List(o Options) (list []review.Kind) {
	const always = true
	for _, entry := range []struct {
		on   bool
		kind review.Kind
	}{
		{always, policies},
		{always, policyExceptions},
		{always, workloadKinds},
		{always, budgets},
		{always, gpuClasses(o.Namespace)},
		{o.GPUClasses, gpuClassPods},
		{o.GPUClasses, gpuClassWorkloads},
		{o.Reservations, gangs},
		{!o.Reservations, gangsOff},
		{o.Reservations, gangPods},
		{always, podTemplates},
		{always, pods},
		{always, claims},
		{always, claimTemplates},
		{o.Reservations, reservationGate},
		{always, requests},
		{o.GPUClasses, gpuClassRequests},
		{!o.Reservations, reservationsOff},
		{always, provisioningClasses(o.Caps)},
		{!o.Proxies, proxiesOff},
		{always, proxies},
		{always, poolLabel},
		{!o.Proxies, proxyPoolsOff},
		{always, proxyPools},
		{always, proxyProviders(o.Namespace)},
		{!o.MemberClusters, worksOff},
		{always, works(o)},
		{always, orphanedWorks},
		{always, memberClusters(o.Namespace)},
		{always, budgetedWorkloads},
		{always, misannotatedWorkloads},
	} {
		if entry.on {
			list = append(list, entry.kind)
		}
	}
	for _, charged := range budget.Kinds {
		if !slices.ContainsFunc(list, func(k review.Kind) bool { return k.Resource == charged.GroupResource() && k.Charge != nil }) {
			list = append(list, chargedByGrowth(charged, review.Match{PerBudget: everyBudget}))
		}
	}
	return list
}
