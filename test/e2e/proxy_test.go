package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

func proxy(name, spec string) string {
	return fmt.Sprintf("{apiVersion: usher.dev/v1alpha1, kind: Proxy, metadata: {name: %s}, spec: {%s}}", name, spec)
}

const localProvider = "{apiVersion: usher.dev/v1alpha1, kind: ProxyProvider, metadata: {name: local}, spec: {type: Local, default: true}}"

func TestProxyAdmission(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	apply(t, ns, localProvider)

	harness.Contains(t, refuse(t, ns, proxy("bad", `provider: lcoal, endpoint: {host: a}, allowedSources: [10.0.0.0/33], allowedDestinations: ["a b"]`)),
		"4 violations", "spec.provider:", "spec.endpoint:", "spec.allowedSources[0]:", "spec.allowedDestinations[0]:")
	harness.Contains(t, refuse(t, ns, proxy("bad", "mode: External, provider: local")), "spec.endpoint:", "spec.provider:")
	harness.Contains(t, refuse(t, ns, proxy("bad", "port: 70000")), "spec.port")

	document := "---\n" + proxy("good", "")
	apply(t, ns, document)
	equal(t, "provider", field(t, ns, "proxy/good", ".spec.provider"), "local")
	// A replace conflicts with the controller's writes, so it waits for them to end.
	cluster.Run(t, "", "wait", "-n", ns, "proxy/good", "--for=condition=Ready", "--timeout=2m")
	cluster.Run(t, document, "replace", "-n", ns, "-f", "-")
	equal(t, "generation", field(t, ns, "proxy/good", ".metadata.generation"), "1")
	harness.Contains(t, refuse(t, ns, proxy("good", "mode: External, endpoint: {host: proxy.example.com}")), "immutable")
}

// This has a cluster of its own, because it kills Usher.
func TestProxyOutlivesUsher(t *testing.T) {
	t.Parallel()
	cluster := harness.NewCluster(t, controlplane.Options{}, "--proxy-poll-interval=200ms")
	ns := cluster.NewNamespace(t)
	cluster.Create(t, "", localProvider)
	cluster.Run(t, yamlStream(proxy("crawler", "")), "apply", "-n", ns, "-f", "-")
	cluster.Run(t, "", "wait", "-n", ns, "--for=condition=Ready", "proxy/crawler")
	instance := func() string {
		return cluster.Run(t, "", "get", "-n", ns, "proxy/crawler", "-o=jsonpath={.status.providerID}")
	}
	before := instance()

	var secret corev1.Secret
	if err := cluster.Client.Get(t.Context(), client.ObjectKey{Namespace: ns, Name: "crawler-proxy"}, &secret); err != nil {
		t.Fatal(err)
	}
	address, err := url.Parse(string(secret.Data["HTTPS_PROXY"]))
	if err != nil {
		t.Fatal(err)
	}
	site := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }))
	defer site.Close()
	trust := site.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	browser := &http.Client{Transport: &http.Transport{
		Proxy: http.ProxyURL(address), DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: trust, MinVersion: tls.VersionTLS12},
	}}
	fetch := func() error {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, site.URL, nil)
		response, err := browser.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		page, err := io.ReadAll(response.Body)
		equal(t, "page", string(page), "hello")
		return err
	}

	cluster.Usher.Kill()
	if err := fetch(); err != nil {
		t.Errorf("while Usher is down: %v", err)
	}
	password, _ := address.User.Password()
	harness.Lacks(t, cluster.Usher.Output(), password)
	if err := cluster.Usher.Restart(t.Context()); err != nil {
		t.Fatal(err)
	}
	equal(t, "instance", instance(), before)

	// Only a process that adopted the instance can end it.
	cluster.Run(t, "", "delete", "-n", ns, "proxy/crawler")
	if fetch() == nil {
		t.Error("the proxy still works after it was deleted")
	}
}
