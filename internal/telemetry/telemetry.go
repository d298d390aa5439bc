// Package telemetry traces admissions and reconciles with OpenTelemetry. Until Start finds
// tracing configured, each of its hooks costs one atomic load.
package telemetry

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"go.opentelemetry.io/otel/trace"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/usher-k8s/usher/internal/text/clip"
)

const (
	// flushTimeout is how long a collector that does not answer can delay the exit.
	flushTimeout = 5 * time.Second
	// maxText bounds an attribute or an error.
	maxText = 2048
)

// tracer is nil while tracing is off. It is the process's, as the log and the metrics registry are.
var tracer atomic.Pointer[trace.Tracer]

var buildInfo = sync.OnceValue(func() *prometheus.GaugeVec {
	return promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "usher_build_info", Help: "Always 1. It tells Usher's processes from other controllers.",
	}, []string{"version"})
})

// Start exports the version as a metric, and turns tracing on if the OTEL_* variables ask for it.
// Call it before any client is made. stop sends the spans that are left.
func Start(ctx context.Context, version string, log logr.Logger) (stop func(), err error) {
	buildInfo().WithLabelValues(version).Set(1)
	protocol, err := chosenProtocol()
	if err != nil || protocol == "" {
		return func() {}, err
	}

	sink := newErrorSink(log)
	otel.SetErrorHandler(sink)
	otel.SetLogger(logr.New(sink))
	provider, err := newProvider(ctx, protocol, version)
	if err != nil {
		return nil, fmt.Errorf("setting up tracing: %w", err)
	}
	stop = func() {
		tracer.Store(nil)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			sink.Handle(err)
		}
	}
	if err := sink.endSetup(); err != nil {
		stop()
		return nil, fmt.Errorf("an OTEL_* variable has a bad value; correct or unset it: %w", err)
	}
	tracer.Store(new(provider.Tracer("github.com/usher-k8s/usher")))
	return stop, nil
}

// newProvider leaves the endpoint, headers, TLS, sampler and batching to the SDK, which reads their variables.
func newProvider(ctx context.Context, protocol, version string) (*sdktrace.TracerProvider, error) {
	service, err := resource.New(ctx,
		resource.WithAttributes(semconv.ServiceName("usher"), semconv.ServiceVersion(version)),
		resource.WithTelemetrySDK(), resource.WithHost(), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("reading OTEL_RESOURCE_ATTRIBUTES, which takes key=value,key=value: %w", err)
	}
	var exporter sdktrace.SpanExporter
	if protocol == protocolGRPC {
		exporter, err = otlptracegrpc.New(ctx)
	} else {
		exporter, err = otlptracehttp.New(ctx)
	}
	if err != nil {
		return nil, err
	}
	limits := sdktrace.NewSpanLimits()
	if limits.AttributeValueLengthLimit < 0 {
		limits.AttributeValueLengthLimit = maxText
	}
	return sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(service), sdktrace.WithRawSpanLimits(limits)), nil
}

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
