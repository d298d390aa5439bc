package webhooks

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy/screen"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/kube/kinds"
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

// convertedEvent is CEL for an Event that was sent to one of its two API groups, and that a webhook gets in the other. A match
// condition sees the resource that was asked for, so no other test in it would know the request.
const convertedEvent = "request.resource.resource == 'events' && request.?kind.group.orValue('') != request.?resource.group.orValue('')"

func (t target) mayBeEvents() bool {
	resource, _, _ := strings.Cut(t.resource, "/")
	return (t.group == "" || t.group == "events.k8s.io") && within(resource, "events")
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
	narrow  []narrowNeed
	// own are exempt from every policy, but have built-in rules.
	own []v1alpha1.ResourceRule
}

// narrowNeed is the part of a hook that only a match condition can describe.
type narrowNeed struct {
	*need
	expression string
	targets    []target
}

func (h *hook) id() string { return fmt.Sprintf("%.5x", sha256.Sum256([]byte(asKey(h)))) }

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

// plan returns hooks that have exactly the requests of the needs, but for the conditions that no API
// server would take. It says whose those are.
func plan(needs []need) ([]*hook, widenings) {
	ordered := mergeNeeds(needs)
	// Broad needs go first, since they make narrower ones unnecessary.
	breadth := func(n *need) int {
		return slices.Index([]bool{!n.narrow() && n.namespaces == nil && n.objects == nil, !n.narrow(), true}, true)
	}
	slices.SortStableFunc(ordered, func(a, b *need) int {
		return cmp.Or(cmp.Compare(breadth(a), breadth(b)), compareBool(b.blocks, a.blocks))
	})
	byID := planner{}
	for _, n := range ordered {
		byID.add(n)
	}
	ids := slices.SortedFunc(maps.Keys(byID), func(i, j string) int {
		a, b := byID[i], byID[j]
		return cmp.Or(compareBool(b.Blocks, a.Blocks), compareBool(a.selective(), b.selective()), cmp.Compare(a.Versions, b.Versions), cmp.Compare(i, j))
	})
	var hooks []*hook
	widened := widenings{}
	for _, id := range ids {
		hooks = append(hooks, byID[id].split(widened)...)
	}
	return mergeHooks(hooks), widened
}

// mergeNeeds joins the needs that share, and returns copies. Joining all needs would have a
// request with two policies call two webhooks.
func mergeNeeds(needs []need) []*need {
	var alone, sharing []*need
	for _, n := range needs {
		if n.shares {
			sharing = append(sharing, &n)
		} else {
			alone = append(alone, &n)
		}
	}
	return append(alone, merger[*need]{
		selector: func(n *need) **metav1.LabelSelector { return &n.namespaces },
		rest:     func(n *need) any { return []any{n.blocks, n.builtIn, n.objects, n.rules, n.excluded, n.conditions} },
		absorb:   func(into, from *need) { into.owners = slices.Concat(into.owners, from.owners) },
	}.merge(sharing)...)
}

// mergeHooks joins the hooks that ask the same of different namespaces, or of different objects.
func mergeHooks(hooks []*hook) []*hook {
	asked := map[*hook]string{}
	for _, h := range hooks {
		asked[h] = asKey([]any{h.Blocks, h.Versions, h.rules(anyTarget), h.own, h.wanted()})
	}
	hooks = merger[*hook]{
		selector: func(h *hook) **metav1.LabelSelector { return &h.Namespaces },
		rest:     func(h *hook) any { return []any{asked[h], requirementsOf(h.Objects)} },
	}.merge(hooks)
	return merger[*hook]{
		selector: func(h *hook) **metav1.LabelSelector { return &h.Objects },
		rest:     func(h *hook) any { return []any{asked[h], requirementsOf(h.Namespaces)} },
	}.merge(hooks)
}

func compareBool(a, b bool) int {
	return slices.Index([]bool{false, true}, a) - slices.Index([]bool{false, true}, b)
}

func (hooks planner) add(n *need) {
	home := hook{Blocks: n.blocks, Namespaces: n.namespaces, Objects: n.objects}
	// These get whatever home would, and block if it would.
	wider := []hook{home, {Blocks: true, Namespaces: home.Namespaces, Objects: home.Objects}, {Blocks: n.blocks}, {Blocks: true}}
	var candidates []*hook
	for _, h := range wider {
		candidates = append(candidates, hooks[h.id()])
	}
	narrow, added := n.narrow(), map[*hook][]target{}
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
			h.targets[t], added[h] = h.targets[t] || !narrow, append(added[h], t)
		}
	}
	if narrow {
		for h, targets := range added {
			h.narrow = append(h.narrow, narrowNeed{n, n.expression(), targets})
		}
	}
}

