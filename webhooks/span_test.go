package webhooks

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
)

func TestASpanQuotesNoVerdictOrPanic(t *testing.T) {
	request := &policy.Request{}
	for name, tc := range map[string]struct {
		response *admissionv1.AdmissionResponse
		err      error
		want     string
	}{
		"a denial":     {response: responseFor(request, &review.Verdict{Violations: []review.Violation{{Action: review.Deny, Message: "hunter2"}}})},
		"undecided":    {response: responseFor(request, &review.Verdict{Undecided: []string{"hunter2"}}), want: "the request could not be judged; its sender was told why"},
		"a panic":      {err: errors.New("a bug in Usher: hunter2"), want: "a fault in Usher; see its log for this uid"},
		"a bad review": {err: badRequest("no request"), want: "no request"},
	} {
		_, span := sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.AlwaysSample())).Tracer("").Start(t.Context(), name)
		describe(span, validatePath, request, tc.response, tc.err)
		recorded := span.(sdktrace.ReadOnlySpan)
		if got := recorded.Status().Description; got != tc.want || strings.Contains(fmt.Sprint(recorded.Attributes()), "hunter2") {
			t.Errorf("%s: got the error %q and %v, want %q", name, got, recorded.Attributes(), tc.want)
		}
	}
}
