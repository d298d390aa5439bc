package proxy

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

var marked = v1alpha1.ProxyProviderSpec{Type: v1alpha1.ProviderLocal, Default: true}

func TestDefaultProvider(t *testing.T) {
	for want, all := range map[string][]v1alpha1.ProxyProvider{
		"":      {named("plain", v1alpha1.ProxyProviderSpec{}), deleting(named("old", marked))},
		"only":  {named("a", v1alpha1.ProxyProviderSpec{}), named("only", marked)},
		"first": {named("second", marked), named("first", marked)},
	} {
		if got := DefaultProvider(all); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestValidateProvider(t *testing.T) {
	all := []v1alpha1.ProxyProvider{named("local", marked), deleting(named("old", marked))}
	ref := &v1alpha1.SecretReference{Name: "token"}
	for name, c := range map[string]struct {
		provider v1alpha1.ProxyProvider
		want     []string
	}{
		"the default itself":      {provider: named("local", marked)},
		"a default being deleted": {provider: deleting(named("old", marked))},
		"Hetzner":                 {provider: named("h", v1alpha1.ProxyProviderSpec{Type: v1alpha1.ProviderHetzner, CredentialsSecretRef: ref})},
		"EC2 with no Secret":      {provider: named("e", v1alpha1.ProxyProviderSpec{Type: v1alpha1.ProviderEC2})},
		"a second default": {named("new", marked), []string{
			`spec.default: ProxyProvider "local" is the default already; set default: false there first, or here`,
		}},
		"Hetzner with no Secret": {named("h", v1alpha1.ProxyProviderSpec{Type: v1alpha1.ProviderHetzner}), []string{
			"spec.credentialsSecretRef: a Hetzner provider needs an API token; name a Secret in Usher's namespace that holds one",
		}},
		"a cloud with every field": {provider: named("e", v1alpha1.ProxyProviderSpec{
			Type: v1alpha1.ProviderEC2, DefaultAllowedSources: []string{"192.0.2.0/24"}, ProbeSources: []string{"192.0.2.7/32"},
			Image: "ami-1", Endpoint: "https://ec2.example.com/v1", EC2: &v1alpha1.EC2Placement{Region: "r"},
		})},
		"a cloud, all wrong": {named("h", v1alpha1.ProxyProviderSpec{
			Type: v1alpha1.ProviderHetzner, CredentialsSecretRef: ref, EC2: &v1alpha1.EC2Placement{}, Endpoint: "https://me:hunter2@example.com",
			DefaultAllowedSources: []string{"2001:db8::/32"}, ProbeSources: []string{"192.0.2.7"},
		}), []string{
			"spec.ec2: a Hetzner provider has no use for ec2; remove it",
			`spec.probeSources[0]: "192.0.2.7" is an address, not a CIDR; use 192.0.2.7/32`,
			`spec.defaultAllowedSources: ["2001:db8::/32"] are all IPv6, and a cloud proxy has only an IPv4 address; add an IPv4 CIDR`,
			"spec.endpoint: is not the URL of an API; use a form such as https://api.example.com/v1, with no user or query",
		}},
		"Kubernetes with a cloud's fields": {named("k", v1alpha1.ProxyProviderSpec{
			Type: v1alpha1.ProviderKubernetes, Image: "squid", ProbeSources: []string{"192.0.2.7/32"}, Endpoint: "https://example.com",
		}), []string{
			"spec.probeSources: a Kubernetes provider has no use for probeSources; remove it",
			"spec.endpoint: a Kubernetes provider has no use for endpoint; remove it",
		}},
		"Local, all wrong": {named("l", v1alpha1.ProxyProviderSpec{
			Type: v1alpha1.ProviderLocal, CredentialsSecretRef: ref, Locations: []string{"a", "a"}, Sizes: []string{"s", "m", "s"},
		}), []string{
			`spec.credentialsSecretRef: a Local provider takes no credentials; remove the reference to "token"`,
			`spec.locations[1]: "a" is listed twice; remove one`,
			`spec.sizes[2]: "s" is listed twice; remove one`,
		}},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(c.want, lines(ValidateProvider(&c.provider, all))); diff != "" {
				t.Error(diff)
			}
		})
	}
}
