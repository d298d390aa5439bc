package webhooks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/policy/screen"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

const (
	create = admissionregistrationv1.Create
	update = admissionregistrationv1.Update
)

// need is the requests that one policy or governed kind must see.
type need struct {
	// blocks means that those requests are refused while Usher cannot be reached.
	blocks bool
	// builtIn is for a governed kind, which also sees the resources that no policy applies to.
	builtIn             bool
	namespaces, objects *metav1.LabelSelector
	rules, excluded     []v1alpha1.ResourceRule
	// conditions are CEL, and all must hold.
	conditions []string
	// screen, if set, spares Usher those of the requests that pass it.
	screen *screen.Screen

	// owners are the policy or the budgets that ask for the requests. A governed kind's own need has none.
	owners []owner
	// shares marks a need of which there are many that differ only in their namespaces.
	shares bool
}

// owner is a Policy or a Budget.
type owner struct{ kind, name string }

const (
	policyKind = "Policy"
	budgetKind = "Budget"
)

// requests is all that says which requests the need has.
func (n *need) requests() []any {
	return []any{n.namespaces, n.objects, n.rules, n.excluded, n.conditions}
}

func ownedBy(p *policy.Policy, needs ...need) []need {
	for i := range needs {
		needs[i].owners = []owner{{policyKind, p.Name}}
	}
	return needs
}

func ruleFor(resource schema.GroupResource, operations ...admissionregistrationv1.OperationType) v1alpha1.ResourceRule {
	return v1alpha1.ResourceRule{
		APIGroups: []string{resource.Group}, APIVersions: []string{"*"}, Resources: []string{resource.Resource}, Operations: operations,
	}
}

func mutatingNeeds(governed []review.Kind, in inputs) []need {
	needs := kindNeeds(governed, (*review.Kind).MutatingMatches, *in.budgets, in.workloads)
	for _, p := range in.policies.All() {
		if p.Mutates() {
			needs = append(needs, ownedBy(p, mutationNeeds(p, in.screensOf(p).Defaults)...)...)
		}
	}
	return needs
}

func mutationNeeds(p *policy.Policy, defaults *screen.Screen) []need {
	n := policyNeed(p, !p.IgnoresFailure())
	n.screen = defaults
	// Only these operations have an object to change.
	n.rules = limitOperations(n.rules, create, update)
	needs := []need{n}
	if p.CoversPodUpdates() {
		needs = append(needs, podSubresourceNeed(n, review.PodSubresources...))
	} else if p.CoversPodWrites() {
		n.blocks = false
		needs = append(needs, podSubresourceNeed(n, review.DebugSubresource))
	}
	return needs
}

// podSubresourceNeed is a policy's own need, turned to subresources of pods.
func podSubresourceNeed(own need, subresources ...string) need {
	n := need{blocks: own.blocks, namespaces: own.namespaces, objects: own.objects}
	for _, subresource := range subresources {
		n.rules = append(n.rules, ruleFor(schema.GroupResource{Resource: kinds.Pods.Resource + "/" + subresource}, update))
	}
	return n
}

func validatingNeeds(governed []review.Kind, in inputs) []need {
	needs := kindNeeds(governed, (*review.Kind).ValidatingMatches, *in.budgets, in.workloads)
	for _, p := range in.policies.All() {
		if p.Validates() {
			own := slices.Concat([]need{policyNeed(p, p.Blocks())}, podNeeds(p, in.workloads), scaleNeeds(p))
			// The others are for objects that the policy's expressions do not get as they are.
			own[0].screen = in.screensOf(p).Validations
			needs = append(needs, ownedBy(p, own...)...)
		}
	}
	return needs
}

// podNeeds are what a policy on Pods judges beside them. Its conditions are about a pod that is
// being created, and its object selector about a template, so neither narrows these.
func podNeeds(p *policy.Policy, workloads *pod.Workloads) (needs []need) {
	own := policyNeed(p, p.Blocks())
	if p.JudgesPods() {
		needs = append(needs, podSubresourceNeed(own, review.PodSubresources...))
	}
	if p.JudgesTemplates() {
		n := need{blocks: own.blocks && p.Spec.PodTemplates != v1alpha1.PodTemplatesWarn, namespaces: own.namespaces, excluded: own.excluded}
		for _, resource := range workloads.Resources() {
			n.rules = append(n.rules, ruleFor(resource, create, update))
		}
		needs = append(needs, n)
	}
	return needs
}

// scaleNeeds are the writes to /scale that a policy judges as updates. A Scale has neither its
// workload's labels nor its fields, so only Usher can tell whether the policy selects that.
func scaleNeeds(p *policy.Policy) []need {
	own := policyNeed(p, p.Blocks())
	rules := policy.ScalingRules(own.rules)
	if len(rules) == 0 {
		return nil
	}
	return []need{{
		blocks: own.blocks && p.MayRefuseScaling(), namespaces: own.namespaces, conditions: p.ScalingConditions(),
		rules: rules, excluded: append(policy.ScalingRules(own.excluded), own.excluded...),
	}}
}

