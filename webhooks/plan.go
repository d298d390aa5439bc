package webhooks

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

const (
	// maxSelectors bounds the webhooks that the API server tests each request against. Needs
	// beyond it lose their selectors, which sends Usher more requests and changes no verdict.
	maxSelectors = 128
	// maxConditionSize bounds a generated match condition. A larger one is left out.
	maxConditionSize = 32 << 10
)

// target is one operation on one resource pattern.
type target struct {
	group, versions, resource string
	operation                 admissionregistrationv1.OperationType
	scope                     admissionregistrationv1.ScopeType
}

func targetsOf(rule v1alpha1.ResourceRule) []target {
	var targets []target
	for _, group := range rule.APIGroups {
		for _, resource := range rule.Resources {
			for _, operation := range rule.Operations {
				t := target{group: group, resource: resource, operation: operation, scope: cmp.Or(rule.Scope, "*")}
				t.versions = t.versionsToAskFor(rule.APIVersions)
				targets = append(targets, t)
			}
		}
	}
	return targets
}

// versionsToAskFor gives one answer for the resources whose version makes no difference, so
// that all their policies share a call.
func (t target) versionsToAskFor(versions []string) string {
	switch {
	case t.group == kinds.ProvisioningRequests.Group && t.resource == kinds.ProvisioningRequests.Resource:
		return "v1"
	case slices.Contains(versions, "*"), slices.Contains([]string{"", "apps", "batch", v1alpha1.GroupName}, t.group):
		return "*"
	}
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(versions))), ",")
}

func (t target) sharesResource(other target) bool {
	resource, _, _ := strings.Cut(t.resource, "/")
	otherResource, _, _ := strings.Cut(other.resource, "/")
	return (within(t.group, other.group) || other.group == "*") && (within(resource, otherResource) || otherResource == "*")
}

func (t target) includes(other target) bool {
	resource, subresource, _ := strings.Cut(t.resource, "/")
	otherResource, otherSubresource, _ := strings.Cut(other.resource, "/")
	return t.versions == other.versions && within(t.group, other.group) && within(resource, otherResource) &&
		within(subresource, otherSubresource) && within(t.operation, other.operation) && within(t.scope, other.scope)
}

func within[T ~string](pattern, value T) bool { return pattern == "*" || pattern == value }

// hook is one webhook of a configuration.
type hook struct {
	Blocks              bool
	Namespaces, Objects *metav1.LabelSelector
	// Versions is set on a hook that exists only because another gets the resource in other
	// versions. The API server converts an object once for each webhook.
	Versions string

	// targets is true for those that some need wants without further conditions.
	targets map[target]bool
	// expressions are those of the narrow needs.
	expressions []string
	// own are exempt from every policy, but have built-in rules.
	own []v1alpha1.ResourceRule
}

func (h *hook) id() string {
	encoded, _ := json.Marshal(h)
	return fmt.Sprintf("%.5x", sha256.Sum256(encoded))
}

func (h *hook) selective() bool { return h.Namespaces != nil || h.Objects != nil }

// always reports whether the hook calls Usher for every request of t that it selects.
func (h *hook) always(t target) bool {
	if h == nil {
		return false
	}
	for own, unconditional := range h.targets {
		if unconditional && own.includes(t) {
			return true
		}
	}
	return false
}

// planner spreads needs over as few webhooks as their failure policies and selectors allow.
type planner map[string]*hook

func plan(needs []need) []*hook {
	// Broad needs go first, since they make narrower ones unnecessary.
	breadth := func(n need) int {
		return slices.Index([]bool{!n.narrow() && n.namespaces == nil && n.objects == nil, !n.narrow(), true}, true)
	}
	slices.SortStableFunc(needs, func(a, b need) int {
		return cmp.Or(cmp.Compare(breadth(a), breadth(b)), compareBool(b.blocks, a.blocks))
	})
	hooks := planner{}
	for _, n := range needs {
		hooks.add(n)
	}
	return slices.SortedFunc(maps.Values(hooks), func(a, b *hook) int {
		return cmp.Or(compareBool(b.Blocks, a.Blocks), compareBool(a.selective(), b.selective()),
			cmp.Compare(a.Versions, b.Versions), cmp.Compare(a.id(), b.id()))
	})
}

