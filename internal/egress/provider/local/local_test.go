//go:build unix

package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/usher-k8s/usher/internal/egress/provider"
	"github.com/usher-k8s/usher/internal/egress/proxy/probe"
	"github.com/usher-k8s/usher/test/controlplane"
)

const password = "correct-horse"

// TestMain lets the test binary play a proxy's process, and an Usher that creates one and exits.
func TestMain(m *testing.M) {
	var err error
	switch {
	case len(os.Args) == 2 && os.Args[1] == Subcommand:
		err = Serve(context.Background())
	case len(os.Args) == 3 && os.Args[1] == "create-and-exit":
		var p provider.Provider
		p, err = New(options(os.Args[2]))
		if err == nil {
			_, err = p.Create(context.Background(), spec("orphan"))
		}
	default:
		os.Exit(m.Run())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func options(dir string) Options {
	return Options{Dir: dir, Installation: "test", AllowDestinations: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}}
}

func spec(name string) provider.Spec {
	port, err := controlplane.FreePort()
	if err != nil {
		panic(err)
	}
	return provider.Spec{
		Name: name, Owner: name, Port: uint16(port), Credentials: provider.Credentials{Username: "me", Password: password},
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, o Options) provider.Provider {
	t.Helper()
	p, err := New(o)
	check(t, err)
	t.Cleanup(func() { check(t, StopAll(context.Background(), o.Dir)) })
	return p
}

func await(t *testing.T, p provider.Provider, name string, state provider.State) (instance provider.Instance) {
	t.Helper()
	controlplane.Eventually(t, func() (err error) {
		instance, err = p.Get(t.Context(), name)
		if err == nil && instance.State != state {
			return fmt.Errorf("got %+v, want it %s", instance, state)
		}
		return err
	})
	return instance
}

func run(t *testing.T, p provider.Provider, s provider.Spec) provider.Instance {
	t.Helper()
	_, err := p.Create(t.Context(), s)
	check(t, err)
	return await(t, p, s.Name, provider.Running)
}

func wantStatus(t *testing.T, instance provider.Instance, password string, want int) {
	t.Helper()
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }))
	defer origin.Close()
	through := &url.URL{Scheme: "http", Host: instance.Address.String(), User: url.UserPassword("me", password)}
	client := http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(through), DisableKeepAlives: true}}
	response, err := client.Get(origin.URL)
	check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(t, err)
	if response.StatusCode != want || (string(body) == "hello") != (want == http.StatusOK) {
		t.Errorf("got %s %q, want %d", response.Status, body, want)
	}
}

func awaitClosed(t *testing.T, instance provider.Instance) {
	t.Helper()
	controlplane.Eventually(t, func() error {
		conn, err := net.Dial("tcp", instance.Address.String())
		if err != nil {
			return nil
		}
		conn.Close()
		return fmt.Errorf("%s still listens", instance.Address)
	})
}

func pidOf(t *testing.T, dir, name string) int {
	t.Helper()
	state, pid, err := folderOf(dir, name).process()
	if state != provider.Running {
		t.Fatalf("%s is %q: %v", name, state, err)
	}
	return pid
}

func TestLifeCycle(t *testing.T) {
	dir := t.TempDir()
	p, s := open(t, options(dir)), spec("a")
	instance := run(t, p, s)
	wantStatus(t, instance, password, http.StatusOK)
	wantStatus(t, instance, "wrong", http.StatusProxyAuthRequired)

	pid := pidOf(t, dir, "a")
	if again := run(t, p, s); again.Address != instance.Address || pidOf(t, dir, "a") != pid {
		t.Errorf("a second create started another process, at %s", again.Address)
	}
	s.Name, s.Owner = "b", "b"
	if other := run(t, p, s); other.Address == instance.Address || !other.Address.Addr().IsLoopback() {
		t.Errorf("proxies that ask for one port got %s and %s", instance.Address, other.Address)
	}

	check(t, p.Delete(t.Context(), "a"))
	awaitClosed(t, instance)
	if _, err := p.Get(t.Context(), "a"); !errors.Is(err, provider.ErrNotFound) {
		t.Errorf("get after delete: %v", err)
	}
	if err := p.Delete(t.Context(), "a"); !errors.Is(err, provider.ErrNotFound) {
		t.Errorf("second delete: %v", err)
	}
	if left, err := p.List(t.Context()); len(left) != 1 || left[0].Name != "b" {
		t.Errorf("got the list %v, %v", left, err)
	}
}

func TestListsReachTheProcess(t *testing.T) {
	p := open(t, options(t.TempDir()))
	sources, destinations := spec("sources"), spec("destinations")
	sources.AllowedSources = []netip.Prefix{netip.MustParsePrefix("203.0.113.0/24")}
	destinations.AllowedDestinations = []string{"example.test"}
	wantStatus(t, run(t, p, sources), password, http.StatusForbidden)
	wantStatus(t, run(t, p, destinations), password, http.StatusForbidden)
}

