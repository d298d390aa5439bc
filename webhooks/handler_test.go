package webhooks

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/admission/view/lookup"
	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// smallWorld stands in for a cluster, which no fuzzer could keep busy.
type smallWorld struct{ client.Client }

func (smallWorld) Schema(context.Context, schema.GroupVersionKind) (*kinds.Schema, error) {
	return nil, nil
}

func (w smallWorld) Lookup(ctx context.Context, query lookup.Query) (*lookup.Objects, error) {
	return lookup.Read(ctx, w, w.RESTMapper(), query)
}

func (smallWorld) Release(context.Context) apiserver.Release { return 0 }

func (smallWorld) Authorizer() (authorizer.UnconditionalAuthorizer, error) {
	return nil, view.Unknown("rights are not known")
}

func (smallWorld) IsEquivalentVersion(schema.GroupVersionResource, string) (bool, error) {
	return false, nil
}

func newHandlers(t testing.TB) (mutate, validate *handler) {
	t.Helper()
	source := &v1alpha1.Policy{ObjectMeta: metav1.ObjectMeta{Name: "all"}}
	if err := yaml.UnmarshalStrict([]byte(`
matchConstraints: {resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: ["*"]}]}
failurePolicy: Ignore
defaults:
- {path: "metadata.labels['a/b~']", value: c}
- {path: "spec.containers[*].imagePullPolicy", value: Always}
- {path: spec.parameters.ValidUntilSeconds, value: "60"}
validations: [{expression: "demand.resources.size() < 9"}]`), &source.Spec); err != nil {
		t.Fatal(err)
	}
	in := metav1.ObjectMeta{Namespace: "team", Name: "a"}
	world := fake.NewClientBuilder().WithScheme(kinds.Scheme()).WithRESTMapper(testrestmapper.TestOnlyStaticRESTMapper(kinds.Scheme())).WithObjects(
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "team"}}, &corev1.PodTemplate{ObjectMeta: in},
		&v1alpha1.ProxyProvider{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Spec: v1alpha1.ProxyProviderSpec{Default: true}},
		&v1alpha1.GPUClass{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Spec: v1alpha1.GPUClassSpec{
			NodeSelector: map[string]string{"a": "b"}, Tolerations: []corev1.Toleration{{Key: "a"}},
		}},
	).Build()
	policies, ready := policy.NewSet(policy.Compile(source)), make(chan struct{})
	close(ready)
	a := &admitter{reviewer: &review.Reviewer{Settings: settings, View: smallWorld{world}, Policies: func() *policy.Set { return policies }}, failures: newFailureReporter(nil)}
	shared := handler{ready: ready, intake: newIntake(), log: logr.Discard()}
	return shared.at(mutatePath, a.mutate), shared.at(validatePath, a.validate)
}

var fuzzedKinds = []struct{ group, version, kind, resource, object string }{
	{"", "v1", "Pod", "pods", `{"metadata":{"labels":{"usher.dev/gpu-class":"a"}},"spec":{"containers":[{"name":"a"},{}]}}`},
	{"apps", "v1", "Deployment", "deployments", `{"spec":{"replicas":2,"template":{"spec":{"containers":[{}]}}}}`},
	{"autoscaling.x-k8s.io", "v1", "ProvisioningRequest", "provisioningrequests", `{"spec":{"podSets":[{"podTemplateRef":{"name":"a"},"count":2}]}}`},
	{"usher.dev", "v1alpha1", "Proxy", "proxies", `{"metadata":{"name":"a"},"spec":{"allowedSources":["192.0.2.0/24"]}}`},
	{"usher.dev", "v1alpha1", "Policy", "policies", `{"spec":{"validations":[{"expression":"object.a"}]}}`},
	{"usher.dev", "v1alpha1", "Work", "works", `{"spec":{"manifests":[{"apiVersion":"usher.dev/v1alpha1","kind":"Proxy","metadata":{"name":"a"}}]}}`},
	{"usher.dev", "v1alpha1", "Work", "works", `{"spec":{"manifests":[{"apiVersion":"v1","kind":"Pod","metadata":{"name":"a"},"spec":{"overhead":{"cpu":"1e-999999999"}}}]}}`},
	{"usher.dev", "v1alpha1", "Budget", "budgets", `{"spec":{"limits":{"cpu":"1e-999999999"}}}`},
	{"batch", "v1", "Job", "jobs", `{"spec":{"template":{"spec":{"containers":[{"resources":{"limits":{"cpu":"1e-999999999"}}}]}}}}`},
	{"autoscaling.x-k8s.io", "v1", "ProvisioningRequest", "provisioningrequests",
		`{"metadata":{"annotations":{"usher.dev/demand":"{\"resources\":{\"cpu\":\"1e-999999999\"}}"}},"spec":{"podSets":[{"podTemplateRef":{"name":"a"},"count":2}]}}`},
}

