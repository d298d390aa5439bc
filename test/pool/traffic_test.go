//go:build unix

package pool

import (
	"bufio"
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/usher-k8s/usher/test/controlplane"
)

const page = "hello"

// traffic is steady requests through a proxy, in clear and over TLS, from each client that the machine has.
type traffic struct {
	plain, secure *httptest.Server
	stopped       <-chan struct{}
	stop          func()
	clients       sync.WaitGroup

	mu sync.Mutex
	// passed counts each client's requests that got the page.
	passed   map[string]int
	failures []string
}

func startTraffic(t *testing.T, proxy *url.URL) *traffic {
	// The page is slow, so that some request is in flight whenever a member leaves.
	slow := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		<-time.After(50 * time.Millisecond)
		_, _ = io.WriteString(w, page)
	})
	tr := &traffic{plain: httptest.NewServer(slow), secure: httptest.NewTLSServer(slow), passed: map[string]int{}}
	ctx, cancel := context.WithCancel(context.Background())
	tr.stopped, tr.stop = ctx.Done(), func() {
		cancel()
		tr.clients.Wait()
	}
	t.Cleanup(func() {
		tr.stop()
		tr.plain.Close()
		tr.secure.Close()
	})
	authority := filepath.Join(t.TempDir(), "ca.pem")
	must(t, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: tr.secure.Certificate().Raw}), 0o600))
	// NO_PROXY is left out, or the clients would go straight to a page on loopback.
	env := []string{"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME"), "http_proxy=" + proxy.String(), "https_proxy=" + proxy.String()}

	tr.startGo(proxy)
	for name, run := range map[string]func(authority string, env []string){"curl": tr.runCurl, "python3": tr.runPython} {
		if _, err := exec.LookPath(name); err != nil {
			t.Logf("%s is not installed, so it sends nothing", name)
			continue
		}
		tr.start(name, func() { run(authority, env) })
	}
	return tr
}

func (tr *traffic) start(client string, run func()) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.passed[client] = 0
	tr.clients.Go(run)
}

func (tr *traffic) note(client, got string) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if got == page {
		tr.passed[client]++
	} else {
		tr.failures = append(tr.failures, client+": "+got)
	}
}

func (tr *traffic) repeat(request func()) {
	for {
		select {
		case <-tr.stopped:
			return
		case <-time.After(50 * time.Millisecond):
			request()
		}
	}
}

// startGo keeps its connections alive, and also sends what no client would retry.
func (tr *traffic) startGo(proxy *url.URL) {
	for name, target := range map[string]struct{ method, url string }{
		"Go GET http": {http.MethodGet, tr.plain.URL}, "Go POST http": {http.MethodPost, tr.plain.URL}, "Go GET https": {http.MethodGet, tr.secure.URL},
	} {
		transport := tr.secure.Client().Transport.(*http.Transport).Clone()
		transport.Proxy = http.ProxyURL(proxy)
		tr.start(name, func() {
			defer transport.CloseIdleConnections()
			tr.repeat(func() { tr.note(name, fetch(transport, target.method, target.url)) })
		})
	}
}

// fetch returns the page, or what went wrong.
func fetch(transport *http.Transport, method, target string) string {
	var body io.Reader
	if method == http.MethodPost {
		body = strings.NewReader("form")
	}
	request, _ := http.NewRequestWithContext(context.Background(), method, target, body)
	response, err := (&http.Client{Transport: transport, Timeout: time.Minute}).Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	got, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return fmt.Sprintf("%s %s %v", response.Status, got, err)
	}
	return string(got)
}

func (tr *traffic) runCurl(authority string, env []string) {
	tr.repeat(func() {
		curl := exec.CommandContext(context.Background(), "curl", "-q", "-sS", "--max-time", "60", "--cacert", authority, "-w", `\n`, tr.plain.URL, tr.secure.URL)
		curl.Env = env
		output, _ := curl.CombinedOutput() // It prints why it fails.
		for line := range strings.SplitSeq(strings.TrimSpace(string(output)), "\n") {
			tr.note("curl", line)
		}
	})
}

func (tr *traffic) runPython(authority string, env []string) {
	python := exec.CommandContext(context.Background(), "python3", "testdata/client.py", authority, tr.plain.URL, tr.secure.URL)
	python.Env, python.Stderr = env, os.Stderr
	input, _ := python.StdinPipe()
	output, _ := python.StdoutPipe()
	go func() {
		<-tr.stopped
		_ = input.Close()
	}()
	err := python.Start()
	for lines := bufio.NewScanner(output); err == nil && lines.Scan(); {
		tr.note("python3", lines.Text())
	}
	if err != nil || python.Wait() != nil {
		tr.note("python3", "it did not run to the end")
	}
}

// check waits until every client has had more pages, and fails the test if any request has failed since the last check.
func (tr *traffic) check(t *testing.T) {
	t.Helper()
	targets := map[string]int{}
	controlplane.Eventually(t, func() error {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		if len(tr.failures) > 0 {
			t.Errorf("%d requests failed, such as %q", len(tr.failures), tr.failures[:min(5, len(tr.failures))])
			tr.failures = nil
			return nil
		}
		for client, passed := range tr.passed {
			if targets[client] == 0 {
				targets[client] = passed + 3
			}
		}
		for client, passed := range tr.passed {
			if passed < targets[client] {
				return fmt.Errorf("%s is at %d requests", client, passed)
			}
		}
		return nil
	})
}
