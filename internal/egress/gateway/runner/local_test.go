//go:build unix

package runner

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/usher-k8s/usher/internal/egress/gateway"
	"github.com/usher-k8s/usher/internal/egress/provider/local"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == local.Subcommand {
		if err := local.Serve(context.Background()); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// awaitAnswer calls Ensure as a controller does, each time as an Usher that has just started.
func awaitAnswer(t *testing.T, dir string, spec Spec, want string) (status Status) {
	t.Helper()
	var got string
	err := wait.PollUntilContextTimeout(t.Context(), 5*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		gateways, err := NewLocal(dir, []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")})
		must(t, err)
		if status, err = gateways.Ensure(ctx, spec); !status.Ready {
			got = fmt.Sprint(err)
			return false, nil
		}
		proxy := &url.URL{Scheme: "http", User: url.UserPassword("usher", "login"), Host: status.Address}
		response, err := (&http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(proxy), DisableKeepAlives: true}}).Get("http://site.test/")
		if err == nil {
			defer response.Body.Close()
			body, _ := io.ReadAll(response.Body)
			got = string(body)
		}
		return strings.HasPrefix(got, want), nil
	})
	if err != nil {
		t.Fatalf("got %q and %+v, want %q", got, status, want)
	}
	return status
}

func TestAProcessKeepsItsAddress(t *testing.T) {
	dir := t.TempDir()
	t.Cleanup(func() { must(t, local.StopAll(context.Background(), dir)) })
	vendor := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }))
	defer vendor.Close()
	empty := Spec{Pool: types.NamespacedName{Namespace: "team", Name: "a"}, Config: gateway.Config{Username: "usher", Password: "login"}}
	full := empty
	full.Config.Members = []gateway.Member{{Name: "vendor", URL: vendor.URL, Vendor: true}}
	pid := func() int {
		text, err := os.ReadFile(filepath.Join(dir, nameOf(full.Pool)+".gateway", "lock"))
		must(t, err)
		id, err := strconv.Atoi(strings.TrimSpace(string(text)))
		must(t, err)
		return id
	}

	first, firstPID := awaitAnswer(t, dir, full, "hello"), pid()
	if awaitAnswer(t, dir, empty, "no member") != first || awaitAnswer(t, dir, full, "hello") != first || pid() != firstPID {
		t.Error("a scale to zero and back changed the address or the process")
	}
	if first.RecheckAfter == 0 {
		t.Error("nothing would start the process again before the next poll")
	}
	must(t, syscall.Kill(firstPID, syscall.SIGKILL))
	if again := awaitAnswer(t, dir, full, "hello"); again != first {
		t.Errorf("the gateway moved from %v to %v when it was started again", first, again)
	}

	gateways, err := NewLocal(dir, nil)
	must(t, err)
	if pools, err := gateways.List(t.Context()); fmt.Sprint(pools) != "[team/a]" {
		t.Errorf("got the pools %v, %v", pools, err)
	}
	must(t, gateways.Delete(t.Context(), full.Pool))
	must(t, gateways.Delete(t.Context(), full.Pool))
	if conn, err := net.Dial("tcp", first.Address); err == nil {
		conn.Close()
		t.Error("a deleted gateway still listens")
	}

	full.Previous = first.Address
	if restored := awaitAnswer(t, filepath.Join(dir, "restored"), full, "hello"); restored != first {
		t.Errorf("a restore moved the gateway from %v to %v", first, restored)
	}
	must(t, local.StopAll(t.Context(), filepath.Join(dir, "restored")))
}
