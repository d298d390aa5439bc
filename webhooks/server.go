package webhooks

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/usher-k8s/usher/internal/kube/spare"
)

const (
	headerTimeout = 30 * time.Second
	// idleTimeout is above the API server's 90 seconds, so that it is the one to close a connection.
	idleTimeout = 2 * time.Minute
)

// server is controller-runtime's webhook server, but for how it listens and stops. That one drops
// the reviews which come on the API server's spare connections while it stops.
type server struct {
	webhook.Server
	address   string
	config    *tls.Config
	listening atomic.Bool
}

// NewServer returns a webhook server for a manager. The configuration must provide a certificate.
func NewServer(address string, config *tls.Config) webhook.Server {
	return &server{Server: webhook.NewServer(webhook.Options{}), address: address, config: config}
}

// Start serves until ctx ends, and then finishes the requests in flight.
func (s *server) Start(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.address)
	if err != nil {
		return fmt.Errorf("serving the webhooks: %w", err)
	}
	defer listener.Close()
	log.FromContext(ctx).Info("Serving the webhooks", "address", listener.Addr().String())
	s.listening.Store(true)

	httpServer := &http.Server{Handler: s.WebhookMux(), TLSConfig: s.config, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout}
	spare.CloseOnShutdown(httpServer)
	served := make(chan error, 1)
	go func() { served <- httpServer.ServeTLS(listener, "", "") }()
	select {
	case err := <-served:
		return fmt.Errorf("serving the webhooks: %w", err)
	case <-ctx.Done():
		return httpServer.Shutdown(context.WithoutCancel(ctx)) // The manager limits how long it waits.
	}
}

// StartedChecker passes once the server listens.
func (s *server) StartedChecker() healthz.Checker {
	return func(*http.Request) error {
		if !s.listening.Load() {
			return errors.New("the webhook server is not listening yet")
		}
		return nil
	}
}
