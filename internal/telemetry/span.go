package telemetry

import (
	"context"
	"net/http"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/usher-k8s/usher/internal/text/clip"
)

// Serve starts the span of an incoming request, in its caller's trace. While tracing is off,
// the span records nothing.
func Serve(ctx context.Context, name string, header http.Header) (context.Context, trace.Span) {
	t := tracer.Load()
	if t == nil {
		return ctx, trace.SpanFromContext(ctx)
	}
	ctx = propagation.TraceContext{}.Extract(ctx, propagation.HeaderCarrier(header))
	return (*t).Start(ctx, name, trace.WithSpanKind(trace.SpanKindServer))
}

// Describe gives a span the attributes that admissions and reconciles share.
func Describe(span trace.Span, controller, action string, kind schema.GroupVersionKind, object types.NamespacedName) {
	span.SetAttributes(
		attribute.String("controller", controller),
		attribute.String("action", action),
		attribute.String("kind", kind.Kind),
		attribute.String("apiVersion", kind.GroupVersion().String()),
		attribute.String("namespace", object.Namespace),
		attribute.String("name", object.Name),
	)
}

// Fail marks a span as failed. The text must not quote a Secret.
func Fail(span trace.Span, text string) { span.SetStatus(codes.Error, clip.To(maxText, text)) }
