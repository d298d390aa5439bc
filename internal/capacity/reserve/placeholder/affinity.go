package placeholder

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// maxNodeTerms bounds a product that grows exponentially with a pod's volumes.
const maxNodeTerms = 256

// rewriter makes rules about other pods mean the same for a placeholder, which
// has neither the labels nor the namespace of the pod that it stands for. It
// changes its arguments.
type rewriter struct {
	peers      peers
	owner      Owner
	own        map[string]string
	handedOver []bool
}

func (r rewriter) affinity(affinity *corev1.Affinity) *corev1.Affinity {
	if affinity == nil {
		return nil
	}
	if a := affinity.PodAffinity; a != nil {
		for i := range a.RequiredDuringSchedulingIgnoredDuringExecution {
			// The real pods mark the domain for good, while the last placeholder in it may be gone.
			if term := &a.RequiredDuringSchedulingIgnoredDuringExecution[i]; r.selectsRealPods(term) {
				r.aimAtRealPods(term)
			} else {
				r.term(term)
			}
		}
		r.preferred(a.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if a := affinity.PodAntiAffinity; a != nil {
		var extra []corev1.PodAffinityTerm
		for i := range a.RequiredDuringSchedulingIgnoredDuringExecution {
			term := &a.RequiredDuringSchedulingIgnoredDuringExecution[i]
			if r.selectsRealPods(term) {
				extra = append(extra, *term.DeepCopy())
				r.aimAtRealPods(&extra[len(extra)-1])
			}
			r.term(term)
		}
		a.RequiredDuringSchedulingIgnoredDuringExecution = append(a.RequiredDuringSchedulingIgnoredDuringExecution, extra...)
		r.preferred(a.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	return affinity
}

func (r rewriter) preferred(terms []corev1.WeightedPodAffinityTerm) {
	for i := range terms {
		r.term(&terms[i].PodAffinityTerm)
	}
}

// selectsRealPods reports whether term selects a pod set whose hand-over has begun.
func (r rewriter) selectsRealPods(term *corev1.PodAffinityTerm) bool {
	return slices.ContainsFunc(r.peers.selectedBy(term, r.own), func(i int) bool { return i < len(r.handedOver) && r.handedOver[i] })
}

func (r rewriter) term(term *corev1.PodAffinityTerm) {
	if indexes := r.peers.selectedBy(term, r.own); len(indexes) > 0 {
		*term = corev1.PodAffinityTerm{LabelSelector: r.owner.selector(indexes), TopologyKey: term.TopologyKey}
		return
	}
	r.aimAtRealPods(term)
}

// aimAtRealPods makes term go on looking for pods where the real pod would.
func (r rewriter) aimAtRealPods(term *corev1.PodAffinityTerm) {
	term.LabelSelector = withLabelKeys(term.LabelSelector, r.own, term.MatchLabelKeys, term.MismatchLabelKeys)
	term.MatchLabelKeys, term.MismatchLabelKeys = nil, nil
	if len(term.Namespaces) == 0 && term.NamespaceSelector == nil {
		term.Namespaces = []string{r.peers.namespace}
	}
}

// spread drops the constraints on other pods: a constraint counts only pods in
// its own namespace.
func (r rewriter) spread(constraints []corev1.TopologySpreadConstraint) []corev1.TopologySpreadConstraint {
	var kept []corev1.TopologySpreadConstraint
	for _, c := range constraints {
		if indexes := r.peers.matching(withLabelKeys(c.LabelSelector, r.own, c.MatchLabelKeys, nil)); len(indexes) > 0 {
			c.LabelSelector, c.MatchLabelKeys = r.owner.selector(indexes), nil
			kept = append(kept, c)
		}
	}
	return kept
}

// requireNodes narrows spec to the nodes that also match selector. Terms are
// alternatives, so each of one side is joined with each of the other.
func requireNodes(spec *corev1.PodSpec, selector *corev1.NodeSelector) error {
	if selector == nil {
		return nil
	}
	if spec.Affinity == nil {
		spec.Affinity = &corev1.Affinity{}
	}
	if spec.Affinity.NodeAffinity == nil {
		spec.Affinity.NodeAffinity = &corev1.NodeAffinity{}
	}
	affinity := spec.Affinity.NodeAffinity
	current := affinity.RequiredDuringSchedulingIgnoredDuringExecution
	if current == nil {
		affinity.RequiredDuringSchedulingIgnoredDuringExecution = selector.DeepCopy()
		return nil
	}
	if n := len(current.NodeSelectorTerms) * len(selector.NodeSelectorTerms); n > maxNodeTerms {
		return fmt.Errorf("the node affinity has %d alternatives and may have %d; use fewer nodeSelectorTerms or claims", n, maxNodeTerms)
	}
	var joined []corev1.NodeSelectorTerm
	for _, a := range current.NodeSelectorTerms {
		for _, b := range selector.NodeSelectorTerms {
			joined = append(joined, join(a, b))
		}
	}
	current.NodeSelectorTerms = joined
	return nil
}

func join(a, b corev1.NodeSelectorTerm) corev1.NodeSelectorTerm {
	// An empty term matches no node, rather than all of them.
	if len(a.MatchExpressions)+len(a.MatchFields) == 0 || len(b.MatchExpressions)+len(b.MatchFields) == 0 {
		return corev1.NodeSelectorTerm{}
	}
	return corev1.NodeSelectorTerm{
		MatchExpressions: slices.Concat(a.MatchExpressions, b.MatchExpressions),
		MatchFields:      slices.Concat(a.MatchFields, b.MatchFields),
	}
}
