package controlplane

import (
	"context"
	"net/http"
	"sync"
	"testing"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// RoundTripper makes a function an http.RoundTripper.
type RoundTripper func(*http.Request) (*http.Response, error)

// RoundTrip implements http.RoundTripper.
func (f RoundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// NewManager returns a manager for a controller that runs inside a test. Each of its requests
// goes through before, and fails unsent if that returns an error.
func (c *ControlPlane) NewManager(t testing.TB, o manager.Options, before func(*http.Request) error) manager.Manager {
	t.Helper()
	config := rest.CopyConfig(c.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return RoundTripper(func(r *http.Request) (*http.Response, error) {
			if err := before(r); err != nil {
				return nil, err
			}
			return next.RoundTrip(r)
		})
	})
	o.Scheme, o.Metrics.BindAddress, o.Controller.SkipNameValidation = c.Scheme, "0", new(true)
	mgr, err := manager.New(config, o)
	if err != nil {
		t.Fatal(err)
	}
	return mgr
}

// Run runs r until the test ends or stop is called, which waits for it.
func Run(t testing.TB, r manager.Runnable) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- r.Start(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return stop
}