func compareBool(a, b bool) int {
	return slices.Index([]bool{false, true}, a) - slices.Index([]bool{false, true}, b)
}

func (hooks planner) add(n need) {
	home := hook{Blocks: n.blocks, Namespaces: n.namespaces, Objects: n.objects}
	if hooks[home.id()] == nil && len(hooks) >= maxSelectors {
		home.Namespaces, home.Objects = nil, nil
	}
	// These get whatever home would, and block if it would.
	wider := []hook{home, {Blocks: true, Namespaces: home.Namespaces, Objects: home.Objects}, {Blocks: n.blocks}, {Blocks: true}}
	var candidates []*hook
	for _, h := range wider {
		candidates = append(candidates, hooks[h.id()])
	}
	for _, rule := range n.rules {
		for _, t := range targetsOf(rule) {
			exempt := review.NeverMatched(t.group, t.resource)
			if exempt && !n.builtIn || !exempt && slices.ContainsFunc(candidates, func(h *hook) bool { return h.always(t) }) {
				continue
			}
			h := hooks.hookFor(home, t)
			if exempt {
				h.own = append(h.own, ruleFor(schema.GroupResource{Group: t.group, Resource: t.resource}, t.operation))
			}
			h.targets[t] = h.targets[t] || !n.narrow()
			if n.narrow() && !slices.Contains(h.expressions, n.expression()) {
				h.expressions = append(h.expressions, n.expression())
			}
		}
	}
}

func (hooks planner) hookFor(home hook, t target) *hook {
	if h := hooks[home.id()]; h != nil {
		for other := range h.targets {
			if other.versions != t.versions && other.sharesResource(t) && !versionless(other) && !versionless(t) {
				home.Versions = t.versions
			}
		}
	}
	if hooks[home.id()] == nil {
		home.targets = map[target]bool{}
		hooks[home.id()] = &home
	}
	return hooks[home.id()]
}

// versionless reports whether any version of the target's resource will do.
func versionless(t target) bool { return t.versionsToAskFor([]string{"any"}) != "any" }

// rules gives one rule for each resource, which avoids the API server's limits on mixing wildcards.
func (h *hook) rules(only func(target) bool) []v1alpha1.ResourceRule {
	operations := map[target][]admissionregistrationv1.OperationType{}
	for t := range h.targets {
		if only(t) {
			resource := t
			resource.operation = ""
			operations[resource] = append(operations[resource], t.operation)
		}
	}
	var rules []v1alpha1.ResourceRule
	for _, t := range slices.SortedFunc(maps.Keys(operations), func(a, b target) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) }) {
		slices.Sort(operations[t])
		if operations[t][0] == "*" {
			operations[t] = operations[t][:1]
		}
		rules = append(rules, v1alpha1.ResourceRule{
			APIGroups: []string{t.group}, APIVersions: strings.Split(t.versions, ","), Resources: []string{t.resource},
			Operations: operations[t], Scope: t.scope,
		})
	}
	return rules
}

// conditions are evaluated by the API server, so they hold while Usher is down. It evaluates every
// one, so they are a single expression that starts with the likeliest to be false.
func (h *hook) conditions(exemptions review.Exemptions) []admissionregistrationv1.MatchCondition {
	notExempt := exemptions.Condition()
	if len(h.own) > 0 {
		notExempt += "\n || " + anyRule(h.own)
	}
	terms := []string{notExempt, review.NotBookkeeping}
	if wanted := h.wanted(); wanted != "" {
		terms = slices.Insert(terms, 0, wanted)
	}
	return []admissionregistrationv1.MatchCondition{{Name: "judged-by-usher", Expression: "(" + strings.Join(terms, ")\n&& (") + ")"}}
}

// wanted is CEL for what the hook's needs ask beyond its rules. It is empty if they ask nothing
// more, or nothing that the API server would accept.
func (h *hook) wanted() string {
	if len(h.expressions) == 0 {
		return ""
	}
	expressions := h.expressions
	if broad := h.rules(func(t target) bool { return h.targets[t] }); len(broad) > 0 {
		expressions = append([]string{anyRule(broad)}, expressions...)
	}
	if wanted := strings.Join(expressions, "\n || "); len(wanted) <= maxConditionSize && policy.FitsWebhook("(("+wanted+") && true)") {
		return wanted
	}
	return ""
}
