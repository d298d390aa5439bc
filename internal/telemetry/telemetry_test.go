package telemetry

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"github.com/google/go-cmp/cmp"
	collectorv1 "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	commonv1 "go.opentelemetry.io/proto/otlp/common/v1"
	"google.golang.org/protobuf/proto"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// setVariables takes NAME=value without OTEL_, and unsets the variables that the test inherited.
func setVariables(t *testing.T, variables ...string) {
	t.Helper()
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "") // This restores it afterwards.
			if err := os.Unsetenv(name); err != nil {
				t.Fatal(err)
			}
		}
	}
	for _, entry := range variables {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv("OTEL_"+name, value)
	}
}

const (
	endpoint = "EXPORTER_OTLP_ENDPOINT="
	// unused is the endpoint of the tests that export nothing.
	unused = endpoint + "http://127.0.0.1:1"
)

func TestChosenProtocol(t *testing.T) {
	for variables, want := range map[string]string{
		"":                               "",
		"SERVICE_NAME=a":                 "",
		"EXPORTER_OTLP_PROTOCOL=grpc":    "",
		unused:                           protocolHTTP,
		"TRACES_EXPORTER=otlp":           protocolHTTP,
		unused + " SDK_DISABLED=TRUE":    "",
		unused + " SDK_DISABLED=false":   protocolHTTP,
		unused + " TRACES_EXPORTER=none": "",
		"EXPORTER_OTLP_TRACES_ENDPOINT=https://127.0.0.1:1/traces":                      protocolHTTP,
		unused + " EXPORTER_OTLP_PROTOCOL=grpc":                                         protocolGRPC,
		unused + " EXPORTER_OTLP_PROTOCOL=http/json EXPORTER_OTLP_TRACES_PROTOCOL=grpc": protocolGRPC,
	} {
		setVariables(t, strings.Fields(variables)...)
		if got, err := chosenProtocol(); got != want || err != nil {
			t.Errorf("%s: got %q, %v, want %q", variables, got, err, want)
		}
	}
}

func TestBadVariablesStopTheStart(t *testing.T) {
	for variable, want := range map[string]string{
		endpoint + "127.0.0.1:4317":               "OTEL_EXPORTER_OTLP_ENDPOINT must look like",
		endpoint + "http://me:hunter2@127.0.0.1":  "credentials in OTEL_EXPORTER_OTLP_HEADERS",
		"TRACES_EXPORTER=zipkin":                  "use otlp or none",
		"EXPORTER_OTLP_PROTOCOL=http/json":        "use http/protobuf or grpc",
		"EXPORTER_OTLP_HEADERS=Bearer hunter2":    "OTEL_EXPORTER_OTLP_HEADERS takes key=value",
		"EXPORTER_OTLP_HEADERS=key=hunter2%zz":    "OTEL_EXPORTER_OTLP_HEADERS takes key=value",
		"EXPORTER_OTLP_CERTIFICATE=no-such-file":  "no-such-file",
		"TRACES_SAMPLER=sometimes":                "unsupported sampler: sometimes",
		"RESOURCE_ATTRIBUTES=a-key-with-no-value": "OTEL_RESOURCE_ATTRIBUTES",
	} {
		setVariables(t, unused, variable)
		_, err := Start(t.Context(), "v1", logr.Discard())
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") || tracer.Load() != nil {
			t.Errorf("%s: got %v, want %q, no password and no tracer", variable, err, want)
		}
	}
}

func TestOffAllocatesNothing(t *testing.T) {
	setVariables(t)
	stop, err := Start(t.Context(), "v1", logr.Discard())
	if err != nil {
		t.Fatal(err)
	}
	defer stop()
	ctx, header := t.Context(), http.Header{}
	r := Reconciler("proxy", &v1alpha1.Proxy{}, reconcile.Func(func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
		RecordAction(ctx, "something")
		return reconcile.Result{}, nil
	}))
	if n := testing.AllocsPerRun(100, func() {
		_, span := Serve(ctx, "admission", header)
		span.End()
		_, _ = r.Reconcile(ctx, reconcile.Request{})
	}); n != 0 {
		t.Errorf("got %v allocations", n)
	}
	if Transport(http.DefaultTransport) != http.DefaultTransport {
		t.Error("the transport is wrapped")
	}
}

// exported runs work with tracing on, and returns what reached an OTLP/HTTP collector by the exit.
// Each span is its attributes, its resource's, its error, and the header that it was sent with.
func exported(t *testing.T, work func(), variables ...string) (spans []map[string]string) {
	t.Helper()
	var mu sync.Mutex
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var batch collectorv1.ExportTraceServiceRequest
		body, err := io.ReadAll(r.Body)
		if err := errors.Join(err, proto.Unmarshal(body, &batch)); err != nil {
			t.Error(err)
		}
		mu.Lock()
		defer mu.Unlock()
		for _, source := range batch.ResourceSpans {
			for _, span := range source.ScopeSpans[0].Spans {
				fields := map[string]string{"error": span.Status.GetMessage(), "header": r.Header.Get("X-Key")}
				for _, attributes := range [][]*commonv1.KeyValue{source.Resource.Attributes, span.Attributes} {
					for _, a := range attributes {
						fields[a.Key] = a.Value.GetStringValue()
					}
				}
				spans = append(spans, fields)
			}
		}
	}))
	defer collector.Close()
	setVariables(t, append(variables, endpoint+collector.URL, "BSP_SCHEDULE_DELAY=3600000")...)
	stop, err := Start(t.Context(), "v1", logr.Discard())
	if err != nil {
		t.Fatal(err)
	}
	work()
	stop()
	mu.Lock()
	defer mu.Unlock()
	return spans
}

