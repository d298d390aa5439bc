package rules_test

import (
	"testing"

	"github.com/usher-k8s/usher/test/fixture"
)

func TestProxyProviderRules(t *testing.T) {
	const second = `ProxyProvider "pods" is the default already; set default: false there first, or here`
	provider := func(spec string) string { return usher("ProxyProvider", "new", "", spec) }
	cloud := provider("type: Hetzner, credentialsSecretRef: {name: s}")
	run(t, map[string]admission{
		"valid": {stored: providers, object: provider("type: Local")},
		"invalid": {
			stored: providers, object: provider("type: Local, default: true, sizes: [a, a]"),
			want: list("Deny spec.default: "+second, `Deny spec.sizes[1]: "a" is listed twice; remove one`),
		},
		"an old violation warns": {
			stored: providers, old: provider("type: Local, default: true"), object: provider("type: Local, default: true, sizes: [a]"),
			want: list("warning spec.default: already broken before this update: " + second),
		},
		"a Secret that its author may read": {access: fixture.Granting("get /secrets usher-system/s"), object: cloud},
		"or may not": {
			access: fixture.Granting(), object: cloud, want: list(forbidden("spec.credentialsSecretRef.name", "get secrets/s in namespace usher-system")),
		},
		"the others cannot be read": {
			failing: away("ProxyProvider"), object: provider("type: Hetzner"),
			want: list("undecided built-in rules for ProxyProvider: listing ProxyProviders: the API server is away"),
		},
		"a provider that does not fit its kind": {
			object: provider("type: [a]"), want: list("undecided built-in rules for ProxyProvider: the object does not fit its kind: unrecognized type: string"),
		},
	})
}
