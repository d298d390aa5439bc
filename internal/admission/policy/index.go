package policy

import (
	"context"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/selection"
)

// index finds the few policies that could match a request, so that the others cost it nothing.
// It has their positions in a Set.
type index map[indexKey][]int

// indexKey has a resource and an operation as a rule names them.
type indexKey struct {
	resource  string
	operation admissionregistrationv1.OperationType
	label     label
}

// label is one that a policy wants the namespace to have. It is empty if there is no such label.
type label struct{ key, value string }

// someLabel is a second key for every policy that wants a label. No label has an empty key.
var someLabel = label{value: "*"}

func (x index) add(position int, p *Policy) {
	labels := p.constraints[0].wantedLabels()
	for _, rule := range p.Spec.MatchConstraints.ResourceRules {
		for _, pattern := range rule.Resources {
			resource, _, _ := strings.Cut(pattern, "/")
			for _, operation := range rule.Operations {
				for _, l := range labels {
					key := indexKey{resource, operation, l}
					x[key] = append(x[key], position)
				}
			}
		}
	}
}

// wantedLabels are the labels to index by. A namespace is selected only if it has one of them.
func (c constraints) wantedLabels() []label {
	requirements, _ := c.namespaces.Requirements()
	for _, r := range requirements {
		if r.Operator() == selection.Equals || r.Operator() == selection.In {
			labels := []label{someLabel}
			for _, value := range r.ValuesUnsorted() {
				labels = append(labels, label{r.Key(), value})
			}
			return labels
		}
	}
	return []label{{}}
}

func (x index) find(positions []int, in *Input, l label) []int {
	for _, resource := range [...]string{in.Resource.Resource, "*"} {
		for _, operation := range [...]admissionregistrationv1.OperationType{admissionregistrationv1.OperationType(in.Operation), "*"} {
			positions = append(positions, x[indexKey{resource, operation, l}]...)
		}
	}
	return positions
}

// Candidates returns, in name order, the policies that could match one of inputs.
func (s *Set) Candidates(ctx context.Context, inputs ...*Input) []*Policy {
	var positions []int
	for _, in := range inputs {
		positions = s.index.find(positions, in, label{})
		selective := s.index.find(nil, in, someLabel)
		if len(selective) == 0 {
			continue
		}
		// Without a namespace to look at, Matches has to say what becomes of each.
		namespace, _ := in.NamespaceObject(ctx)
		if namespace == nil {
			positions = append(positions, selective...)
			continue
		}
		for key, value := range namespace.Labels {
			positions = s.index.find(positions, in, label{key, value})
		}
	}
	slices.Sort(positions)
	policies := make([]*Policy, 0, len(positions))
	for _, position := range slices.Compact(positions) {
		policies = append(policies, s.all[position])
	}
	return policies
}
