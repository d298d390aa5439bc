package faults

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
)

// service does kube-proxy's part. The API server sends it each connection that is meant for the
// cluster's network, as it would to Konnectivity, and so dials no cluster address. It gives each to
// the next ready replica, and sees only TLS bytes.
type service struct {
	socket string

	mu      sync.Mutex
	ready   []string
	dropped []string
	turn    int
}

func startService(t *testing.T) *service {
	// A test's own folder can be too long for a socket's name.
	dir, err := os.MkdirTemp("", "usher-") //nolint:usetesting // See above.
	if err != nil {
		t.Fatal(err)
	}
	s := &service{socket: filepath.Join(dir, "egress")}
	listener, err := net.Listen("unix", s.socket)
	if err != nil {
		t.Fatal(err)
	}
	server := &http.Server{Handler: s}
	go func() { _ = server.Serve(listener) }() // It returns when the server is closed.
	t.Cleanup(func() {
		_ = server.Close()
		_ = os.RemoveAll(dir)
	})
	return s
}

func (s *service) egressConfiguration() string {
	return fmt.Sprintf(`
apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections: [{name: cluster, connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: %q}}}}]`, s.socket)
}

func (s *service) set(address string, ready bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ready = slices.DeleteFunc(s.ready, func(other string) bool { return other == address })
	if ready && !slices.Contains(s.dropped, address) {
		s.ready = append(s.ready, address)
	}
}

// drop takes an address out for good. Its open connections stay, as they do under kube-proxy.
func (s *service) drop(address string) {
	s.mu.Lock()
	s.dropped = append(s.dropped, address)
	s.mu.Unlock()
	s.set(address, false)
}

func (s *service) has(address string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Contains(s.ready, address)
}

func (s *service) next() (address string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.turn++; len(s.ready) > 0 {
		address = slices.Sorted(slices.Values(s.ready))[s.turn%len(s.ready)]
	}
	return address
}

func (s *service) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	address := s.next()
	if address == "" {
		http.Error(w, "no endpoints", http.StatusServiceUnavailable)
		return
	}
	replica, err := net.Dial("tcp", address)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer replica.Close()
	caller, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer caller.Close()
	_, _ = io.WriteString(caller, "HTTP/1.1 200 OK\r\n\r\n")
	// Either side's end is the other's, whatever the reason.
	go func() {
		_, _ = io.Copy(replica, caller)
		_ = replica.Close()
	}()
	_, _ = io.Copy(caller, replica)
}
