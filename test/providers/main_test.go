// Package providers holds every proxy provider to one contract, and every proxy to one behaviour.
// The tests that need Squid, cloud-init or moto run only under make test-providers.
package providers

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/usher-k8s/usher/internal/egress/provider"
	"github.com/usher-k8s/usher/internal/egress/provider/local"
	"github.com/usher-k8s/usher/test/controlplane"
)

var plane *controlplane.ControlPlane

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == local.Subcommand {
		if err := local.Serve(context.Background()); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	os.Exit(controlplane.Main(m, &plane, controlplane.Options{}))
}

// program finds what make test-providers needs. Without that target the test skips, and under it
// a missing program is a failure.
func program(t *testing.T, name string) string {
	t.Helper()
	if os.Getenv("USHER_TEST_PROVIDERS") == "" {
		t.Skipf("this needs %s; run make test-providers", name)
	}
	check(t, controlplane.DisableTestCache())
	path, err := exec.LookPath(name)
	if err != nil {
		t.Fatalf("%v; run hack/test-providers.sh --install", err)
	}
	return path
}

// start runs a program until the test ends, and returns the path of its log.
func start(t *testing.T, path string, args ...string) string {
	t.Helper()
	command := controlplane.Command{Path: path, Args: args, Log: filepath.Join(t.TempDir(), "log")}
	process, err := controlplane.StartProcess(command)
	check(t, err)
	t.Cleanup(func() {
		if process.Kill(); t.Failed() {
			t.Logf("the log of %s:\n%s", path, read(t, command.Log))
		}
	})
	return command.Log
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	check(t, err)
	return string(content)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, what string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("%s: got %v, want %v", what, err, want)
	}
}

func freePort(t testing.TB) uint16 {
	t.Helper()
	port, err := controlplane.FreePort()
	check(t, err)
	return uint16(port)
}

func needLoopbackAddresses(t *testing.T) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.2:0")
	if err != nil {
		t.Skipf("this needs more loopback addresses than 127.0.0.1, which macOS lacks: %v", err)
	}
	check(t, listener.Close())
}

func prefixes(cidrs ...string) []netip.Prefix {
	parsed := make([]netip.Prefix, len(cidrs))
	for i, cidr := range cidrs {
		parsed[i] = netip.MustParsePrefix(cidr)
	}
	return parsed
}

var (
	names atomic.Int32
	login = provider.Credentials{Username: "usher", Password: "correct-horse"}
)

func newName() string { return fmt.Sprint("usher-", names.Add(1)) }

func newSpec(t *testing.T) provider.Spec {
	name := newName()
	return provider.Spec{Name: name, Owner: name, Port: freePort(t), AllowedSources: prefixes("127.0.0.0/8"), Credentials: login}
}
