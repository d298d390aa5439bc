package telemetry

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/go-logr/logr"

	"github.com/usher-k8s/usher/internal/clip"
)

// problems receives the SDK's errors, as its error handler and as its log. Those of the set-up
// are kept, since the SDK would go on with a default. Later ones are logged.
type problems struct {
	log logr.Logger
	// redact removes the headers' values, which a collector may quote when it refuses them.
	redact *strings.Replacer

	mu      sync.Mutex
	running bool
	setup   []error
}

func newProblems(log logr.Logger) *problems {
	values := headerValues()
	// A value that starts another must not hide only that start.
	slices.SortFunc(values, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, value := range values {
		pairs = append(pairs, value, "[redacted]")
	}
	return &problems{log: log, redact: strings.NewReplacer(pairs...)}
}

func (p *problems) endSetup() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running = true
	return errors.Join(p.setup...)
}

// Handle implements otel.ErrorHandler.
func (p *problems) Handle(err error) {
	err = errors.New(clip.To(maxText, p.redact.Replace(err.Error())))
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.running {
		p.log.Error(err, "Could not export traces")
	} else {
		p.setup = append(p.setup, err)
	}
}

// Error drops the keys and values, in which the SDK quotes its input.
func (p *problems) Error(err error, message string, _ ...any) {
	if strings.Contains(message, "header") {
		err = errors.New("OTEL_EXPORTER_OTLP_HEADERS takes key=value,key=value with percent-encoded values")
	}
	p.Handle(fmt.Errorf("%s: %w", message, err))
}

func (*problems) Init(logr.RuntimeInfo)            {}
func (*problems) Enabled(int) bool                 { return false }
func (*problems) Info(int, string, ...any)         {}
func (p *problems) WithValues(...any) logr.LogSink { return p }
func (p *problems) WithName(string) logr.LogSink   { return p }