func reconcileOnce(ctx context.Context, step func(context.Context) error) {
	defer func() { _ = recover() }()
	_, _ = Reconciler("proxy", &v1alpha1.Proxy{}, reconcile.Func(func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
		return reconcile.Result{RequeueAfter: time.Minute}, step(ctx)
	})).Reconcile(ctx, reconcile.Request{NamespacedName: types.NamespacedName{Namespace: "team", Name: "crawler"}})
}

func idle(context.Context) error { return nil }

func wantOneSpan(t *testing.T, spans []map[string]string, want map[string]string) {
	t.Helper()
	if len(spans) != 1 {
		t.Fatalf("got the spans %v, want one", spans)
	}
	got := map[string]string{}
	for key := range want {
		got[key] = spans[0][key]
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestVariablesShapeTheExport(t *testing.T) {
	work := func() { reconcileOnce(t.Context(), idle) }
	wantOneSpan(t, exported(t, work), map[string]string{
		"service.name": "usher", "service.version": "v1", "controller": "proxy", "action": "none", "kind": "Proxy",
		"apiVersion": "usher.dev/v1alpha1", "namespace": "team", "name": "crawler", "requeueAfter": "1m0s", "error": "",
	})
	wantOneSpan(t, exported(t, work, "SERVICE_NAME=gate", "RESOURCE_ATTRIBUTES=region=north", "EXPORTER_OTLP_HEADERS=X-Key=a%20b"),
		map[string]string{"service.name": "gate", "region": "north", "header": "a b"})
	for _, variable := range []string{"TRACES_SAMPLER=always_off", "SDK_DISABLED=true", "TRACES_EXPORTER=none"} {
		if spans := exported(t, work, variable); len(spans) > 0 {
			t.Errorf("%s: got %v", variable, spans)
		}
	}
}

func TestActionAndError(t *testing.T) {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Traceparent") == "" {
			t.Errorf("%s has no trace context", r.URL)
		}
		if strings.HasSuffix(r.URL.Path, "/refused") {
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	defer api.Close()
	const core = "/api/v1/namespaces/team/"
	invalid := apierrors.NewInvalid(schema.GroupKind{Kind: "Secret"}, "s", field.ErrorList{field.Invalid(field.NewPath("data"), "hunter2", "bad")})
	for name, tc := range map[string]struct {
		calls           []string
		err             error
		action, failure string
	}{
		"writes, each once": {
			calls:  []string{"POST " + core + "secrets", "POST " + core + "secrets", "PUT /apis/usher.dev/v1alpha1/namespaces/team/proxies/p/status"},
			action: "create secrets, update proxies/status",
		},
		"reads, dry runs and refusals": {
			calls: []string{"GET " + core + "pods/p", "PATCH " + core + "pods/p?dryRun=All", "DELETE " + core + "pods/refused"}, action: "none",
		},
		"behind a gateway":  {calls: []string{"DELETE /clusters/c" + core + "pods"}, action: "deletecollection pods"},
		"an error":          {err: errors.New("no room\xff"), action: "none", failure: "no room"},
		"an invalid Secret": {err: invalid, action: "none", failure: "a write to a Secret failed (Invalid); the error's text is withheld"},
		"a refused Secret": {
			calls: []string{"PATCH " + core + "secrets/refused"}, err: errors.New("hunter2 is too weak"),
			action: "none", failure: "a write to a Secret failed (Forbidden); the error's text is withheld",
		},
	} {
		t.Run(name, func(t *testing.T) {
			wantOneSpan(t, exported(t, func() {
				reconcileOnce(t.Context(), func(ctx context.Context) error { return errors.Join(send(ctx, api.URL, tc.calls), tc.err) })
			}), map[string]string{"action": tc.action, "error": tc.failure})
		})
	}
	t.Run("a panic", func(t *testing.T) {
		wantOneSpan(t, exported(t, func() {
			reconcileOnce(t.Context(), func(ctx context.Context) error { RecordAction(ctx, "create instance"); panic("hunter2") })
		}), map[string]string{"action": "create instance", "error": "panic; see the log"})
	})
}

func send(ctx context.Context, server string, calls []string) error {
	for _, call := range calls {
		method, path, _ := strings.Cut(call, " ")
		request, err := http.NewRequestWithContext(ctx, method, server+path, nil)
		if err != nil {
			return err
		}
		response, err := Transport(http.DefaultTransport).RoundTrip(request)
		if err != nil {
			return err
		}
		response.Body.Close()
	}
	return nil
}

func TestExportErrorsAreLoggedWithoutHeaders(t *testing.T) {
	collector := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "unknown token "+strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), http.StatusUnauthorized)
	}))
	defer collector.Close()
	setVariables(t, endpoint+collector.URL, "EXPORTER_OTLP_HEADERS=Authorization=Bearer%20hunter2")
	var log strings.Builder
	stop, err := Start(t.Context(), "v1", funcr.New(func(_, line string) { log.WriteString(line) }, funcr.Options{}))
	if err != nil {
		t.Fatal(err)
	}
	reconcileOnce(t.Context(), idle)
	stop()
	if got := log.String(); !strings.Contains(got, "401 Unauthorized (body: unknown token (hidden))") || strings.Contains(got, "hunter2") {
		t.Errorf("the log is %q", got)
	}
}