func TestProbeGetsInWhateverTheSources(t *testing.T) {
	s := spec("a")
	s.AllowedSources = []netip.Prefix{netip.MustParsePrefix("203.0.113.0/24")}
	address := run(t, open(t, options(t.TempDir())), s).Address.String()
	check(t, probe.Managed(t.Context(), func(context.Context) (net.Conn, error) { return net.Dial("tcp", address) }, s.Credentials))
}

func TestAdoptsAProcessThatOutlivedItsParent(t *testing.T) {
	dir := t.TempDir()
	p := open(t, options(dir))
	if output, err := exec.Command(os.Args[0], "create-and-exit", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	instance := await(t, p, "orphan", provider.Running)
	wantStatus(t, instance, password, http.StatusOK)
	check(t, p.Delete(t.Context(), "orphan"))
	awaitClosed(t, instance)
}

func TestSparesAProcessThatReusesTheID(t *testing.T) {
	dir := t.TempDir()
	p := open(t, options(dir))
	run(t, p, spec("dead"))
	bystander := run(t, p, spec("bystander"))
	check(t, kill(pidOf(t, dir, "dead")))
	await(t, p, "dead", provider.Stopped)
	check(t, os.WriteFile(folderOf(dir, "dead").path(lockFile), fmt.Appendln(nil, pidOf(t, dir, "bystander")), 0o600))

	await(t, p, "dead", provider.Stopped)
	check(t, p.Delete(t.Context(), "dead"))
	wantStatus(t, bystander, password, http.StatusOK)
}

func TestKeepsNoPassword(t *testing.T) {
	t.Setenv("CLOUD_TOKEN", password)
	dir := t.TempDir()
	wantStatus(t, run(t, open(t, options(dir)), spec("a")), password, http.StatusOK)
	files, err := filepath.Glob(folderOf(dir, "a").path("*"))
	if len(files) == 0 {
		t.Fatalf("found no state: %v", err)
	}
	process := fmt.Sprintf("/proc/%d/", pidOf(t, dir, "a"))
	for _, file := range append(files, process+"cmdline", process+"environ") {
		// Only Linux has /proc.
		if content, _ := os.ReadFile(file); strings.Contains(string(content), password) {
			t.Errorf("%s holds the password", file)
		}
	}
}

func TestTypedErrors(t *testing.T) {
	o := options(t.TempDir())
	o.MaxInstances = 1
	p := open(t, o)
	run(t, p, spec("a"))
	noPassword := spec("open")
	noPassword.Credentials.Password = ""
	for _, c := range []struct {
		spec provider.Spec
		want error
	}{{spec("b"), provider.ErrQuota}, {noPassword, provider.ErrBadSpec}, {spec("../b"), provider.ErrBadSpec}} {
		if _, err := p.Create(t.Context(), c.spec); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", c.spec.Name, err, c.want)
		}
	}
}

func TestInstallationsAreApartUntilStopAll(t *testing.T) {
	o := options(t.TempDir())
	instance := run(t, open(t, o), spec("a"))
	o.Installation = "another"
	other := open(t, o)
	if seen, err := other.List(t.Context()); len(seen) > 0 || err != nil {
		t.Errorf("another installation lists %v, %v", seen, err)
	}
	if err := other.Delete(t.Context(), "a"); !errors.Is(err, provider.ErrNotFound) {
		t.Errorf("another installation's delete: %v", err)
	}
	if _, err := other.Create(t.Context(), spec("a")); err == nil {
		t.Error("another installation took over the name")
	}
	wantStatus(t, instance, password, http.StatusOK)

	second := run(t, other, spec("b"))
	check(t, os.Mkdir(filepath.Join(o.Dir, "notes"), 0o700))
	check(t, StopAll(t.Context(), o.Dir))
	awaitClosed(t, instance)
	awaitClosed(t, second)
	if left, err := os.ReadDir(o.Dir); len(left) != 1 || left[0].Name() != "notes" {
		t.Errorf("StopAll left %v, %v; want only the folder that is no instance", left, err)
	}
	check(t, StopAll(t.Context(), filepath.Join(o.Dir, "absent")))
}

func TestProcessEndsWithItsStateDirectory(t *testing.T) {
	dir := t.TempDir()
	instance := run(t, open(t, options(dir)), spec("a"))
	check(t, os.RemoveAll(dir))
	awaitClosed(t, instance)
}

func TestServeByHandExplainsItself(t *testing.T) {
	output, err := exec.Command(os.Args[0], Subcommand).CombinedOutput()
	if err == nil || !strings.Contains(string(output), "apply a Proxy instead") {
		t.Errorf("got %v: %s", err, output)
	}
}
