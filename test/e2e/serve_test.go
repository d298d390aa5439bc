package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/kube/pathsecret"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// post sends a body straight to a webhook, as the API server would.
func post(t *testing.T, path, body string) (int, *admissionv1.AdmissionResponse) {
	t.Helper()
	return postAt(t, path+"/"+cluster.PathSecret(t), body)
}

func postAt(t *testing.T, path, body string) (int, *admissionv1.AdmissionResponse) {
	t.Helper()
	var secret corev1.Secret
	if err := cluster.Client.Get(t.Context(), client.ObjectKey{Namespace: harness.Namespace, Name: "usher-webhook-tls"}, &secret); err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(secret.Data["ca.crt"])
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}, ForceAttemptHTTP2: true}
	defer transport.CloseIdleConnections()

	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "https://"+cluster.Usher.WebhookAddress+path, strings.NewReader(body))
	response, err := transport.RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(response.Body).Decode(&review); err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, review.Response
}

func reviewOf(namespace, group, version, kind, resource, object string) string {
	return fmt.Sprintf(`{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
		"uid": "1", "operation": "CREATE", "namespace": %q, "object": %[6]s,
		"kind": {"group": %[2]q, "version": %[3]q, "kind": %[4]q},
		"resource": {"group": %[2]q, "version": %[3]q, "resource": %[5]q}}}`, namespace, group, version, kind, resource, object)
}

func TestBadReviews(t *testing.T) {
	controlplane.UseShared(t)
	external := `{"metadata": {"name": "p"}, "spec": {"mode": "External", "endpoint": {"host": "proxy.example.com"}}}`
	good := reviewOf("default", "usher.dev", "v1alpha1", "Proxy", "proxies", external)
	for name, tc := range map[string]struct {
		body, want string
		code       int
	}{
		"empty":                  {"", "not a whole AdmissionReview", 400},
		"truncated":              {good[:len(good)/2], "not a whole AdmissionReview", 400},
		"oversized":              {good + strings.Repeat(" ", 8<<20), "the limit is 7 MiB", 413},
		"deeply nested":          {strings.Replace(good, external, strings.Repeat(`{"a":`, 50000), 1), "not a whole AdmissionReview", 400},
		"unknown review version": {strings.Replace(good, "admission.k8s.io/v1", "admission.k8s.io/v9", 1), "send an AdmissionReview of admission.k8s.io/v1", 400},
		"no request":             {`{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}`, "has no request", 400},
		"no object":              {strings.Replace(good, external, "null", 1), "a CREATE needs request.object", 400},
		"unknown operation":      {strings.Replace(good, "CREATE", "PATCH", 1), `unknown operation "PATCH"`, 400},
		"unknown version":        {strings.ReplaceAll(good, "v1alpha1", "v9"), "one of the versions [v1alpha1]", 400},
		"unknown kind":           {reviewOf("default", "example.com", "v1", "Gizmo", "gizmos", "{}"), "this cluster serves no resource", 400},
	} {
		t.Run(name, func(t *testing.T) {
			for _, path := range []string{"/mutate", "/validate"} {
				code, response := post(t, path, tc.body)
				if code != tc.code || response.Allowed {
					t.Fatalf("%s: got status %d and %+v, want status %d", path, code, response, tc.code)
				}
				harness.Contains(t, response.Result.Message, tc.want)
				if _, response := post(t, path, good); !response.Allowed || response.UID != "1" {
					t.Errorf("%s: the next review got %+v", path, response)
				}
			}
		})
	}
}

func TestOnlyTheAPIServerIsAnswered(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	cluster.Enforce(t, policyOn(ns, "no", "/configmaps", denyAll))
	review := reviewOf(ns, "", "v1", "ConfigMap", "configmaps", `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}}`)
	for _, path := range []string{"/validate", "/mutate", "/probe", "/validate/" + pathsecret.New(), "/validate/" + cluster.PathSecret(t)[:20]} {
		if code, response := postAt(t, path, review); code != http.StatusForbidden || strings.Contains(response.Result.Message, "not here") {
			t.Errorf("%s: got status %d and %+v", path, code, response)
		}
	}
	_, response := post(t, "/validate", review)
	harness.Contains(t, response.Result.Message, "not here")
}

func TestLogsAndMetrics(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	cluster.Enforce(t, policyOn(ns, "no", "/configmaps", `  validations: [{expression: "false"}]`))
	refuse(t, ns, configMap("a", ""))

	metrics, err := harness.Fetch(t.Context(), "http://"+cluster.Usher.MetricsAddress+"/metrics")
	if err != nil {
		t.Fatal(err)
	}
	harness.Contains(t, metrics,
		`usher_policy_violations_total{action="Deny",policy="`+ns+`-no"} 1`,
		`usher_admission_requests_total{operation="CREATE",result="denied",webhook="validate"}`,
		`usher_admission_duration_seconds_bucket{webhook="validate"`,
		`usher_certificate_expiry_timestamp_seconds{certificate="serving"}`)
	if _, err := harness.Fetch(t.Context(), "http://"+cluster.Usher.HealthAddress+"/healthz"); err != nil {
		t.Error(err)
	}

	log := cluster.Usher.Output()
	harness.Contains(t, log, `"msg":"Starting Usher"`)
	for line := range strings.Lines(log[:strings.LastIndex(log, "\n")]) {
		if !json.Valid([]byte(line)) {
			t.Errorf("a log line is not JSON: %s", line)
		}
	}
}