func policyNeed(p *policy.Policy, blocks bool) need {
	match := &p.Spec.MatchConstraints
	n := need{
		blocks:     blocks,
		namespaces: usableSelector(match.NamespaceSelector),
		objects:    usableSelector(match.ObjectSelector),
		rules:      match.ResourceRules,
		conditions: p.WebhookConditions(),
	}
	for _, rule := range match.ExcludeResourceRules {
		if match.MatchPolicy != admissionregistrationv1.Exact || slices.Contains(rule.APIVersions, "*") {
			n.excluded = append(n.excluded, rule)
		}
	}
	return n
}

// usableSelector is nil for a selector that selects everything, and for a bad one, over which
// the API server would refuse the whole configuration.
func usableSelector(selector *metav1.LabelSelector) *metav1.LabelSelector {
	if parsed, err := metav1.LabelSelectorAsSelector(selector); err != nil || parsed.Empty() {
		return nil
	}
	return selector
}

func limitOperations(rules []v1alpha1.ResourceRule, allowed ...admissionregistrationv1.OperationType) []v1alpha1.ResourceRule {
	rules = slices.Clone(rules)
	for i, rule := range rules {
		rules[i].Operations = slices.DeleteFunc(slices.Clone(allowed), func(op admissionregistrationv1.OperationType) bool {
			return !slices.Contains(rule.Operations, op) && !slices.Contains(rule.Operations, "*")
		})
	}
	return rules
}

// narrow reports whether the need says more than a webhook's rules and selectors can.
func (n *need) narrow() bool {
	return n.screen != nil || len(n.conditions)+len(n.excluded) > 0 ||
		slices.ContainsFunc(n.rules, func(rule v1alpha1.ResourceRule) bool { return len(rule.ResourceNames) > 0 })
}

// expression is CEL for the requests of the need, selectors and screen aside.
func (n *need) expression() string {
	terms := []string{anyRule(n.rules)}
	if len(n.excluded) > 0 {
		terms = append(terms, "!"+anyRule(n.excluded))
	}
	for _, condition := range n.conditions {
		// The line break ends a trailing comment.
		terms = append(terms, "("+condition+"\n)")
	}
	return strings.Join(terms, " && ")
}

func anyRule(rules []v1alpha1.ResourceRule) string {
	// The API server compiles every condition anew when a configuration changes, so the many rules of
	// the workloads, which differ only in their one resource, become one test.
	var expressions, resources []string
	for _, rule := range rules {
		if resource, ok := onlyResource(rule); ok && len(rules) > 2 && slices.Equal(rule.Operations, rules[0].Operations) {
			resources = append(resources, resource)
		} else {
			expressions = append(expressions, ruleExpression(rule))
		}
	}
	if len(resources) > 0 {
		const resource = "request.?resource.group.orValue('') + '/' + request.resource.resource + '/' + request.?subResource.orValue('')"
		expressions = append(expressions, allOf(oneOf(resource, resources), oneOf("request.operation", rules[0].Operations)))
	}
	return "(" + strings.Join(expressions, " || ") + ")"
}

// onlyResource gives group/resource/subresource for a rule that has all of one, and nothing else.
func onlyResource(rule v1alpha1.ResourceRule) (string, bool) {
	if len(rule.APIGroups) != 1 || len(rule.Resources) != 1 || len(rule.ResourceNames) > 0 || cmp.Or(rule.Scope, "*") != "*" {
		return "", false
	}
	name, subresource, _ := strings.Cut(rule.Resources[0], "/")
	resource := rule.APIGroups[0] + "/" + name + "/" + subresource
	return resource, !strings.Contains(resource, "*")
}

func ruleExpression(rule v1alpha1.ResourceRule) string {
	const (
		resource    = "request.resource.resource"
		subresource = "request.?subResource.orValue('')"
		// A deletecollection has no name, though each object that it deletes has one.
		objectName = "(request.?name.orValue('') == '' && oldObject != null ? oldObject.?metadata.name.orValue('') : request.?name.orValue(''))"
		namespaced = "(request.?namespace.orValue('') != '' && request.resource.resource != 'namespaces')"
	)
	resources := make([]string, len(rule.Resources))
	for i, pattern := range rule.Resources {
		name, sub, _ := strings.Cut(pattern, "/")
		resources[i] = allOf(oneOf(resource, []string{name}), oneOf(subresource, []string{sub}))
	}
	terms := []string{
		"(" + strings.Join(resources, " || ") + ")",
		oneOf("request.?resource.group.orValue('')", rule.APIGroups),
		oneOf("request.operation", rule.Operations),
	}
	if len(rule.ResourceNames) > 0 {
		terms = append(terms, objectName+" in "+review.CELList(rule.ResourceNames))
	}
	switch rule.Scope {
	case admissionregistrationv1.NamespacedScope:
		terms = append(terms, namespaced)
	case admissionregistrationv1.ClusterScope:
		terms = append(terms, "!"+namespaced)
	}
	return allOf(terms...)
}

func oneOf[T ~string](expression string, values []T) string {
	if slices.Contains(values, "*") {
		return "true"
	}
	return fmt.Sprintf("%s in %s", expression, review.CELList(values))
}

func allOf(terms ...string) string {
	terms = slices.DeleteFunc(terms, func(term string) bool { return term == "true" })
	if len(terms) == 0 {
		return "true"
	}
	return strings.Join(terms, " && ")
}
