package device

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// Placement is what a pod says about the nodes that it may run on. A nil one allows any. Tolerations
// are no part of it, because an update can add them. It is stored in a request's record.
type Placement struct {
	NodeName     string                    `json:"nodeName,omitempty"`
	NodeSelector map[string]string         `json:"nodeSelector,omitempty"`
	Terms        []corev1.NodeSelectorTerm `json:"terms,omitempty"`
}

// PlacementOf shares the maps and lists of spec.
func PlacementOf(spec *corev1.PodSpec) *Placement {
	p := &Placement{NodeName: spec.NodeName, NodeSelector: spec.NodeSelector}
	if a := spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		p.Terms = a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	}
	if p.NodeName == "" && len(p.NodeSelector)+len(p.Terms) == 0 {
		return nil
	}
	return p
}

// WithoutNodeNames is p for another cluster, whose nodes may have the same names as this one's.
func (p *Placement) WithoutNodeNames() *Placement {
	if p == nil {
		return nil
	}
	rest := &Placement{NodeSelector: maps.Clone(p.NodeSelector)}
	delete(rest.NodeSelector, corev1.LabelHostname)
	for _, term := range p.Terms {
		rest.Terms = append(rest.Terms, corev1.NodeSelectorTerm{MatchExpressions: slices.DeleteFunc(slices.Clone(term.MatchExpressions),
			func(e corev1.NodeSelectorRequirement) bool { return e.Key == corev1.LabelHostname })})
	}
	if len(rest.NodeSelector)+len(rest.Terms) == 0 {
		return nil
	}
	return rest
}

// mayLandOn reports whether a pod is, or could be, on a node that has all of labels. Which nodes
// there are now rules nothing out, unless the pod names one: an autoscaler may add any other.
func (c *Catalog) mayLandOn(p *Placement, labels map[string]string) bool {
	if p == nil {
		return true
	}
	if bound := c.nodes[p.NodeName]; bound != nil {
		return bound.has(labels)
	}
	for key, value := range p.NodeSelector {
		if own, ok := labels[key]; ok && own != value || key == corev1.LabelHostname && !c.anyMayHave([]string{value}, true, labels) {
			return false
		}
	}
	return len(p.Terms) == 0 || slices.ContainsFunc(p.Terms, func(term corev1.NodeSelectorTerm) bool { return c.termAllows(term, labels) })
}

func (c *Catalog) termAllows(term corev1.NodeSelectorTerm, labels map[string]string) bool {
	for _, field := range term.MatchFields {
		if field.Key == metav1.ObjectNameField && field.Operator == corev1.NodeSelectorOpIn && !c.anyMayHave(field.Values, false, labels) {
			return false
		}
	}
	var decided corev1.NodeSelectorTerm
	for _, e := range term.MatchExpressions {
		if _, ok := labels[e.Key]; ok {
			decided.MatchExpressions = append(decided.MatchExpressions, e)
		} else if e.Key == corev1.LabelHostname && e.Operator == corev1.NodeSelectorOpIn && !c.anyMayHave(e.Values, true, labels) {
			return false
		}
	}
	if len(decided.MatchExpressions) == 0 {
		return true
	}
	selector, err := nodeaffinity.NewNodeSelector(&corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{decided}})
	return err != nil || selector.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: labels}})
}

// anyMayHave reports whether one of some nodes has all of labels, or is not known. A host name is
// known only where it is also the node's name.
func (c *Catalog) anyMayHave(names []string, areHostnames bool, labels map[string]string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		n := c.nodes[name]
		return n == nil || areHostnames && !n.has(map[string]string{corev1.LabelHostname: name}) || n.has(labels)
	})
}
