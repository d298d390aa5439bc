package webhooks

import (
	"iter"
	"maps"
	"path"
	"slices"

	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/pod"
)

// kindNeeds are the needs of the governed kinds. Those that matter only under a budget come once for
// each budget.
func kindNeeds(governed []review.Kind, matches func(*review.Kind) iter.Seq[review.Match], budgets budgetSet, workloads *pod.Workloads) (needs []need) {
	var perBudget []need
	for i := range governed {
		for m := range matches(&governed[i]) {
			n := need{blocks: !m.Optional, builtIn: true, objects: m.Objects, conditions: m.Conditions}
			if m.Workloads {
				m.Resources = slices.Concat(m.Resources, workloads.Resources())
			}
			for _, resource := range m.Resources {
				resource.Resource = path.Join(resource.Resource, m.Subresource)
				n.rules = append(n.rules, ruleFor(resource, m.Operations...))
			}
			if m.PerBudget {
				perBudget = append(perBudget, n)
			} else {
				needs = append(needs, n)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(budgets)) {
		for _, n := range perBudget {
			n.blocks, n.namespaces = n.blocks && budget.Denies(budgets[name]), usableSelector(budgets[name].Spec.NamespaceSelector)
			needs = append(needs, n)
		}
	}
	return needs
}
