package rules_test

import (
	"fmt"
	"testing"

	"github.com/usher-k8s/usher/test/fixture"
)

func proxyPool(spec string) string { return usher("ProxyPool", "p", "", spec) }

// onProxies is a policy on Proxies with one rule.
func onProxies(fieldPath, expression string) []string {
	return list(`{matchConstraints: {resourceRules: [{apiGroups: [usher.dev], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [proxies]}]},
validations: [{name: r, fieldPath: ` + fieldPath + `, expression: "` + expression + `", message: m}]}`)
}

const vendorList = "externalSecretRef: {name: s}"

var readsList = fixture.Granting("get /secrets team/s")

func TestAPoolsReplicas(t *testing.T) {
	run(t, map[string]admission{
		"are one":               {stored: providers, object: proxyPool(""), mutated: proxyPool("replicas: 1")},
		"or none beside a list": {access: readsList, object: proxyPool(vendorList), mutated: proxyPool("replicas: 0, " + vendorList)},
		"and stay if left out":  {stored: providers, old: proxyPool("replicas: 7"), object: proxyPool(""), mutated: proxyPool("replicas: 7")},
		"are what a policy is told": {
			policies: list(`validations: [{name: r, expression: "object.kind != 'ProxyPool' || demand.resources['usher.dev/proxies'].asInteger() < 7", message: m}]`),
			stored:   providers, object: proxyPool("replicas: 7"), want: list(refusedByAll),
		},
	})
}

func TestANamespaceHasTwentyPools(t *testing.T) {
	var twenty []string
	for i := range 20 {
		twenty = append(twenty, usher("ProxyPool", fmt.Sprint("p", i), "", ""))
	}
	empty := proxyPool("replicas: 0")
	run(t, map[string]admission{
		"the twentieth":          {stored: twenty[1:], object: empty},
		"which files have":       {stored: append(list(empty), twenty[1:]...), object: empty},
		"one more":               {stored: twenty, object: empty, want: list("Deny a namespace may have 20 pools; delete one, or use another namespace")},
		"an update of any":       {stored: twenty, old: proxyPool("replicas: 1"), object: empty},
		"if they cannot be read": {failing: away("ProxyPool"), object: empty, want: list("undecided built-in rules for ProxyPool: listing ProxyPools: the API server is away")},
	})
}

func TestAPoolsMembersAreJudgedAhead(t *testing.T) {
	const refused = "Deny spec.template.size: each member: m (policy a, rule r)"
	small, large := onProxies("spec.size", "object.spec.?size.orValue('') == 'small'"), "template: {size: large}, replicas: "
	run(t, map[string]admission{
		"by the built-in rules": {
			stored: providers, object: proxyPool("replicas: 1, template: {provider: far, allowedDestinations: ['*.a.test']}"),
			want: list(
				`Deny spec.template.allowedDestinations[0]: "*.a.test" has a wildcard; use ".a.test" for the domain and every name under it`,
				`Deny spec.template.provider: ProxyProvider "far" does not exist; use one of: local, pods`),
		},
		"with no member, by those that the gateway needs": {
			object: proxyPool("replicas: 0, noProxy: [A.test], template: {provider: far, allowedSources: [10.0.0.1]}"),
			want: list(
				`Deny spec.template.allowedSources[0]: "10.0.0.1" is an address, not a CIDR; use 10.0.0.1/32`,
				`Deny spec.noProxy[0]: "A.test" has upper-case letters; use "a.test"`),
		},
		"by policies":          {policies: small, stored: providers, object: proxyPool(large + "2"), want: list(refused)},
		"after their defaults": {policies: append(small, "{matchConstraints: {resourceRules: [{apiGroups: [usher.dev], apiVersions: [v1alpha1], operations: [CREATE], resources: [proxies]}]}, defaults: [{path: spec.size, value: small}]}"), stored: providers, object: proxyPool("replicas: 2")},
		"in the author's name": {
			policies: onProxies("spec.size", "request.userInfo.username != 'alice'"), stored: providers, object: proxyPool("replicas: 1"), want: list(refused),
		},
		"when it grows":       {policies: small, stored: providers, old: proxyPool(large + "2"), object: proxyPool(large + "3"), want: list(refused)},
		"not when it shrinks": {policies: small, stored: providers, old: proxyPool(large + "2"), object: proxyPool(large + "1")},
		"when it is rotated": {
			policies: small, stored: providers, old: proxyPool(large + "2"), object: usher("ProxyPool", "p", annotations("usher.dev/rotate: now"), large+"2"), want: list(refused),
		},
		"a new label only warns of an old fault": {
			policies: small, stored: providers, old: proxyPool(large + "2"), object: usher("ProxyPool", "p", "labels: {a: b}", large+"2"),
			want: list("Warn spec.template.size: each member: already broken before this update: m (policy a, rule r)"),
		},
		"but may not make one": {
			policies: onProxies("metadata.labels", "'team' in object.metadata.labels"), stored: providers,
			old: usher("ProxyPool", "p", "labels: {team: a}", "replicas: 1"), object: proxyPool("replicas: 1"), want: list("Deny metadata.labels: each member: m (policy a, rule r)"),
		},
		"a restored pool waits for its provider": {
			object: usher("ProxyPool", "p", "finalizers: [usher.dev/proxy-pool]", "replicas: 1, template: {provider: far}"),
			want:   list("warning spec.template.provider: the restored pool waits for its ProxyProvider"),
		},
		"offline, an unknown provider is no pass": {
			failing: unknown("ProxyProvider"), object: proxyPool("replicas: 1"), want: list("undecided built-in rules for Proxy: listing ProxyProviders: it is not in the input"),
		},
	})
}