func (hooks planner) hookFor(home hook, t target) *hook {
	id := home.id()
	if h := hooks[id]; h != nil && !versionless(t) {
		for other := range h.targets {
			if other.versions != t.versions && other.sharesResource(t) && !versionless(other) {
				home.Versions = t.versions
				id = home.id()
				break
			}
		}
	}
	if hooks[id] == nil {
		home.targets = map[target]bool{}
		hooks[id] = &home
	}
	return hooks[id]
}

// versionless reports whether any version of the target's resource will do.
func versionless(t target) bool { return t.versionsToAskFor([]string{"any"}) != "any" }

func anyTarget(target) bool { return true }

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
	for _, t := range slices.SortedFunc(maps.Keys(operations), func(a, b target) int {
		return cmp.Or(cmp.Compare(a.group, b.group), cmp.Compare(a.versions, b.versions), cmp.Compare(a.resource, b.resource), cmp.Compare(a.scope, b.scope))
	}) {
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

// wanted is CEL for what the hook's needs ask beyond its rules. It is empty if they ask nothing more.
func (h *hook) wanted() string {
	expressions := h.alternatives(func(n narrowNeed) bool { return n.screen == nil })
	// Screens cost most, so they come after whatever may call Usher anyway.
	if entries, _ := h.screens(); len(entries) > 0 {
		expressions = append(expressions, screen.Condition(entries))
	}
	return strings.Join(expressions, "\n || ")
}

// alternatives are CEL for the requests of the needs with no conditions, and of some of the narrow ones.
func (h *hook) alternatives(only func(narrowNeed) bool) (expressions []string) {
	if len(h.narrow) == 0 {
		return nil
	}
	if broad := h.rules(func(t target) bool { return h.targets[t] }); len(broad) > 0 {
		expressions = append(expressions, anyRule(broad))
	}
	if len(h.rules(target.mayBeEvents)) > 0 {
		expressions = append(expressions, convertedEvent)
	}
	seen := map[string]bool{}
	for _, n := range h.narrow {
		if only(n) && !seen[n.expression] {
			expressions, seen[n.expression] = append(expressions, n.expression), true
		}
	}
	return expressions
}

// fitsOneCondition does not compile the screens again. Each is known to be accepted, and alone it may be longer than the rest.
func (h *hook) fitsOneCondition() bool {
	rest := strings.Join(h.alternatives(func(narrowNeed) bool { return true }), "\n || ")
	entries, size := h.screens()
	if len(rest) > maxConditionSize || len(entries) > 1 && size > maxSharedScreens {
		return false
	}
	return rest == "" || screen.FitsWebhook("(("+rest+") && true)") && screen.CanShare(entries)
}

// split returns hooks that have the requests of h, each with a condition that the API server accepts.
func (h *hook) split(widened widenings) []*hook {
	if h.fitsOneCondition() {
		return []*hook{h}
	}
	if broad := h.part(anyTarget, true, nil); len(broad.targets) > 0 {
		return append([]*hook{broad}, h.part(anyTarget, false, h.narrow).split(widened)...)
	}
	if half := len(h.narrow) / 2; half > 0 {
		return append(h.part(anyTarget, false, h.narrow[:half]).split(widened), h.part(anyTarget, false, h.narrow[half:]).split(widened)...)
	}
	widened.add(h.narrow[0].owners, h.narrow[0].lossOfConditions())
	h.narrow = nil
	for t := range h.targets {
		h.targets[t] = true
	}
	return []*hook{h}
}

// part returns a hook for only some targets: of the given narrow needs, and if broad is set, of the needs with no conditions.
func (h *hook) part(only func(target) bool, broad bool, narrow []narrowNeed) *hook {
	part := *h
	part.targets, part.narrow = map[target]bool{}, nil
	for _, n := range narrow {
		n.targets = slices.DeleteFunc(slices.Clone(n.targets), func(t target) bool { return !only(t) })
		for _, t := range n.targets {
			part.targets[t] = false
		}
		if len(n.targets) > 0 {
			part.narrow = append(part.narrow, n)
		}
	}
	for t, unconditional := range h.targets {
		if broad && unconditional && only(t) {
			part.targets[t] = true
		}
	}
	return &part
}
