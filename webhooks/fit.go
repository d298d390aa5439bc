package webhooks

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// This file has all that knows how large a configuration may be, and what it gives up to fit.

const (
	// maxConfigurationSize bounds the webhooks of one configuration, as they are stored. It leaves room
	// for the metadata within the 1.5 MiB that etcd takes by default.
	maxConfigurationSize = 1 << 20
	// maxConditionSize bounds a generated match condition. Needs with more get further webhooks.
	maxConditionSize = 32 << 10
	// longConditions is the size from which a policy gives up its conditions before the others do.
	longConditions = 2 << 10
)

// space is the room that the webhooks of a configuration have, in bytes.
type space struct {
	total int
	// perWebhook is what each gets as it is stored: the CA bundle and the secret.
	perWebhook int
}

// spaceFor leaves room for two CAs, so that a rotation neither overflows a configuration nor changes its plan.
func spaceFor(total int, caBundle []byte) space {
	const secretAndFraming = 64
	cas := max(1, bytes.Count(caBundle, []byte("-----BEGIN")))
	return space{total: total, perWebhook: max(len(caBundle), 2*len(caBundle)/cas) + secretAndFraming}
}

func (s space) usedBy(c configuration) (size int) {
	for i := range c.webhooks {
		size += c.webhooks[i].Size() + s.perWebhook
	}
	return size
}

// widening is one way in which the API server sends Usher more than a policy or budget matches. It changes
// no verdict, since Usher matches each request again. Greater ones cost more while Usher is down.
type widening int

const (
	optionalUnselected widening = iota + 1
	optionalUnconditional
	withoutLongConditions
	selectedUnconditional
	selectedPooled
	selectedByOneLabel
	unconditional
	unselected
	wholeGroups
	allGroups
)

// fallback is a step toward a smaller configuration.
type fallback struct {
	// effect completes a sentence for the owner of a need that the step changes.
	effect string
	// applies reports whether the step is for a need, and prepare gets all of those and returns the step.
	applies func(*need) bool
	prepare func([]*need) func(*need)
}

var fallbacks = [...]fallback{
	optionalUnselected: {
		"the API server calls Usher outside its selectors; no more is refused while Usher is down",
		func(n *need) bool { return !n.blocks }, each(func(n *need) { n.namespaces, n.objects = nil, nil }),
	},
	optionalUnconditional: {
		"the API server calls Usher outside its conditions; no more is refused while Usher is down",
		func(n *need) bool { return !n.blocks }, each((*need).dropConditions),
	},
	withoutLongConditions: {
		"while Usher is down, what its selectors match is refused whatever its match conditions say",
		(*need).hasLongConditions, each(func(n *need) { n.conditions = nil }),
	},
	selectedUnconditional: {
		"while Usher is down, all objects of its resources are refused in the namespaces that it selects",
		(*need).blocksSelected, each((*need).dropConditions),
	},
	selectedPooled: {
		"while Usher is down, the resources of other policies are refused too in the namespaces that it selects",
		(*need).blocksSelected, poolRules,
	},
	selectedByOneLabel: {
		"while Usher is down, its resources are refused in namespaces that match only a part of its selector",
		(*need).blocksSelected, keepOneLabel,
	},
	unconditional: {
		"while Usher is down, its resources are refused whatever its conditions and its object selector say",
		func(n *need) bool { return n.blocks && n.namespaces == nil }, each((*need).dropConditions),
	},
	unselected: {
		"while Usher is down, its resources are refused in every namespace",
		(*need).blocksSelected, each(func(n *need) { n.namespaces = nil }),
	},
	wholeGroups: {
		"the API server sends Usher every resource of its API groups, under its failure policy",
		func(n *need) bool { return !n.builtIn }, each(func(n *need) { n.editRules(func(r *v1alpha1.ResourceRule) { r.Resources = []string{"*/*"} }) }),
	},
	allGroups: {
		"the API server sends Usher every API group, under its failure policy",
		func(n *need) bool { return !n.builtIn }, each(func(n *need) { n.editRules(func(r *v1alpha1.ResourceRule) { r.APIGroups = []string{"*"} }) }),
	},
}

func each(step func(*need)) func([]*need) func(*need) {
	return func([]*need) func(*need) { return step }
}

