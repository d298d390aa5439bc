package placeholder

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/usher-k8s/usher/internal/capacity/device"
	"github.com/usher-k8s/usher/internal/capacity/pod"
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
			// Pods with those labels may run already: those of a gang that grows, or of an earlier hand-over.
			if len(r.peers.selectedBy(term, r.own)) > 0 {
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
	for _, name := range deviceClassesIn(spec) {
		problems = append(problems, fmt.Sprintf("the resource %s comes from DRA, %s", name, WhyNotDRA))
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

// WhyNotDRA ends a sentence about devices that come from DRA.
const WhyNotDRA = "whose devices the scheduler does not keep for a nominated pod, so other pods could take them in the hand-over; " +
	"select nodes that offer the devices through a device plugin, or run the pods without a reservation"

// deviceClassesIn returns the resources of spec that name a DeviceClass.
func deviceClassesIn(spec *corev1.PodSpec) (names []corev1.ResourceName) {
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, list := range []corev1.ResourceList{c.Resources.Requests, c.Resources.Limits} {
			for name := range device.In(list) {
				if _, ok := device.ClassOf(name); ok {
					names = append(names, name)
				}
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
