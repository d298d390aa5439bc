package seeing

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/usher-k8s/usher/test/controlplane"
)

// relay is a TCP link to an API server. Unlike an HTTP proxy it can break the connection itself,
// and refuse new ones.
type relay struct {
	address, target, kubeconfig string
	cut                         func()
}

func newRelay(t *testing.T, cp *controlplane.ControlPlane) *relay {
	t.Helper()
	port, err := controlplane.FreePort()
	if err != nil {
		t.Fatal(err)
	}
	r := &relay{
		address: fmt.Sprintf("127.0.0.1:%d", port), target: strings.TrimPrefix(cp.Config.Host, "https://"),
		kubeconfig: filepath.Join(t.TempDir(), "kubeconfig"),
	}
	direct, err := os.ReadFile(cp.Kubeconfig)
	if err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(r.kubeconfig, []byte(strings.ReplaceAll(string(direct), r.target, r.address)), 0o600); err != nil {
		t.Fatal(err)
	}
	r.connect(t)
	return r
}

func (r *relay) connect(t *testing.T) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	r.cut = func() { cancel(); running.Wait() }
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", r.address)
	if err != nil {
		t.Fatal(err)
	}
	running.Go(func() { <-ctx.Done(); listener.Close() })
	running.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			running.Go(func() { r.carry(ctx, client) })
		}
	})
}

func (r *relay) carry(ctx context.Context, client net.Conn) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", r.target)
	if err != nil {
		return
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}
