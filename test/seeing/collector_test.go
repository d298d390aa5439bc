package seeing

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"testing"

	collectorv1 "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"

	"github.com/usher-k8s/usher/test/controlplane"
)

// collector receives OTLP over gRPC, on loopback.
type collector struct {
	collectorv1.UnimplementedTraceServiceServer
	server  *grpc.Server
	address string

	mu    sync.Mutex
	spans []span
}

// span has the string attributes, and also service, span, trace, id, parent, error, and all of it as text.
type span map[string]string

func startCollector() (*collector, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	c := &collector{server: grpc.NewServer(), address: listener.Addr().String()}
	collectorv1.RegisterTraceServiceServer(c.server, c)
	go func() { _ = c.server.Serve(listener) }()
	return c, nil
}

// advertise sets the variables that Usher inherits, and writes a file for an API server, which then
// traces only the requests that come with a sampled trace.
func (c *collector) advertise(file string) error {
	var errs []error
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "OTEL_") {
			errs = append(errs, os.Unsetenv(name))
		}
	}
	return errors.Join(errors.Join(errs...),
		os.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://"+c.address),
		os.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
		os.Setenv("OTEL_BSP_SCHEDULE_DELAY", "200"),
		os.WriteFile(file, fmt.Appendf(nil, "apiVersion: apiserver.config.k8s.io/v1\nkind: TracingConfiguration\nendpoint: %s\n", c.address), 0o600))
}

func (c *collector) Export(_ context.Context, batch *collectorv1.ExportTraceServiceRequest) (*collectorv1.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, source := range batch.ResourceSpans {
		var service string
		for _, a := range source.Resource.Attributes {
			if a.Key == "service.name" {
				service = a.Value.GetStringValue()
			}
		}
		for _, scope := range source.ScopeSpans {
			for _, s := range scope.Spans {
				fields := span{
					"service": service, "span": s.Name, "error": s.Status.GetMessage(), "text": s.String(),
					"trace": hex.EncodeToString(s.TraceId), "id": hex.EncodeToString(s.SpanId), "parent": hex.EncodeToString(s.ParentSpanId),
				}
				for _, a := range s.Attributes {
					fields[a.Key] = a.Value.GetStringValue()
				}
				c.spans = append(c.spans, fields)
			}
		}
	}
	return &collectorv1.ExportTraceServiceResponse{}, nil
}

// find returns the spans that have all of want's fields.
func (c *collector) find(want span) (found []span) {
	c.mu.Lock()
	defer c.mu.Unlock()
spans:
	for _, s := range c.spans {
		for key, value := range want {
			if got, ok := s[key]; !ok || got != value {
				continue spans
			}
		}
		found = append(found, s)
	}
	return found
}

func (c *collector) await(t *testing.T, want span) span {
	t.Helper()
	controlplane.Eventually(t, func() error {
		if len(c.find(want)) == 0 {
			return fmt.Errorf("no span has %v; those of that name are %v", want, c.find(span{"name": want["name"]}))
		}
		return nil
	})
	return c.find(want)[0]
}
