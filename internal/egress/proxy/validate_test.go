package proxy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

func lines(errs field.ErrorList) []string {
	var out []string
	for _, err := range errs {
		out = append(out, err.Field+": "+err.Detail)
	}
	return out
}

func named(name string, spec v1alpha1.ProxyProviderSpec) v1alpha1.ProxyProvider {
	return v1alpha1.ProxyProvider{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
}

func deleting(pp v1alpha1.ProxyProvider) v1alpha1.ProxyProvider {
	pp.DeletionTimestamp = new(metav1.Now())
	return pp
}

func external(host string) v1alpha1.ProxySpec {
	return v1alpha1.ProxySpec{Mode: v1alpha1.ProxyModeExternal, Endpoint: &v1alpha1.ProxyEndpoint{Host: host}}
}

var providers = []v1alpha1.ProxyProvider{
	named("local", v1alpha1.ProxyProviderSpec{}),
	named("cloud", v1alpha1.ProxyProviderSpec{Locations: []string{"fsn1", "hel1"}, Sizes: []string{"cx22"}}),
	deleting(named("old", v1alpha1.ProxyProviderSpec{})),
}

var proxyCases = map[string]struct {
	spec v1alpha1.ProxySpec
	want []string
}{
	"managed": {spec: v1alpha1.ProxySpec{
		Provider: "cloud", Port: 65535, Location: "hel1", Size: "cx22",
		AllowedSources:      []string{"203.0.113.0/24", "2001:db8::/32", "0.0.0.0/0"},
		AllowedDestinations: []string{"example.com", ".example.org", "localhost"},
	}},
	"a provider with no lists allows anything": {spec: v1alpha1.ProxySpec{Provider: "local", Location: "a", Size: "b"}},
	"no provider": {want: []string{
		"spec.provider: a Managed proxy needs a ProxyProvider, and no default was applied; use one of: cloud, local",
	}},
	"misspelt provider": {v1alpha1.ProxySpec{Provider: "lcoal"}, []string{
		`spec.provider: ProxyProvider "lcoal" does not exist; use one of: cloud, local`,
	}},
	"provider being deleted": {v1alpha1.ProxySpec{Provider: "old"}, []string{
		`spec.provider: ProxyProvider "old" is being deleted; use one of: cloud, local`,
	}},
	"unknown mode": {v1alpha1.ProxySpec{Mode: "managed"}, []string{`spec.mode: "managed" is not a mode; use Managed or External`}},
	"managed, all wrong": {v1alpha1.ProxySpec{
		Provider: "cloud", Port: 65536, Location: "mars", Size: "huge",
		Endpoint: &v1alpha1.ProxyEndpoint{Host: "h"}, CredentialsSecretRef: &v1alpha1.SecretReference{Name: "s"},
	}, []string{
		"spec.port: 65536 is not a port; use a number from 1 to 65535",
		`spec.location: ProxyProvider "cloud" does not allow the location "mars"; use one of: fsn1, hel1`,
		`spec.size: ProxyProvider "cloud" does not allow the size "huge"; use one of: cx22`,
		`spec.endpoint: a Managed proxy gets its address from its provider; remove the endpoint "h", or set mode: External`,
		`spec.credentialsSecretRef: a Managed proxy gets generated credentials; remove the reference to "s", or set mode: External`,
	}},
	"bad sources": {v1alpha1.ProxySpec{
		Provider: "local", AllowedSources: []string{"203.0.113.7", "203.0.113.7/24", "10.0.0.0/33", "::ffff:10.0.0.0/104"},
	}, []string{
		`spec.allowedSources[0]: "203.0.113.7" is an address, not a CIDR; use 203.0.113.7/32`,
		`spec.allowedSources[1]: "203.0.113.7/24" has bits set beyond its prefix; use 203.0.113.0/24 for the network or 203.0.113.7/32 for the one address`,
		`spec.allowedSources[2]: "10.0.0.0/33" is not a CIDR; use a form such as 203.0.113.0/24 or 2001:db8::/32`,
		`spec.allowedSources[3]: "::ffff:10.0.0.0/104" is IPv4 written as IPv6, which matches no client; use a form such as 203.0.113.0/24`,
	}},
	"bad destinations": {v1alpha1.ProxySpec{
		Provider: "local", AllowedDestinations: []string{"*.example.com", "Example.com", "a.com\nallow all", "203.0.113.7"},
	}, []string{
		`spec.allowedDestinations[0]: "*.example.com" has a wildcard; use ".example.com" for the domain and every name under it`,
		`spec.allowedDestinations[1]: "Example.com" has upper-case letters; use "example.com"`,
		`spec.allowedDestinations[2]: "a.com\nallow all" is not a domain; use a form such as example.com, or .example.com to add every name under it`,
		`spec.allowedDestinations[3]: "203.0.113.7" is not a domain; use a form such as example.com, or .example.com to add every name under it`,
	}},
	"external, all wrong": {v1alpha1.ProxySpec{
		Mode: v1alpha1.ProxyModeExternal, Provider: "local", Location: "a", Size: "b",
		AllowedSources: []string{"10.0.0.0/8"}, AllowedDestinations: []string{"a.com"},
		CredentialsSecretRef: &v1alpha1.SecretReference{Name: "other/s"},
	}, []string{
		`spec.provider: an External proxy has no provider; remove "local", or set mode: Managed`,
		`spec.location: an External proxy has no location; remove "a", or set mode: Managed`,
		`spec.size: an External proxy has no size; remove "b", or set mode: Managed`,
		`spec.allowedSources: Usher cannot hold an External proxy to ["10.0.0.0/8"]; remove the list, or set mode: Managed`,
		`spec.allowedDestinations: Usher cannot hold an External proxy to ["a.com"]; remove the list, or set mode: Managed`,
		"spec.endpoint: an External proxy needs an endpoint; set endpoint.host, or set mode: Managed",
		`spec.credentialsSecretRef.name: "other/s" is not the name of a Secret; use lower-case letters, digits, '-' and '.', with no namespace`,
	}},
	"external, reading its own output": {v1alpha1.ProxySpec{
		Mode: v1alpha1.ProxyModeExternal, Endpoint: &v1alpha1.ProxyEndpoint{Host: "h", Port: -1},
		CredentialsSecretRef: &v1alpha1.SecretReference{Name: "crawler-proxy"},
	}, []string{
		"spec.endpoint.port: -1 is not a port; use a number from 1 to 65535",
		`spec.credentialsSecretRef.name: "crawler-proxy" is the Secret that Usher writes for this Proxy; keep the credentials under another name`,
	}},
	"a password in the host is not repeated": {external("http://me:hunter2@h:80"), []string{
		`spec.endpoint.host: "***@h:80" holds credentials; give only the host here, and the rest in credentialsSecretRef`,
	}},
}

func TestValidate(t *testing.T) {
	for name, c := range proxyCases {
		t.Run(name, func(t *testing.T) {
			p := &v1alpha1.Proxy{ObjectMeta: metav1.ObjectMeta{Name: "crawler"}, Spec: c.spec}
			if diff := cmp.Diff(c.want, lines(Validate(p, providers))); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestCloudProxies(t *testing.T) {
	for _, c := range []struct {
		defaults, sources []string
		port              int32
		want              []string
	}{
		{sources: []string{"2001:db8::/32", "192.0.2.0/24"}},
		{defaults: []string{"192.0.2.0/24"}},
		{port: 22, want: []string{
			`spec.allowedSources: a proxy on EC2 has a public address, and ProxyProvider "e" has no defaultAllowedSources; ` +
				"list the CIDRs of its clients, such as 203.0.113.0/24",
			"spec.port: 22 is the server's SSH port; use another, such as 3128",
		}},
		{defaults: []string{"192.0.2.0/24"}, sources: []string{"2001:db8::/32"}, want: []string{
			`spec.allowedSources: ["2001:db8::/32"] are all IPv6, and a cloud proxy has only an IPv4 address; add an IPv4 CIDR`,
		}},
	} {
		pp := named("e", v1alpha1.ProxyProviderSpec{Type: v1alpha1.ProviderEC2, DefaultAllowedSources: c.defaults})
		p := &v1alpha1.Proxy{Spec: v1alpha1.ProxySpec{Provider: "e", AllowedSources: c.sources, Port: c.port}}
		if diff := cmp.Diff(c.want, lines(Validate(p, []v1alpha1.ProxyProvider{pp}))); diff != "" {
			t.Error(diff)
		}
	}
}

func TestHosts(t *testing.T) {
	for host, valid := range map[string]bool{
		"proxy.example.com": true, "Proxy.Example.com": true, "squid": true, "203.0.113.7": true, "2001:db8::1": true,
		"": false, "http://h": false, "h:3128": false, "[2001:db8::1]": false, "fe80::1%eth0": false, "10.0.0.256": false,
		"0.0.0.0": false, "224.0.0.1": false, "a..b": false, "a b": false, strings.Repeat("a", 64) + ".com": false,
	} {
		if errs := Validate(&v1alpha1.Proxy{Spec: external(host)}, nil); (len(errs) == 0) != valid {
			t.Errorf("host %q: got %v, want valid=%t", host, errs, valid)
		}
	}
}

func TestNameLeavesRoomForTheSecret(t *testing.T) {
	for length, want := range map[int][]string{
		247: nil,
		248: {"metadata.name: has 248 characters, too many to name the Secret <name>-proxy; use at most 247"},
	} {
		p := &v1alpha1.Proxy{ObjectMeta: metav1.ObjectMeta{Name: strings.Repeat("a", length)}, Spec: external("h")}
		if diff := cmp.Diff(want, lines(Validate(p, nil))); diff != "" {
			t.Error(diff)
		}
	}
}

func TestProviderAdvice(t *testing.T) {
	if got, want := providerAdvice(nil), "ask an administrator to create a ProxyProvider"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	var many []v1alpha1.ProxyProvider
	for i := range 13 {
		many = append(many, named(fmt.Sprintf("p%02d", i), v1alpha1.ProxyProviderSpec{}))
	}
	if got := providerAdvice(many); !strings.HasSuffix(got, "p09, and 3 more") {
		t.Errorf("got %q, want ten names and a count", got)
	}
}

func TestNoProxy(t *testing.T) {
	for value, want := range map[string]string{
		"redis": "", ".corp.test": "", "10.0.0.1": "", "10.0.0.0/8": "", "fd00::1": "",
		"*.corp.test": "wildcard", "*": "not a domain", "a,b": "not a domain", "redis:6379": "port", "[::1]": "brackets", "10.0.0.1/8": "bits set",
	} {
		got := strings.Join(lines(ValidateNoProxy(field.NewPath("noProxy"), []string{value})), "")
		if !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%s: got %q, want %q", value, got, want)
		}
	}
}

func TestHealthCheck(t *testing.T) {
	for url, want := range map[string]string{
		"https://a.example.com/ok?token=hidden": "", "http://EXAMPLE.com:8080": "",
		"example.com/hidden": "not an http", "ftp://example.com": "not an http", "http://example.com:0": "not an http", "http:///hidden": "not an http",
		"https://me:hidden@example.com": "credentials", "https://notexample.com/hidden": "allowedDestinations",
	} {
		got := strings.Join(lines(ValidateHealthCheck(field.NewPath("healthCheck"), &v1alpha1.ProxyHealthCheck{URL: url}, []string{".example.com"})), "")
		if !strings.Contains(got, want) || (got == "") != (want == "") || strings.Contains(got, "hidden") {
			t.Errorf("%s: got %q, want %q", url, got, want)
		}
	}
}
