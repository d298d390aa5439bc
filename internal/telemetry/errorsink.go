package telemetry

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/go-logr/logr"

	"github.com/usher-k8s/usher/internal/text/clip"
	"github.com/usher-k8s/usher/internal/text/redact"
)

// errorSink receives the SDK's errors, as its error handler and as its log. Those of the set-up
// are kept, since the SDK would go on with a default. Later ones are logged.
type errorSink struct {
	log logr.Logger
	// secrets hides the headers' values, which a collector may quote when it refuses them.
	secrets *strings.Replacer

	mu      sync.Mutex
	running bool
	setup   []error
}

func newErrorSink(log logr.Logger) *errorSink {
	return &errorSink{log: log, secrets: redact.Replacer(headerValues())}
}

func (p *errorSink) endSetup() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running = true
	return errors.Join(p.setup...)
}

// Handle implements otel.ErrorHandler.
func (p *errorSink) Handle(err error) {
	err = errors.New(clip.To(maxText, p.secrets.Replace(err.Error())))
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.running {
		p.log.Error(err, "Could not export traces")
	} else {
		p.setup = append(p.setup, err)
	}
}

// Error drops the keys and values, in which the SDK quotes its input. An error about a header quotes
// it too, and only the text of the log line tells such an error from others.
func (p *errorSink) Error(err error, message string, _ ...any) {
	if strings.Contains(message, "header") {
		err = errors.New("OTEL_EXPORTER_OTLP_HEADERS takes key=value,key=value with percent-encoded values")
	}
	p.Handle(fmt.Errorf("%s: %w", message, err))
}

func (*errorSink) Init(logr.RuntimeInfo)            {}
func (*errorSink) Enabled(int) bool                 { return false }
func (*errorSink) Info(int, string, ...any)         {}
func (p *errorSink) WithValues(...any) logr.LogSink { return p }
func (p *errorSink) WithName(string) logr.LogSink   { return p }
