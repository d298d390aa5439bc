// Package charttest serves charts on loopback, and runs the real Helm to package and push them.
package charttest

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"
)

// Isolate gives Helm and Usher an empty home, so that they use none of the developer's logins, caches and proxies.
func Isolate(t *testing.T) {
	t.Helper()
	t.Setenv("HOME", t.TempDir())
	for _, name := range []string{
		"XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", "DOCKER_CONFIG",
		"HELM_CONFIG_HOME", "HELM_CACHE_HOME", "HELM_REGISTRY_CONFIG", "HELM_REPOSITORY_CONFIG", "HELM_REPOSITORY_CACHE",
	} {
		t.Setenv(name, "")
		if err := os.Unsetenv(name); err != nil {
			t.Fatal(err)
		}
	}
}

// Helm runs bin/helm, and returns what it printed. It skips the test if there is none.
func Helm(t *testing.T, args ...string) []byte {
	t.Helper()
	_, source, _, _ := runtime.Caller(0)
	helm := filepath.Join(source, "..", "..", "..", "bin", "helm")
	if _, err := os.Stat(helm); err != nil {
		t.Skip("there is no Helm to compare with; run make bin/helm")
	}
	output, err := exec.CommandContext(t.Context(), helm, args...).Output()
	if failed, ok := err.(*exec.ExitError); ok { //nolint:errorlint // Output returns it as it is.
		t.Fatalf("helm %v: %v: %s", args, err, failed.Stderr)
	} else if err != nil {
		t.Fatal(err)
	}
	return output
}

// Server notes the requests that it gets.
type Server struct {
	*httptest.Server

	lock     sync.Mutex
	requests []*http.Request
}

// Serve starts a server that lasts as long as the test.
func Serve(t *testing.T, handler http.Handler) *Server {
	t.Helper()
	s := newServer(t, handler)
	s.Start()
	return s
}

// ServeTLS is Serve with a certificate that nothing trusts yet.
func ServeTLS(t *testing.T, handler http.Handler) *Server {
	t.Helper()
	s := newServer(t, handler)
	s.StartTLS()
	return s
}

func newServer(t *testing.T, handler http.Handler) *Server {
	t.Helper()
	s := &Server{}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.lock.Lock()
		s.requests = append(s.requests, r.Clone(r.Context()))
		s.lock.Unlock()
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(s.Close)
	return s
}

// Host returns the address with its port.
func (s *Server) Host() string { return s.Listener.Addr().String() }

// Requests returns the requests since the last call.
func (s *Server) Requests() []*http.Request {
	s.lock.Lock()
	defer s.lock.Unlock()
	requests := s.requests
	s.requests = nil
	return requests
}

// Paths returns the sorted paths of Requests.
func (s *Server) Paths() (paths []string) {
	for _, r := range s.Requests() {
		paths = append(paths, r.URL.Path)
	}
	slices.Sort(paths)
	return paths
}
