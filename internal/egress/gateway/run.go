package gateway

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/usher-k8s/usher/internal/egress/proxy/forward"
	"github.com/usher-k8s/usher/internal/kube/spare"
)

// The ports on which a gateway listens, where it can choose.
const (
	Port        = 3128
	MetricsPort = 8080
)

// DefaultDrainTimeout is the default of Options.DrainTimeout.
const DefaultDrainTimeout = time.Minute

// Options configures a gateway. A zero limit takes its default.
type Options struct {
	// Clients is where the proxy is served, and Metrics where /metrics, /healthz and /readyz are. Run closes both.
	Clients, Metrics net.Listener
	// With Secrets, the gateway follows the Secret named SecretName, and File is its copy, from which it
	// starts. Without, it follows File.
	Secrets    SecretWatcher
	SecretName string
	File       string
	// ShutdownDelay is how long a gateway that is told to stop still accepts connections, while its Service
	// forgets it. DrainTimeout is how long the open ones then have to finish.
	ShutdownDelay, DrainTimeout time.Duration
	MaxConnections              int
	IdleTimeout                 time.Duration
	Log                         logr.Logger
}

// Run serves until stopping ends, and then drains.
func Run(stopping context.Context, o Options) error { return newGateway(o.Log).run(stopping, o) }

func (g *gateway) run(stopping context.Context, o Options) error {
	defer o.Clients.Close()
	defer o.Metrics.Close()
	ctx, cancel := context.WithCancel(context.WithoutCancel(stopping))
	defer cancel()
	if err := g.follow(ctx, o); err != nil {
		return err
	}
	listener := &clients{Listener: o.Clients, limit: cmp.Or(o.MaxConnections, defaultMaxConnections), metrics: g.metrics, open: map[*client]struct{}{}}
	go listener.closeIdle(ctx, cmp.Or(o.IdleTimeout, defaultIdleTimeout))
	server, status := forward.NewHTTPServer(g), forward.NewHTTPServer(g.statusHandler())
	server.ConnContext = withClient
	spare.CloseOnShutdown(server)
	defer status.Close()
	failed := make(chan error, 2)
	go func() { failed <- server.Serve(listener) }()
	go func() { failed <- status.Serve(o.Metrics) }()
	select {
	case err := <-failed:
		return err
	case <-stopping.Done():
	}
	g.stopping.Store(true)
	time.Sleep(o.ShutdownDelay)
	cancel()
	g.drain(server, listener, cmp.Or(o.DrainTimeout, DefaultDrainTimeout))
	return nil
}

// follow loads the file, and then keeps the configuration current until ctx ends.
func (g *gateway) follow(ctx context.Context, o Options) error {
	s := &source{gateway: g, file: o.File}
	// A first start has no copy of the Secret yet.
	err := s.readFile()
	switch {
	case o.Secrets != nil:
		go s.repeat(ctx, rewatchInterval, func() error { return s.watchSecret(ctx, o.Secrets, o.SecretName) })
	case err != nil:
		return fmt.Errorf("reading %s: %w", o.File, err)
	default:
		go s.repeat(ctx, filePoll, s.readFile)
	}
	return nil
}

// drain lets requests finish, closes tunnels in their pauses, and cuts what is left after timeout.
func (g *gateway) drain(server *http.Server, listener *clients, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	g.log.Info("Draining", "connections", len(listener.snapshot()))
	if p := g.pool.Load(); p != nil {
		for _, m := range p.members {
			m.remove(time.Now().Add(timeout))
		}
	}
	_ = server.Shutdown(ctx)
	_ = wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) { return len(listener.snapshot()) == 0, nil })
	for _, c := range listener.snapshot() {
		_ = c.Close()
	}
}

func (g *gateway) statusHandler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(g.metrics.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	// A gateway with no member is ready, so that its clients get a 503 that says why.
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if g.pool.Load() == nil || g.stopping.Load() {
			http.Error(w, "the gateway has no configuration yet, or is stopping", http.StatusServiceUnavailable)
		}
	})
	return mux
}