func creationOf(kind uint8, object []byte) []byte {
	k := fuzzedKinds[int(kind)%len(fuzzedKinds)]
	return fmt.Appendf(nil, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"u","operation":"CREATE","namespace":"team",`+
		`"kind":{"group":%[1]q,"version":%[2]q,"kind":%[3]q},"resource":{"group":%[1]q,"version":%[2]q,"resource":%[4]q},"object":%[5]s}}`,
		k.group, k.version, k.kind, k.resource, object)
}

func post(t *testing.T, h *handler, body []byte) (int, *admissionv1.AdmissionResponse) {
	t.Helper()
	recorder := httptest.NewRecorder()
	h.ServeHTTP(recorder, httptest.NewRequestWithContext(t.Context(), http.MethodPost, h.path+"?timeout=5s", bytes.NewReader(body)))
	var answer admissionv1.AdmissionReview
	if err := json.Unmarshal(recorder.Body.Bytes(), &answer); err != nil || answer.TypeMeta != reviewType || answer.Response == nil {
		t.Fatalf("the answer is no AdmissionReview (%v): %s", err, recorder.Body)
	}
	return recorder.Code, answer.Response
}

func FuzzHandlerAnswersAnyBody(f *testing.F) {
	for i, k := range fuzzedKinds {
		body := creationOf(uint8(i), []byte(k.object))
		f.Add(body)
		f.Add(bytes.Replace(body, []byte(`"CREATE"`), []byte(`"UPDATE","oldObject":{"spec":{}}`), 1))
		f.Add(body[:len(body)/2])
	}
	mutate, validate := newHandlers(f)
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, h := range []*handler{mutate, validate} {
			code, response := post(t, h, body)
			if code >= http.StatusInternalServerError || response.Allowed && code != http.StatusOK || !response.Allowed && response.Result.Message == "" {
				t.Errorf("%s answered %d: %+v", h.path, code, response)
			}
		}
	})
}

func FuzzMutatingTwiceChangesNothing(f *testing.F) {
	for i, k := range fuzzedKinds {
		f.Add(uint8(i), []byte(k.object))
	}
	mutate, _ := newHandlers(f)
	f.Fuzz(func(t *testing.T, kind uint8, text []byte) {
		// The API server sends only what it has encoded itself.
		var decoded map[string]any
		if json.Unmarshal(text, &decoded) != nil {
			decoded = nil
		}
		object, _ := json.Marshal(decoded)
		_, first := post(t, mutate, creationOf(kind, object))
		if first.Patch == nil {
			return
		}
		patch, err := jsonpatch.DecodePatch(first.Patch)
		if err == nil {
			object, err = patch.Apply(object)
		}
		if err != nil {
			t.Fatalf("%s does not apply: %v", first.Patch, err)
		}
		if _, second := post(t, mutate, creationOf(kind, object)); second.Patch != nil {
			t.Errorf("after %s comes %s", first.Patch, second.Patch)
		}
	})
}

func TestLargeReviewsHoldUpOnlyEachOther(t *testing.T) {
	mutate, _ := newHandlers(t)
	leave, err := mutate.intake.enter(t.Context(), maxReviewSize)
	if err != nil {
		t.Fatal(err)
	}
	if code, response := post(t, mutate, creationOf(0, []byte(fuzzedKinds[0].object))); code != http.StatusOK || response.Patch == nil {
		t.Errorf("a small review got %d: %+v", code, response)
	}
	large := creationOf(0, fmt.Appendf(nil, `{"a":%q}`, strings.Repeat("a", largeReview)))
	recorder := httptest.NewRecorder()
	mutate.ServeHTTP(recorder, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/mutate?timeout=10ms", bytes.NewReader(large)))
	if recorder.Code != http.StatusServiceUnavailable || !strings.Contains(recorder.Body.String(), "too many reviews") {
		t.Errorf("a second large review got %d: %s", recorder.Code, recorder.Body)
	}
	leave()
	if code, _ := post(t, mutate, large); code != http.StatusOK {
		t.Errorf("with room, it got %d", code)
	}
}

func TestAReviewThatWaitsStallsNoOtherOnItsConnection(t *testing.T) {
	_, validate := newHandlers(t)
	server := httptest.NewUnstartedServer(validate)
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	send := func(body io.Reader, size int) int {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL, body)
		request.ContentLength = int64(size)
		response, err := server.Client().Do(request)
		if err != nil {
			return 0
		}
		defer response.Body.Close()
		return response.StatusCode
	}
	leave, _ := validate.intake.enter(t.Context(), maxReviewSize)
	small := creationOf(0, []byte("{}"))
	large := append(bytes.Clone(small), bytes.Repeat([]byte(" "), 4<<20)...)
	body, feed := io.Pipe()
	waited := make(chan int)
	go func() { waited <- send(body, len(large)) }()
	// This returns once the whole review is on its way, or it has been refused.
	_, _ = feed.Write(large)
	_ = feed.Close()
	if status := send(bytes.NewReader(small), len(small)); status != http.StatusOK {
		t.Errorf("the small review got status %d", status)
	}
	leave()
	if status := <-waited; status != http.StatusOK {
		t.Errorf("the large review got status %d", status)
	}
}
