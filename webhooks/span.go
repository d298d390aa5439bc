package webhooks

import (
	"context"
	"errors"
	"net/http"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/telemetry"
)

// spanNames leaves out the probes, which are no admissions.
var spanNames = map[string]string{mutatePath: "admission mutate", validatePath: "admission validate"}

func (h *handler) startSpan(ctx context.Context, r *http.Request) (context.Context, trace.Span) {
	if name, ok := spanNames[h.path]; ok {
		return telemetry.Serve(ctx, name, r.Header)
	}
	return ctx, trace.SpanFromContext(ctx)
}

// describe takes no text from a verdict or a panic, since either can quote a Secret.
func describe(span trace.Span, path string, request *policy.Request, response *admissionv1.AdmissionResponse, err error) {
	if !span.IsRecording() {
		return
	}
	result := resultOf(response)
	telemetry.Describe(span, webhookName(path), string(request.Operation), schema.GroupVersionKind(request.Kind),
		types.NamespacedName{Namespace: request.Namespace, Name: request.Name})
	span.SetAttributes(attribute.String("result", result), attribute.Bool("dryRun", request.IsDryRun()), attribute.String("uid", string(request.UID)))
	if request.SubResource != "" {
		span.SetAttributes(attribute.String("subresource", request.SubResource))
	}
	switch fault, ours := errors.AsType[httpError](err); {
	case ours:
		telemetry.Fail(span, fault.Error())
	case err != nil:
		telemetry.Fail(span, "a fault in Usher; see its log for this uid")
	case result == resultError:
		telemetry.Fail(span, "the request could not be judged; its sender was told why")
	}
}