func TestAPoolsList(t *testing.T) {
	withList, mayNot := proxyPool("replicas: 0, "+vendorList), list(forbidden("spec.externalSecretRef.name", "get secrets/s in namespace team"))
	run(t, map[string]admission{
		"must be its author's to read":  {access: fixture.Granting(), object: withList, want: mayNot},
		"and that of whoever widens it": {access: fixture.Granting(), old: proxyPool("replicas: 0, template: {allowedDestinations: [a.test]}, " + vendorList), object: withList, want: mayNot},
		"but not who only scales":       {access: fixture.Granting(), stored: providers, old: withList, object: proxyPool("replicas: 2, " + vendorList)},
		"is not the pool's own Secret": {
			object: proxyPool("replicas: 0, externalSecretRef: {name: p-pool}"),
			want:   list(`Deny spec.externalSecretRef.name: "p-pool" is the Secret that Usher writes for this pool; keep the list under another name`),
		},
		"is refused where no External proxy passes": {
			policies: onProxies("spec.mode", "object.spec.mode == 'Managed'"), access: readsList, object: withList,
			want: list("Deny spec.externalSecretRef: each External member: m (policy a, rule r)"),
		},
		"is judged later where its hosts decide": {
			policies: onProxies("spec.endpoint", "object.spec.?endpoint.?host.orValue('') == 'a.test'"), access: readsList, object: withList,
			want: list("warning policy a, rule r judges each line of the list once that is read; the pool's status tells"),
		},
	})
}

func TestAPoolIsPutToItsBudgets(t *testing.T) {
	const each = " of proxyprovider.usher.dev/pods=1 usher.dev/proxies=1 at spec.replicas; "
	run(t, map[string]admission{
		"with the provider that its members will get": {
			budgets: oneBudget, objection: "full", stored: providers, object: proxyPool("replicas: 3"),
			want: list("Deny spec.replicas: full (budget hard)"), charges: list("forecast ProxyPool team/p; 3" + each + "long-running; must fit"),
		},
		"and what it had": {
			budgets: oneBudget, stored: providers, old: proxyPool("replicas: 2"), object: proxyPool("replicas: 3"),
			charges: list("forecast ProxyPool team/p; 3" + each + "before 2" + each + "long-running; must fit"),
		},
	})
}

func TestOnlyUsherMakesAProxyAMember(t *testing.T) {
	member := func(spec string) string { return usher("Proxy", "p", "labels: {usher.dev/pool: p}", spec) }
	refused := list(`Deny metadata.labels['usher.dev/pool']: marks the members that Usher creates for a ProxyPool; leave it out, and scale the pool or add to its list instead`)
	run(t, map[string]admission{
		"a tenant's create": {access: fixture.Granting(), object: member(external), want: refused},
		"or update":         {access: fixture.Granting(), old: proxy(external), object: member(external), want: refused},
		"one that keeps it": {access: fixture.Granting(), old: member(external), object: member(external + ", port: 80")},
	})
}
