package store

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"testing"

	"github.com/usher-k8s/usher/internal/egress/proxy/guard"
	"github.com/usher-k8s/usher/test/charttest"
)

func TestTagsRangesAndDigestsResolveInARegistryAndThenInTheCache(t *testing.T) {
	charttest.Isolate(t)
	registry := &charttest.Registry{}
	server, digests := charttest.Serve(t, registry), map[string]string{}
	for _, tag := range []string{"1.2.0", "1.10.0", "v2.0.0", "3.0.0-rc.1", "0.1.0_a", "9", "latest", "my_branch"} {
		digests[tag] = registry.Push("team/app", tag, archiveOf(tag))
	}
	app := func(version, digest string) Reference {
		return Reference{Repository: "oci://" + server.Host() + "/team/app", Version: version, Digest: digest, PlainHTTP: true}
	}
	refs := map[Reference]string{
		app("", ""): "v2.0.0", app("1.x", ""): "1.10.0", app("1.2.0", ""): "1.2.0", app("2.0.0", ""): "v2.0.0", app("0.1.0+a", ""): "0.1.0_a", app("0.1.0_a", ""): "0.1.0_a",
		app("9", ""): "9", app("latest", ""): "latest", app("my_branch", ""): "my_branch", app("1.2.0", digests["3.0.0-rc.1"]): "3.0.0-rc.1",
		{Repository: "oci://" + server.Host() + "/team", Name: "app", Version: "~1.2", PlainHTTP: true}: "1.2.0",
	}
	online := pulling(t)
	for ref, want := range refs {
		expect(t, online, ref, want)
	}
	expect(t, online, app("4.0.0", ""), "has no such chart or version")
	expect(t, online, app("main", ""), "404 Not Found")
	expect(t, online, app("no such tag", ""), "cannot have that name or tag")
	server.Requests()
	for ref, want := range refs {
		expect(t, &Store{Dir: online.Dir}, ref, want)
	}
	expect(t, &Store{Dir: online.Dir, Pull: true}, app("", digests["3.0.0-rc.1"]), "3.0.0-rc.1")
	expectPaths(t, server)

	registry.Push("team/app", "latest", archiveOf("moved"))
	expect(t, &Store{Dir: online.Dir, Pull: true}, app("latest", ""), "moved")
}

func TestARegistrysContentIsVerified(t *testing.T) {
	charttest.Isolate(t)
	registry := &charttest.Registry{}
	repository := "oci://" + charttest.Serve(t, registry).Host() + "/app"
	registry.Push("app", "layer", archiveOf("one"))
	registry.Replace(registry.Put(archiveOf("one")), archiveOf("two"))
	registry.Replace(registry.Push("app", "manifest", archiveOf("three")), []byte("{}"))
	registry.Tag("app", "image", []byte(`{"layers": [{"mediaType": "application/vnd.oci.image.layer.v1.tar+gzip"}]}`))
	for tag, want := range map[string]string{"layer": "does not have the digest", "manifest": "does not have the digest", "image": "other than a Helm chart"} {
		expect(t, pulling(t), Reference{Repository: repository, Version: tag, PlainHTTP: true}, want)
	}
}

// leadingTo resolves every name to an address that is reserved for documentation, and connects it to a server on loopback.
func leadingTo(server *charttest.Server) guard.Network {
	return guard.Network{
		Resolve: func(context.Context, string, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr("192.0.2.1")}, nil
		},
		Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, server.Host())
		},
	}
}

// pullingOver returns a Store that has only this network, and a proxy if one is named.
func pullingOver(t *testing.T, network guard.Network, proxy string) *Store {
	t.Helper()
	s := pulling(t)
	s.client = newClient(network)
	s.client.proxy = http.ProxyURL(nil)
	if proxy != "" {
		s.client.proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: proxy})
	}
	return s
}

