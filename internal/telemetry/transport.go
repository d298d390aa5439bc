package telemetry

import (
	"net/http"
	"path"
	"regexp"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
)

var (
	apiRoot      = regexp.MustCompile(`/apis?/`)
	requestInfos = &request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}
)

// Transport is for rest.Config.Wrap. It passes the current trace on to the API server, and tells
// the current reconcile of each write, so that controllers need not describe themselves.
func Transport(next http.RoundTripper) http.RoundTripper {
	if tracer.Load() == nil {
		return next
	}
	return transport{next}
}

type transport struct{ next http.RoundTripper }

// WrappedRoundTripper lets client-go reach the connections underneath.
func (t transport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx := r.Context()
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return t.next.RoundTrip(r)
	}
	r = utilnet.CloneRequest(r)
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(r.Header))
	response, err := t.next.RoundTrip(r)
	if p, ok := ctx.Value(recordKey{}).(*reconcileRecord); ok && err == nil && r.Method != http.MethodGet {
		p.noteWrite(r, response)
	}
	return response, err
}

func (p *reconcileRecord) noteWrite(r *http.Request, response *http.Response) {
	switch verb, resource := describeWrite(r); {
	case response.StatusCode == http.StatusNotFound, response.StatusCode == http.StatusConflict:
		// These are routine, and quote only names.
	case response.StatusCode >= http.StatusMultipleChoices:
		if resource == "secrets" {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.secretRefused = http.StatusText(response.StatusCode)
		}
	case resource != "" && !r.URL.Query().Has("dryRun"):
		RecordAction(r.Context(), verb+" "+resource)
	}
}

func describeWrite(r *http.Request) (verb, resource string) {
	// A gateway in front of the API server may have a path of its own.
	direct := &http.Request{Method: r.Method, URL: new(*r.URL)}
	if at := apiRoot.FindStringIndex(r.URL.Path); at != nil {
		direct.URL.Path = r.URL.Path[at[0]:]
	}
	info, err := requestInfos.NewRequestInfo(direct)
	if err != nil {
		return "", ""
	}
	return info.Verb, path.Join(info.Resource, info.Subresource)
}
