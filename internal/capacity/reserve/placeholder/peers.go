package placeholder

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/usher-k8s/usher/internal/capacity/pod"
)

// peers decides which of a request's own pod sets a selector picks.
type peers struct {
	namespace       string
	namespaceLabels labels.Set
	sets            []pod.Set
}

// selectedBy returns the indexes of the pod sets that a term of a pod with the
// labels own selects.
func (p peers) selectedBy(term *corev1.PodAffinityTerm, own map[string]string) []int {
	implicit := len(term.Namespaces) == 0 && term.NamespaceSelector == nil
	if !implicit && !slices.Contains(term.Namespaces, p.namespace) && !matches(term.NamespaceSelector, p.namespaceLabels) {
		return nil
	}
	return p.matching(withLabelKeys(term.LabelSelector, own, term.MatchLabelKeys, term.MismatchLabelKeys))
}

func (p peers) matching(selector *metav1.LabelSelector) []int {
	var indexes []int
	for i, set := range p.sets {
		if set.Template != nil && matches(selector, set.Template.Labels) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func matches(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(set)
}

// withLabelKeys spells out matchLabelKeys and mismatchLabelKeys, which refer to
// labels that a placeholder does not carry.
func withLabelKeys(selector *metav1.LabelSelector, own map[string]string, match, mismatch []string) *metav1.LabelSelector {
	if selector == nil {
		return nil
	}
	selector = selector.DeepCopy()
	require := func(keys []string, op metav1.LabelSelectorOperator) {
		for _, key := range keys {
			if value, ok := own[key]; ok {
				selector.MatchExpressions = append(selector.MatchExpressions,
					metav1.LabelSelectorRequirement{Key: key, Operator: op, Values: []string{value}})
			}
		}
	}
	require(match, metav1.LabelSelectorOpIn)
	require(mismatch, metav1.LabelSelectorOpNotIn)
	return selector
}

// Unsupported describes each field of sets[index]'s template that a placeholder
// cannot stand in for, and what to do about it. Every set needs its template.
func Unsupported(namespace string, sets []pod.Set, index int) []string {
	// Admission knows a namespace only by the label that all of them have.
	known := labels.Set{corev1.LabelMetadataName: namespace}
	return peers{namespace: namespace, namespaceLabels: known, sets: sets}.unsupported(sets[index].Template)
}

func (p peers) unsupported(template *corev1.PodTemplateSpec) []string {
	var problems []string
	spec := &template.Spec
	if spec.NodeName != "" {
		problems = append(problems, fmt.Sprintf(
			"template.spec.nodeName %q bypasses the scheduler; use a nodeSelector on %s", spec.NodeName, corev1.LabelHostname))
	}
	for i, claim := range spec.ResourceClaims {
		problems = append(problems, fmt.Sprintf(
			"template.spec.resourceClaims[%d] %q is a DRA claim, which a placeholder cannot hold; ask for the device in resources.limits",
			i, claim.Name))
	}
	if spec.Affinity == nil || spec.Affinity.PodAffinity == nil {
		return problems
	}
	for i, term := range spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		if len(p.selectedBy(&term, template.Labels)) == 0 {
			problems = append(problems, fmt.Sprintf(
				"template.spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution[%d] %q selects no pod of this request; "+
					"select the labels of one of its templates, or make the term preferred",
				i, metav1.FormatLabelSelector(term.LabelSelector)))
		}
	}
	return problems
}