func TestARegistrysLoginNeedsTLS(t *testing.T) {
	charttest.Isolate(t)
	registry := &charttest.Registry{Password: "hunter2"}
	registry.Push("app", "1.0.0", archiveOf("app"))
	// An index may lead to a registry.
	both := http.NewServeMux()
	both.Handle("/", registry)
	both.Handle("/index.yaml", pages{"/index.yaml": indexOf("oci://example.com/app:1.0.0")})
	secure, plain := charttest.ServeTLS(t, both), charttest.Serve(t, registry)
	trusting := func() *Store {
		s := pullingOver(t, leadingTo(secure), "")
		s.client.shared.Transport = s.client.transport(secure.Client().Transport.(*http.Transport).TLSClientConfig)
		return s
	}
	// The test server's certificate is for example.com.
	ref := Reference{Repository: "oci://example.com/app", Version: "1.0.0"}
	expect(t, trusting(), ref, "401 Unauthorized; check the name, or log in with `helm registry login`")

	login := func(text string) {
		writeConfig(t, "HELM_REGISTRY_CONFIG", fmt.Sprintf(`{"auths": {"example.com": {"auth": %q}}}`, base64.StdEncoding.EncodeToString([]byte(text))))
	}
	login("hunter2")
	expect(t, trusting(), ref, "login cannot be read")
	login("me:hunter2!")
	expect(t, trusting(), ref, "401 Unauthorized")
	login("me:hunter2")
	expect(t, trusting(), ref, "app")
	expect(t, trusting(), Reference{Repository: "oci://other.example.com/app", Version: "1.0.0"}, "401 Unauthorized")

	expect(t, trusting(), Reference{Repository: "https://example.com", Name: "app"}, "app")

	expect(t, pullingOver(t, leadingTo(plain), ""), ref, "does not use TLS")
	ref.PlainHTTP = true
	expect(t, pullingOver(t, leadingTo(plain), ""), ref, "401 Unauthorized")
	for _, r := range plain.Requests() {
		if sent := r.Header.Get("Authorization"); sent != "" {
			t.Errorf("%s was sent in clear", sent)
		}
	}
}

// No address in this test is dialled: the network is a stand-in that opens nothing.
func TestMetadataAddressesAreNeverDialled(t *testing.T) {
	charttest.Isolate(t)
	for address, allowed := range map[string]bool{
		"169.254.169.254": false, "::ffff:169.254.170.2": false, "64:ff9b::a9fe:a9fe": false, "fe80::1%eth0": false, "fd00:ec2::254": false,
		"100.100.100.200": false, "168.63.129.16": false, "0.0.0.0": false, "224.0.0.1": false,
		"10.0.0.1": true, "fd12::1": true, "127.0.0.1": true, "192.0.2.1": true,
	} {
		network := guard.Network{
			Resolve: func(_ context.Context, _, host string) ([]netip.Addr, error) {
				if host == "proxy.invalid" {
					return []netip.Addr{netip.MustParseAddr("192.0.2.2")}, nil
				}
				return []netip.Addr{netip.MustParseAddr(address)}, nil
			},
			Dial: func(_ context.Context, _, address string) (net.Conn, error) {
				if !allowed {
					t.Errorf("%s was dialled", address)
				}
				return nil, &net.OpError{Op: "dial", Err: errors.New("a stand-in")}
			},
		}
		want := map[bool]string{false: "link-local or metadata address", true: "cannot be reached"}[allowed]
		for _, proxy := range []string{"", "proxy.invalid:3128"} {
			for _, repository := range []string{"http://charts.invalid", "oci://charts.invalid"} {
				expect(t, pullingOver(t, network, proxy), Reference{Repository: repository, Name: "app"}, want)
			}
		}
	}
}

func TestAProxyResolvesWhatThisMachineCannot(t *testing.T) {
	charttest.Isolate(t)
	proxy := charttest.Serve(t, repositoryOf("1.0.0"))
	network := leadingTo(proxy)
	network.Resolve = func(context.Context, string, string) ([]netip.Addr, error) {
		return nil, &net.DNSError{IsNotFound: true}
	}
	expect(t, pullingOver(t, network, proxy.Host()), Reference{Repository: "http://charts.invalid/stable", Name: "app"}, "app1.0.0")
	expect(t, pullingOver(t, network, ""), Reference{Repository: "http://charts.invalid/stable", Name: "app"}, "does not resolve")
	proxy.Requests()
	for _, host := range []string{"metadata.google.internal", "0xa9fea9fe"} {
		expect(t, pullingOver(t, network, proxy.Host()), Reference{Repository: "http://" + host, Name: "app"}, "link-local or metadata address")
	}
	expectPaths(t, proxy)
}
