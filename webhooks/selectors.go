package webhooks

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
)

type requirement = metav1.LabelSelectorRequirement

// requirementsOf writes a selector in one way, whichever its author chose.
func requirementsOf(selector *metav1.LabelSelector) (all []requirement) {
	if selector == nil {
		return nil
	}
	for key, value := range selector.MatchLabels {
		all = append(all, requirement{Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{value}})
	}
	for _, r := range selector.MatchExpressions {
		r.Values = slices.Compact(slices.Sorted(slices.Values(r.Values)))
		all = append(all, r)
	}
	slices.SortFunc(all, func(a, b requirement) int {
		return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Operator, b.Operator), slices.Compare(a.Values, b.Values))
	})
	return all
}

// labelUse says which of a list of selectors ask for certain values of one label, and for which.
type labelUse struct {
	selectors []int
	values    sets.Set[string]
}

func labelUses(selectors [][]requirement) map[string]labelUse {
	uses := map[string]labelUse{}
	for i, requirements := range selectors {
		for _, r := range requirements {
			if r.Operator != metav1.LabelSelectorOpIn {
				continue
			}
			use := uses[r.Key]
			if use.values == nil {
				use.values = sets.New[string]()
			}
			uses[r.Key] = labelUse{slices.Compact(append(use.selectors, i)), use.values.Insert(r.Values...)}
		}
	}
	return uses
}

// merger joins items that differ only in the values that their selectors allow for one label, as
// those of teams do. The result selects exactly what they did.
type merger[T any] struct {
	// selector points to the selector that is merged, and rest gives all else that must be equal.
	selector func(T) **metav1.LabelSelector
	rest     func(T) any
	// absorb, if set, is told of each item that goes.
	absorb func(into, from T)
}

func (m merger[T]) merge(items []T) (merged []T) {
	selectors, rests, gone := make([][]requirement, len(items)), make([]string, len(items)), make([]bool, len(items))
	for i, item := range items {
		selectors[i], rests[i] = requirementsOf(*m.selector(item)), asKey(m.rest(item))
	}
	uses := labelUses(selectors)
	// The label with the most values joins the most items.
	for _, label := range slices.SortedFunc(maps.Keys(uses), func(a, b string) int {
		return cmp.Or(cmp.Compare(len(uses[b].values), len(uses[a].values)), cmp.Compare(a, b))
	}) {
		isMerged := func(r requirement) bool { return r.Key == label && r.Operator == metav1.LabelSelectorOpIn }
		first := map[[2]string]*requirement{}
		keepers := map[*requirement]int{}
		for _, i := range uses[label].selectors {
			if gone[i] {
				continue
			}
			at := slices.IndexFunc(selectors[i], isMerged)
			family := [2]string{rests[i], asKey(slices.Concat(selectors[i][:at], selectors[i][at+1:]))}
			into := first[family]
			if into == nil {
				first[family], keepers[&selectors[i][at]] = &selectors[i][at], i
				continue
			}
			into.Values, gone[i] = append(into.Values, selectors[i][at].Values...), true
			keeper := keepers[into]
			*m.selector(items[keeper]) = &metav1.LabelSelector{MatchExpressions: selectors[keeper]}
			if m.absorb != nil {
				m.absorb(items[keeper], items[i])
			}
		}
		for r := range keepers {
			r.Values = slices.Compact(slices.Sorted(slices.Values(r.Values)))
		}
	}
	for i, item := range items {
		if !gone[i] {
			merged = append(merged, item)
		}
	}
	return merged
}

// asKey is equal for values that are.
func asKey(value any) string {
	encoded, _ := json.Marshal(value)
	return string(encoded)
}

// selectsKubeSystem goes by the one label that the namespace is sure to have.
func selectsKubeSystem(selector *metav1.LabelSelector) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return selector == nil || err == nil && parsed.Matches(labels.Set{corev1.LabelMetadataName: metav1.NamespaceSystem})
}

// withName returns a namespace selector that also requires a name to be, or not to be, the given one.
func withName(selector *metav1.LabelSelector, operator metav1.LabelSelectorOperator, name string) *metav1.LabelSelector {
	selector = cmp.Or(selector.DeepCopy(), &metav1.LabelSelector{})
	selector.MatchExpressions = append(selector.MatchExpressions, requirement{Key: corev1.LabelMetadataName, Operator: operator, Values: []string{name}})
	return selector
}
