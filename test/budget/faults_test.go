package budget

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"

	admissionv1 "k8s.io/api/admission/v1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// writtenBy reports whether a request to the API proxy writes the ledger, and comes from a part of Usher.
func (s *storedBudget) writtenBy(part string, r *http.Request) bool {
	return r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "/budgets/"+s.name+"/status") && strings.HasPrefix(harness.Caller(r), part)
}

// freezeReads has the webhooks read an object as it is now until they next write the ledger. A
// change to it then acts as if it came between a review's first read and its pending charge.
func (tm *team) freezeReads(b *storedBudget, resource, name string) {
	stale := tm.fleet.Run(tm, "", "get", "-n", tm.namespace, resource, name, "-o=json")
	var thawed atomic.Bool
	var reads atomic.Int32
	tm.fleet.API.Intercept(tm, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, tm.namespace+"/"+resource+"/"+name) && strings.HasPrefix(harness.Caller(r), "webhooks") && !thawed.Load() {
			reads.Add(1)
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, stale)
			return
		}
		if b.writtenBy("webhooks", r) && reads.Load() > 0 {
			thawed.Store(true)
		}
		next.ServeHTTP(w, r)
	})
}

// otherWebhook is someone else's validating webhook on the team's namespace. It refuses objects
// that are labelled other=refuse, and keeps those with other=hold waiting until release is called.
func (tm *team) otherWebhook() (release func()) {
	tm.Helper()
	released := make(chan struct{})
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		var object metav1.PartialObjectMetadata
		if json.NewDecoder(r.Body).Decode(&review) != nil || json.Unmarshal(review.Request.Object.Raw, &object) != nil {
			http.Error(w, "not a review", http.StatusBadRequest)
			return
		}
		if object.Labels["other"] == "hold" {
			<-released
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: object.Labels["other"] != "refuse"}
		_ = json.NewEncoder(w).Encode(review)
	}))
	release = sync.OnceFunc(func() { close(released) })
	ca, err := certutil.EncodeCertificates(server.Certificate())
	tm.must(err)
	configuration := &admissionregistrationv1.ValidatingWebhookConfiguration{ObjectMeta: named(tm.namespace), Webhooks: []admissionregistrationv1.ValidatingWebhook{{
		Name: "other.example.com", ClientConfig: admissionregistrationv1.WebhookClientConfig{URL: &server.URL, CABundle: ca},
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: tm.namespace}},
		Rules: []admissionregistrationv1.RuleWithOperations{{
			Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Create, admissionregistrationv1.Update},
			Rule:       admissionregistrationv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: []string{"*"}},
		}},
		SideEffects: new(admissionregistrationv1.SideEffectClassNone), TimeoutSeconds: new(int32(30)), AdmissionReviewVersions: []string{"v1"},
	}}}
	tm.must(tm.fleet.Client.Create(tm.Context(), configuration))
	tm.Cleanup(func() {
		release()
		tm.must(tm.fleet.Client.Delete(context.Background(), configuration))
		server.Close()
	})
	controlplane.Eventually(tm, func() error {
		if tm.try(forOther("refuse", &corev1.ConfigMap{ObjectMeta: named("probe")}), client.DryRunAll) == nil {
			return errors.New("the API server does not call the webhook yet")
		}
		return nil
	})
	return release
}

// answerTo returns a function that waits until Usher has validated an object of the team.
func (tm *team) answerTo(name string) func() {
	var answered atomic.Bool
	tm.fleet.Balancer.Intercept(tm, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		next.ServeHTTP(w, r)
		if strings.HasPrefix(r.URL.Path, "/validate") && bytes.Contains(body, fmt.Appendf(nil, `"name":%q,"namespace":%q`, name, tm.namespace)) {
			answered.Store(true)
		}
	})
	return func() {
		tm.Helper()
		controlplane.Eventually(tm, func() error {
			if !answered.Load() {
				return fmt.Errorf("%s has not been validated", name)
			}
			return nil
		})
	}
}

func forOther(action string, object client.Object) client.Object {
	object.SetLabels(map[string]string{"other": action})
	return object
}

func inBackground(do func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- do() }()
	return result
}
