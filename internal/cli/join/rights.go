package join

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-k8s/usher/internal/capacity/inventory"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/cli/watch"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/multicluster/work"
)

var secrets = corev1.Resource("secrets")

// usualResources are the workloads that Usher knows, and what they are sent with.
func usualResources() []schema.GroupResource {
	return append(pod.NewWorkloads().Resources(),
		kinds.Pods, kinds.ProvisioningRequests, kinds.Proxies, kinds.ProxyPools,
		corev1.Resource("configmaps"), secrets, corev1.Resource("services"), corev1.Resource("persistentvolumeclaims"),
		resourcev1.Resource("resourceclaims"), resourcev1.Resource("resourceclaimtemplates"),
		schema.GroupResource{Group: "autoscaling", Resource: "horizontalpodautoscalers"},
	)
}

// Resources finds the kinds that one or more words name on the member, and refuses those that no tenant is given.
func Resources(member watch.Catalog, words []string) (resources []schema.GroupResource, _ error) {
	found, err := member.Resolve(words)
	if err != nil {
		return nil, fmt.Errorf("--kind, on the member: %w", err)
	}
	for _, kind := range found {
		resource := schema.GroupResource{Group: kind.Group, Resource: kind.Name}
		if kind.Group == rbacv1.GroupName {
			return nil, fmt.Errorf("--kind %s would let tenants hand out rights; if you mean that, grant it with a role of your own", resource)
		} else if !kind.Namespaced {
			return nil, fmt.Errorf("--kind %s is cluster-scoped, and a tenant's rights end at its namespace; if you mean that, grant it with a role of your own", resource)
		}
		resources = append(resources, resource)
	}
	return resources, nil
}

func tenantRules(resources []schema.GroupResource) []rbacv1.PolicyRule {
	return rulesFor(resources, "get", "create", "patch", "delete")
}

// accountRules write nothing. They leave out Secrets, since a list would show every one on the member.
func accountRules(tenants []string, resources []schema.GroupResource) []rbacv1.PolicyRule {
	watched := slices.DeleteFunc(slices.Concat(resources, inventory.Reads), func(r schema.GroupResource) bool { return r == secrets })
	rules := rulesFor(watched, "list", "watch")
	// A rule with no names would let the account impersonate anyone.
	if len(tenants) == 0 {
		return rules
	}
	impersonate := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"users"}, Verbs: []string{"impersonate"}}
	for _, tenant := range tenants {
		impersonate.ResourceNames = append(impersonate.ResourceNames, work.User(tenant))
	}
	return append([]rbacv1.PolicyRule{impersonate}, rules...)
}

// rulesFor has a rule for each group, in a stable order.
func rulesFor(resources []schema.GroupResource, verbs ...string) (rules []rbacv1.PolicyRule) {
	byGroup := map[string][]string{}
	for _, r := range resources {
		byGroup[r.Group] = append(byGroup[r.Group], r.Resource)
	}
	for _, group := range sets.List(sets.KeySet(byGroup)) {
		rules = append(rules, rbacv1.PolicyRule{APIGroups: []string{group}, Resources: union(nil, byGroup[group]), Verbs: verbs})
	}
	return rules
}

// withRules returns stored with all that wanted allows. It widens a rule where that grants nothing else.
func withRules(stored, wanted []rbacv1.PolicyRule) []rbacv1.PolicyRule {
	for _, rule := range wanted {
		i := slices.IndexFunc(stored, func(s rbacv1.PolicyRule) bool {
			if !slices.Equal(s.Verbs, rule.Verbs) || !slices.Equal(s.APIGroups, rule.APIGroups) {
				return false
			} else if len(rule.ResourceNames) == 0 {
				return len(s.ResourceNames) == 0
			}
			return len(s.ResourceNames) > 0 && slices.Equal(s.Resources, rule.Resources)
		})
		if i < 0 {
			stored = append(stored, rule)
		} else {
			stored[i].Resources, stored[i].ResourceNames = union(stored[i].Resources, rule.Resources), union(stored[i].ResourceNames, rule.ResourceNames)
		}
	}
	return stored
}

// union returns stored as it is if it has all of added, and otherwise both in order.
func union(stored, added []string) []string {
	if all := sets.New(stored...); !all.HasAll(added...) {
		return sets.List(all.Insert(added...))
	}
	return stored
}
