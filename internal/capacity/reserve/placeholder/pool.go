package placeholder

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/usher-k8s/usher/internal/capacity/pod"
)

// Group is a number of like placeholders, and the nodes that they may use.
type Group struct {
	Pod   *corev1.Pod
	Count int64
	Nodes []*corev1.Node
}

// Pool counts the nodes that groups may use, and reports whether those are too few even when nothing else
// runs on them. It errs only towards enough.
func Pool(groups []Group) (nodes int, tooFew bool) {
	var asked, room corev1.ResourceList
	seen := map[string]bool{}
	for _, g := range groups {
		requests := pod.Requests(&g.Pod.Spec)
		requests[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
		asked = pod.AddResources(asked, pod.Times(requests, g.Count))
		each := map[*corev1.Node]int64{}
		for _, node := range g.Nodes {
			n := timesIn(node.Status.Allocatable, requests)
			if n == 0 {
				continue
			}
			if each[node] = n; !seen[node.Name] {
				seen[node.Name], room = true, pod.AddResources(room, node.Status.Allocatable)
			}
		}
		tooFew = tooFew || g.most(each) < g.Count
	}
	return len(seen), tooFew || !pod.Covers(room, asked)
}

// timesIn is how often requests fit in room.
func timesIn(room, requests corev1.ResourceList) int64 {
	const rounding = 1e-9
	times := float64(math.MaxInt32)
	for name, q := range requests {
		if q.Sign() > 0 {
			times = min(times, new(room[name]).AsApproximateFloat64()/q.AsApproximateFloat64()+rounding)
		}
	}
	return int64(times)
}

// most bounds how many of the group can be placed, given how many fit each node.
func (g Group) most(each map[*corev1.Node]int64) int64 {
	var most int64
	for _, n := range each {
		most += n
	}
	if len(g.Pod.Spec.Containers[0].Ports) > 0 {
		most = int64(len(each))
	}
	affinity := g.Pod.Spec.Affinity
	if affinity != nil && affinity.PodAntiAffinity != nil {
		for _, key := range g.keysOnItself(affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution) {
			domains, outside := byDomain(each, key)
			most = min(most, int64(len(domains))+outside)
		}
	}
	if affinity != nil && affinity.PodAffinity != nil {
		for _, key := range g.keysOnItself(affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) {
			domains, _ := byDomain(each, key)
			var largest int64
			for _, n := range domains {
				largest = max(largest, n)
			}
			most = min(most, largest)
		}
	}
	return most
}

// keysOnItself returns the topology keys of the terms that select the group's own placeholders.
func (g Group) keysOnItself(terms []corev1.PodAffinityTerm) (keys []string) {
	for _, term := range terms {
		if len(term.Namespaces) == 0 && term.NamespaceSelector == nil && matches(term.LabelSelector, g.Pod.Labels) && !slices.Contains(keys, term.TopologyKey) {
			keys = append(keys, term.TopologyKey)
		}
	}
	return keys
}

// byDomain sums each by the value of a node's label. outside is the sum of the nodes that lack it.
func byDomain(each map[*corev1.Node]int64, key string) (domains map[string]int64, outside int64) {
	domains = map[string]int64{}
	for node, n := range each {
		if value, ok := node.Labels[key]; ok {
			domains[value] += n
		} else {
			outside += n
		}
	}
	return domains, outside
}
