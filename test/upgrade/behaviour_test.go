package upgrade

import (
	"encoding/base64"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/test/harness"
)

// Of 64 GPUs, the requests hold 24 and 8, the Work 2, and the pending charge 8 more.
func (in *installation) wantTheSameRoom() {
	harness.Contains(in, in.hub.Refused(in, request("next", 3), "create", "--dry-run=server", "-f", "-"), "22 are free")
	in.hub.Run(in, request("next", 2), "create", "--dry-run=server", "-f", "-")
}

func (in *installation) wantPolicyEnforced() {
	create := func(name string) []string {
		return []string{"create", "-n", team, "--dry-run=server", "configmap", name, "--from-literal=size=small"}
	}
	harness.Contains(in, in.hub.Refused(in, "", create("new")...), "needs an owner")
	in.hub.Run(in, "", create("legacy-1")...)
}

// One node has no placeholder, so a pod that was merely let go would land there.
func (in *installation) wantHandOver() {
	placeholders := func() (nodes []string) {
		var pods corev1.PodList
		must(in, in.hub.Client.List(in.Context(), &pods, client.InNamespace("usher-reservations")))
		for _, pod := range pods.Items {
			nodes = append(nodes, pod.Spec.NodeName)
		}
		return nodes
	}
	before := placeholders()
	in.kubectl("patch", "pod/second", "-p", `{"spec": {"schedulingGates": [{"$patch": "delete", "name": "example.com/data"}]}}`)
	in.kubectl("wait", "--for=condition=PodScheduled", "--timeout=1m", "pod/second")
	in.await("provreq/training", "{.status.provisioningClassDetails.HandedOverPods}", "2")
	node, after := in.get("pod/second", "{.spec.nodeName}"), placeholders()
	if len(before) != 2 || len(after) != 1 || !slices.Contains(before, node) || after[0] == node {
		in.Errorf("the pod is on %s, and the placeholders went from %v to %v; want it in the place of one of two", node, before, after)
	}
}

func (in *installation) wantProxiesBroughtUpToDate() {
	in.await("proxy/vendor", `{.status.conditions[?(@.type=="Ready")].reason}`, "NotProbed")
	for _, name := range []string{"crawler", "vendor"} {
		noProxy, err := base64.StdEncoding.DecodeString(in.get("secret/"+name+"-proxy", "{.data.NO_PROXY}"))
		must(in, err)
		harness.Contains(in, string(noProxy), "localhost,", ",.svc,")
	}
}

func (in *installation) wantProxyAdopted() {
	var secret corev1.Secret
	in.decode(in.stored[in.hub].find(in.T, "Secret", "crawler-proxy"), &secret)
	address, err := url.Parse(string(secret.Data["HTTPS_PROXY"]))
	must(in, err)
	site := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }))
	defer site.Close()
	transport := site.Client().Transport.(*http.Transport)
	transport.Proxy, transport.DisableKeepAlives = http.ProxyURL(address), true
	request, err := http.NewRequestWithContext(in.Context(), http.MethodGet, site.URL, nil)
	must(in, err)

	// Usher's own proxies would refuse a site on loopback, so only the old process can answer.
	response, err := transport.RoundTrip(request)
	must(in, err)
	defer response.Body.Close()
	if page, err := io.ReadAll(response.Body); string(page) != "hello" {
		in.Errorf("got %q, %v through the proxy; want the site's page", page, err)
	}

	in.kubectl("delete", "--timeout=1m", "proxy/crawler")
	if response, err := transport.RoundTrip(request); err == nil {
		response.Body.Close()
		in.Error("the proxy still works after it was deleted")
	}
	in.await("budget/team", `{.status.used.usher\.dev/proxies}`, "0")
}

func (in *installation) wantWorkInCharge() {
	const objects = "configmaps,podtemplates,provisioningrequests"
	in.member.Run(in, "", "patch", "-n", team, "configmap/settings", "-p", `{"data": {"size": "drifted"}}`)
	in.member.Run(in, "", "wait", "-n", team, "configmap/settings", "--for=jsonpath={.data.size}=small", "--timeout=1m")
	in.kubectl("delete", "--timeout=1m", "work/remote")
	if left := in.member.Run(in, "", "get", "-n", team, objects, "-o=name"); left != "" {
		in.Errorf("the deleted Work left on the member:\n%s", left)
	}
	in.await("budget/team", `{.status.used.nvidia\.com/gpu}`, "32")
}

func (in *installation) wantLicenseFollowed() {
	in.hub.Run(in, "", "patch", "-n", harness.Namespace, "secret/license", "-p", `{"stringData": {"client_configuration_token.tok": "renewed"}}`)
	in.await("secret/gpuclass-h100-license", `{.data.client_configuration_token\.tok}`, base64.StdEncoding.EncodeToString([]byte("renewed")))
}
