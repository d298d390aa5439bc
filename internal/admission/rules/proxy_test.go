package rules_test

import (
	"testing"

	"github.com/usher-k8s/usher/test/fixture"
)

const external = "mode: External, endpoint: {host: proxy.example.com}"

var providers = list(usher("ProxyProvider", "pods", "", "type: Kubernetes, default: true"), usher("ProxyProvider", "local", "", "type: Local"))

func proxy(spec string) string { return usher("Proxy", "p", "", spec) }

func TestAProxysProvider(t *testing.T) {
	const none = "Deny spec.provider: a Managed proxy needs a ProxyProvider, and no default was applied; "
	run(t, map[string]admission{
		"is the default one":   {stored: providers, object: proxy(""), mutated: proxy("provider: pods")},
		"or its own":           {stored: providers, object: proxy("provider: local")},
		"or a policy's choice": {policies: list("defaults: [{path: spec.provider, value: local}]"), stored: providers, object: proxy(""), mutated: proxy("provider: local")},
		"is seen by a policy that failed without it": {
			policies: list("defaults: [{path: spec.size, expression: object.spec.provider}]"), stored: providers,
			object: proxy(""), mutated: proxy("provider: pods, size: pods"),
		},
		"stays through a replace":      {stored: providers, old: proxy("provider: local"), object: proxy("port: 80"), mutated: proxy("port: 80, provider: local")},
		"is not given on an update":    {stored: providers, old: proxy(""), object: proxy("port: 80"), want: list("warning spec.provider: already broken before this update: a Managed proxy needs a ProxyProvider, and no default was applied; use one of: local, pods")},
		"nor to an External proxy":     {failing: away("ProxyProvider"), object: proxy(external)},
		"is missing with no default":   {stored: providers[1:], object: proxy(""), want: list(none + "use one of: local")},
		"or with no provider at all":   {object: proxy(""), want: list(none + "ask an administrator to create a ProxyProvider")},
		"must exist":                   {stored: providers, object: proxy("provider: far"), want: list(`Deny spec.provider: ProxyProvider "far" does not exist; use one of: local, pods`)},
		"unless the spec is unchanged": {old: proxy("provider: far"), object: usher("Proxy", "p", "labels: {a: b}", "provider: far")},
		"cannot be read": {
			failing: away("ProxyProvider"), object: proxy(""), want: list("mutation: undecided defaults for Proxy: listing ProxyProviders: the API server is away"),
		},
		"is unknown, and the rest is judged": {
			failing: unknown("ProxyProvider"), access: fixture.Granting(), object: proxy("port: 70000, credentialsSecretRef: {name: s}"),
			want: list(
				"Deny spec.port: 70000 is not a port; use a number from 1 to 65535",
				`Deny spec.credentialsSecretRef: a Managed proxy gets generated credentials; remove the reference to "s", or set mode: External`,
				"undecided built-in rules for Proxy: listing ProxyProviders: it is not in the input"),
		},
	})
}

func TestProxyRules(t *testing.T) {
	withSecret := proxy(external + ", credentialsSecretRef: {name: s}")
	run(t, map[string]admission{
		"a Secret that its author may read": {access: fixture.Granting("get /secrets team/s"), object: withSecret},
		"or may not": {
			access: fixture.Granting("get /secrets usher-system/s"), object: withSecret,
			want: list(forbidden("spec.credentialsSecretRef.name", "get secrets/s in namespace team")),
		},
		"a proxy that does not fit its kind": {
			object: proxy("provider: pods, size: [a]"), want: list("undecided built-in rules for Proxy: the object does not fit its kind: unrecognized type: string"),
		},
	})
}

func TestProxyCharge(t *testing.T) {
	const charge = " write proxies team/p; resources proxyprovider.usher.dev/pods=1 usher.dev/proxies=1"
	managed := proxy("provider: pods")
	demandsNothing := list(`validations: [{name: r, expression: "demand.resources.size() == 0", messageExpression: "demand.resources.map(k, k)[0]"}]`)
	run(t, map[string]admission{
		"a Managed proxy is one":     {budgets: oneBudget, stored: providers, object: managed, charges: list("commit" + charge)},
		"in an exempt namespace too": {exempt: list("team"), budgets: oneBudget, stored: providers, object: managed, charges: list("commit" + charge)},
		"a dry run only asks":        {budgets: oneBudget, stored: providers, object: managed, dryRun: true, charges: list("ask" + charge)},
		"a full budget": {
			budgets: oneBudget, objection: "full", stored: providers, object: managed, want: list("Deny spec: full (budget hard)"), charges: list("commit" + charge),
		},
		"a ledger that fails": {
			budgets: oneBudget, ledgerErr: fixture.ErrAway, stored: providers, object: managed,
			want: list("undecided budgets: the API server is away"), charges: list("commit" + charge),
		},
		"policies see the same demand": {
			policies: demandsNothing, budgets: oneBudget, stored: providers, object: managed,
			want: list("Deny usher.dev/proxies (policy a, rule r)"), charges: list("ask" + charge),
		},
		"an External proxy is none": {policies: demandsNothing, budgets: oneBudget, object: proxy(external)},
		"an update adds nothing":    {budgets: oneBudget, stored: providers, old: managed, object: proxy("provider: pods, port: 80")},
	})
}