// fit returns what build makes of the needs, after as few fall-backs as let it fit. If nothing
// fits, that is after all of them.
func (s space) fit(needs []need, build func([]need) configuration) configuration {
	try := func(steps []widening) (configuration, bool) {
		wider, widened := widen(needs, steps)
		c := build(wider)
		c.widened.addAll(widened)
		return c, s.usedBy(c) <= s.total
	}
	var steps []widening
	best, fits := try(nil)
	for step := optionalUnselected; !fits && int(step) < len(fallbacks); step++ {
		steps = append(steps, step)
		best, fits = try(steps)
	}
	// The last step was needed. Any before it may have given something up for nothing.
	for i := len(steps) - 2; fits && i >= 0; i-- {
		fewer := slices.Concat(steps[:i], steps[i+1:])
		if c, enough := try(fewer); enough {
			best, steps = c, fewer
		}
	}
	return best
}

// widen leaves alone the needs that have no owner. They are few, and every pod would feel it.
func widen(needs []need, steps []widening) ([]need, widenings) {
	needs, widened := slices.Clone(needs), widenings{}
	for _, step := range steps {
		var affected []*need
		for i := range needs {
			if len(needs[i].owners) > 0 && fallbacks[step].applies(&needs[i]) {
				affected = append(affected, &needs[i])
			}
		}
		apply := fallbacks[step].prepare(affected)
		for _, n := range affected {
			before := asKey(n.requests())
			if apply(n); asKey(n.requests()) != before {
				widened.add(n.owners, step)
			}
		}
	}
	return needs, widened
}

// widenings has the greatest widening of each policy and budget that has any.
type widenings map[owner]widening

func (w widenings) add(owners []owner, step widening) {
	for _, o := range owners {
		w[o] = max(w[o], step)
	}
}

func (w widenings) addAll(others widenings) {
	for o, step := range others {
		w[o] = max(w[o], step)
	}
}

func (n *need) blocksSelected() bool { return n.blocks && n.namespaces != nil }

func (n *need) hasLongConditions() bool {
	return !n.builtIn && len(strings.Join(n.conditions, "")) > longConditions
}

// lossOfConditions is the widening of a need whose conditions are left out.
func (n *need) lossOfConditions() widening {
	if n.blocks {
		return withoutLongConditions
	}
	return optionalUnconditional
}

func (n *need) dropConditions() {
	n.conditions, n.excluded, n.objects = nil, nil, nil
	n.editRules(func(rule *v1alpha1.ResourceRule) { rule.ResourceNames = nil })
}

// editRules works on a copy, since the rules are those of a cached policy.
func (n *need) editRules(edit func(*v1alpha1.ResourceRule)) {
	n.rules = slices.Clone(n.rules)
	for i := range n.rules {
		edit(&n.rules[i])
	}
}

// poolRules gives the needs of policies the same rules, so that their selectors can be merged.
func poolRules(needs []*need) func(*need) {
	all := &hook{targets: map[target]bool{}}
	for _, n := range needs {
		if n.builtIn {
			continue
		}
		for _, rule := range n.rules {
			for _, t := range targetsOf(rule) {
				all.targets[t] = true
			}
		}
	}
	pool := all.rules(anyTarget)
	return func(n *need) {
		if !n.builtIn {
			n.conditions, n.excluded, n.objects, n.rules, n.shares = nil, nil, nil, pool, true
		}
	}
}

// keepOneLabel cuts each namespace selector down to the label that most others ask for too, so that
// they can be merged. Of two such labels, the one with more values selects fewer namespaces.
func keepOneLabel(needs []*need) func(*need) {
	selectors := make([][]requirement, len(needs))
	for i, n := range needs {
		selectors[i] = requirementsOf(n.namespaces)
	}
	uses := labelUses(selectors)
	return func(n *need) {
		if requirements := requirementsOf(n.namespaces); len(requirements) > 1 {
			n.namespaces = &metav1.LabelSelector{MatchExpressions: []requirement{slices.MaxFunc(requirements, func(a, b requirement) int {
				return cmp.Or(compareBool(a.Operator == metav1.LabelSelectorOpIn, b.Operator == metav1.LabelSelectorOpIn),
					cmp.Compare(len(uses[a.Key].selectors), len(uses[b.Key].selectors)), cmp.Compare(len(uses[a.Key].values), len(uses[b.Key].values)))
			})}}
		}
	}
}

// isTooLarge reports whether the API server or etcd refused a write for its size. etcd's two
// errors come with no reason of their own.
func isTooLarge(err error) bool {
	return apierrors.IsRequestEntityTooLargeError(err) ||
		err != nil && (strings.Contains(err.Error(), "request is too large") || strings.Contains(err.Error(), "larger than max"))
}
