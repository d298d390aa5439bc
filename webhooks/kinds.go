package webhooks

import (
	"iter"
	"maps"
	"path"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/selection"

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

// budgetNeeds narrows a need to each budget. Budgets that differ only in the value of one label, as
// those of teams do, share one need, and so one webhook.
func budgetNeeds(wide need, conditionFor func(*v1alpha1.Budget) string, budgets budgetSet) (needs []need) {
	type family struct {
		blocks           bool
		condition, label string
	}
	shared := map[family]*metav1.LabelSelectorRequirement{}
	for _, name := range slices.Sorted(maps.Keys(budgets)) {
		b, n := budgets[name], wide
		condition := conditionFor(b)
		if condition == review.Never {
			continue
		} else if condition != "" {
			n.conditions = append(slices.Clip(n.conditions), condition)
		}
		n.blocks, n.namespaces = n.blocks && budget.Denies(b), usableSelector(b.Spec.NamespaceSelector)

		requirements, _ := budget.Selector(b).Requirements()
		if len(requirements) == 1 && slices.Contains([]selection.Operator{selection.Equals, selection.In}, requirements[0].Operator()) {
			f, values := family{n.blocks, condition, requirements[0].Key()}, requirements[0].ValuesUnsorted()
			if in := shared[f]; in != nil {
				in.Values = slices.Compact(slices.Sorted(slices.Values(append(in.Values, values...))))
				continue
			}
			n.namespaces = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
				{Key: f.label, Operator: metav1.LabelSelectorOpIn, Values: slices.Sorted(slices.Values(values))},
			}}
			shared[f] = &n.namespaces.MatchExpressions[0]
		}
		needs = append(needs, n)
	}
	return needs
}
