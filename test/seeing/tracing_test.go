package seeing

import (
	"crypto/tls"
	"encoding/base64"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// inTrace is an administrator whose requests are part of a sampled trace.
func inTrace(t *testing.T, id string) client.Client {
	t.Helper()
	config := rest.CopyConfig(hub.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return controlplane.RoundTripper(func(r *http.Request) (*http.Response, error) {
			r = r.Clone(r.Context())
			r.Header.Set("Traceparent", "00-"+id+"-0000000000000001-01")
			return next.RoundTrip(r)
		})
	})
	c, err := client.New(config, client.Options{Scheme: hub.Scheme})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestAdmissionsJoinTheAPIServersTrace(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	const id = "0123456789abcdef0123456789abcdef"
	ns, traced := hub.NewNamespace(t), inTrace(t, id)
	// The rule reads the namespace, so it has no screen, and Usher gets the good Secrets too.
	hub.Enforce(t, policyOn(ns, "secrets", `{expression: "has(namespaceObject.metadata) && object.metadata.name != 'weak'",
  messageExpression: "'too weak: ' + string(object.data.password)"}`))
	secret := func(name string) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: name}, StringData: map[string]string{"password": "hunter2"}}
	}
	if err := hub.Client.Create(t.Context(), secret("unsampled")); err != nil {
		t.Fatal(err)
	}
	if err := traced.Create(t.Context(), secret("strong")); err != nil {
		t.Fatal(err)
	}
	encoded := base64.StdEncoding.EncodeToString([]byte("hunter"))
	if err := traced.Create(t.Context(), secret("weak")); err == nil || !strings.Contains(err.Error(), "too weak: "+encoded) {
		t.Fatalf("got %v, want a denial that quotes the Secret", err)
	}
	if err := traced.Create(t.Context(), harness.Object(t, ns, externalProxy)); err != nil {
		t.Fatal(err)
	}

	for name, result := range map[string]string{"strong": "allowed", "weak": "denied"} {
		admission := traces.await(t, span{
			"service": "usher", "span": "admission validate", "trace": id, "controller": "validate", "action": "CREATE",
			"kind": "Secret", "apiVersion": "v1", "namespace": ns, "name": name, "result": result, "error": "",
		})
		traces.await(t, span{"service": "apiserver", "trace": id, "id": admission["parent"]})
	}
	traces.await(t, span{"span": "admission mutate", "trace": id, "kind": "Proxy", "apiVersion": "usher.dev/v1alpha1", "name": "theirs"})
	if found := traces.find(span{"namespace": ns, "name": "unsampled"}); len(found) > 0 {
		t.Errorf("a request that the API server did not sample has %v", found)
	}
	for _, s := range traces.find(span{"service": "usher"}) {
		harness.Lacks(t, s["text"], "hunter", encoded)
	}
}

func TestReconcilesHaveSpans(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := hub.NewNamespace(t)
	hub.Enforce(t, policyOn(ns, "configmaps", `{expression: "true"}`))
	reconcile := traces.await(t, span{
		"service": "usher", "span": "reconcile policy", "controller": "policy", "action": "probe, patch policies/status",
		"kind": "Policy", "apiVersion": "usher.dev/v1alpha1", "namespace": "", "name": ns, "error": "",
	})
	traces.await(t, span{"service": "apiserver", "trace": reconcile["trace"], "parent": reconcile["id"]})

	published := traces.await(t, span{"controller": "audit", "action": "patch policies/status", "name": ns})
	traces.await(t, span{"controller": "audit", "id": published["parent"]})
}

func TestSpansAreSentOnExit(t *testing.T) {
	controlplane.UseShared(t)
	t.Setenv("OTEL_SERVICE_NAME", "leaving")
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "3600000")
	replica, err := harness.Start(t.Context(), hub.ControlPlane, harness.Options{Dir: t.TempDir(), Args: []string{"--run=webhooks"}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(replica.Kill)
	sendBadReview(t, replica)
	if err := replica.Stop(t.Context()); err != nil {
		t.Fatal(err)
	}
	if len(traces.find(span{"service": "leaving", "result": "error", "error": "POST an AdmissionReview to this path"})) != 1 {
		t.Errorf("got %v", traces.find(span{"service": "leaving"}))
	}
}

func sendBadReview(t *testing.T, u *harness.Usher) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+u.WebhookAddress+"/validate/"+hub.PathSecret(t), nil)
	if err != nil {
		t.Fatal(err)
	}
	response, err := (&http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	response.Body.Close()
}
