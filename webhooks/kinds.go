package webhooks

import (
	"iter"
	"maps"
	"path"
	"slices"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// kindNeeds are the needs of the governed kinds.
func kindNeeds(governed []review.Kind, matches func(*review.Kind) iter.Seq[review.Match], budgets budgetSet, workloads *pod.Workloads) []need {
	var always, perBudget []need
	for i := range governed {
		for m := range matches(&governed[i]) {
			n := need{blocks: !m.Optional, builtIn: true, objects: m.Objects, conditions: m.Conditions, rules: rulesOf(m, workloads)}
			if m.PerBudget == nil {
				always = append(always, n)
			} else {
				perBudget = append(perBudget, budgetNeeds(n, m.PerBudget, budgets)...)
			}
		}
	}
	return append(always, perBudget...)
}

func rulesOf(m review.Match, workloads *pod.Workloads) (rules []v1alpha1.ResourceRule) {
	if m.Workloads {
		m.Resources = slices.Concat(m.Resources, workloads.Resources())
	}
	for _, resource := range m.Resources {
		if m.Subresource == kinds.ScaleSubresource && !kinds.MayScale(resource.Group, resource.Resource) {
			continue
		}
		resource.Resource = path.Join(resource.Resource, m.Subresource)
		rule := ruleFor(resource, m.Operations...)
		if m.Version != "" {
			rule.APIVersions = []string{m.Version}
		}
		rules = append(rules, rule)
	}
	return rules
}

// budgetNeeds narrows a need to each budget.
func budgetNeeds(wide need, conditionFor func(*v1alpha1.Budget) string, budgets budgetSet) (needs []need) {
	for _, name := range slices.Sorted(maps.Keys(budgets)) {
		b, n := budgets[name], wide
		condition := conditionFor(b)
		if condition == review.Never {
			continue
		} else if condition != "" {
			n.conditions = append(slices.Clip(n.conditions), condition)
		}
		n.blocks, n.namespaces = n.blocks && budget.Denies(b), usableSelector(b.Spec.NamespaceSelector)
		n.owners, n.shares = []owner{{budgetKind, name}}, true
		needs = append(needs, n)
	}
	return needs
}
