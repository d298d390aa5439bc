package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/usher-k8s/usher/internal/egress/provider/local"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

const (
	up           = "The demo is up"
	proxyProcess = "usher " + local.Subcommand
)

var (
	// proxies are the Proxy, and the pool's three members and its gateway.
	proxies    = slices.Repeat([]string{proxyProcess}, 5)
	everything = slices.Concat([]string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}, proxies, []string{"usher serve"})
)

func TestDemo(t *testing.T) {
	controlplane.SkipIfShort(t)
	b := build(t)
	t.Run("walks through the samples and stays up until Ctrl-C", b.testWalkthrough)
	t.Run("stops at a step that goes wrong", b.testFailedStep)
	for signal, moment := range map[syscall.Signal]string{syscall.SIGTERM: "etcd,", syscall.SIGHUP: "Usher ..."} {
		t.Run(fmt.Sprintf("%s during start-up", signal), func(t *testing.T) {
			dir := t.TempDir()
			p := b.launch(t, dir)
			awaitOutput(t, p, moment)
			stopCleanly(t, p, dir, signal)
		})
	}
}

func (b binaries) testWalkthrough(t *testing.T) {
	dir := t.TempDir()
	p := b.launch(t, dir)
	awaitOutput(t, p, up)
	output := p.Output()
	harness.Contains(t, output,
		"ValidUntilSeconds:900",
		"denied the request: 3 violations",
		"provisioningrequest.autoscaling.x-k8s.io/training condition met",
		"200 OK\n  "+page,
	)
	if strings.Contains(output, "\x1b") {
		t.Errorf("output to a file has colour: %q", output)
	}

	second := b.launch(t, dir)
	if awaitExit(t, second) == nil {
		t.Error("a second demo in the same folder succeeded")
	}
	harness.Contains(t, second.Output(), fmt.Sprintf("another demo (process %d) is running", p.PID()))
	awaitServers(t, dir, everything...)

	if pods := mustShell(t, dir, "bin/kubectl get -n team-a pods -o name"); strings.Count(pods, "pod/finetune-") != 1 {
		t.Errorf("want one pod of the Job, got:\n%s", pods)
	}
	checkSamples(t, dir)
	checkSuggestions(t, output)
	password := mustShell(t, dir,
		`bin/kubectl get -n team-a secret/crawler-proxy -o go-template='{{.data.HTTP_PROXY | base64decode}}' | sed 's/.*:\(.*\)@.*/\1/'`)
	if strings.Contains(output, strings.TrimSpace(password)) {
		t.Error("the output has the proxy's password")
	}
	stopCleanly(t, p, dir, os.Interrupt)
}

func TestADemoCleansUpAfterOneThatWasKilled(t *testing.T) {
	controlplane.SkipIfShort(t)
	b, dir := build(t), t.TempDir()
	first := b.launch(t, dir)
	awaitOutput(t, first, up)
	first.Kill()
	awaitServers(t, dir, proxies...)

	second := b.launch(t, dir)
	awaitOutput(t, second, up)
	awaitServers(t, dir, everything...)
	stopCleanly(t, second, dir, syscall.SIGTERM)
}

func (b binaries) testFailedStep(t *testing.T) {
	// This Usher refuses the good request, which is for two pods.
	script := "#!/bin/sh\nexec " + shellWords(b.usher) + ` "$@" --reservation-max-pods=1` + "\n"
	b.usher = filepath.Join(t.TempDir(), "usher")
	if err := os.WriteFile(b.usher, []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	p := b.launch(t, dir)
	awaitOutput(t, p, "did not go as expected: kubectl apply -f config/samples/request.yaml")
	if awaitExit(t, p) == nil {
		t.Errorf("the exit status is 0:\n%s", p.Output())
	}
	awaitServers(t, dir)
}

func stopCleanly(t *testing.T, p *controlplane.Process, dir string, signal os.Signal) {
	t.Helper()
	if err := signalAndWait(t, p, signal); err != nil {
		t.Error(err)
	}
	if left := servers(t, dir); len(left) > 0 {
		t.Errorf("still running after %s: %q", signal, left)
	}
}

// checkSamples covers the samples that no step shows.
func checkSamples(t *testing.T, dir string) {
	t.Helper()
	for line := range strings.Lines(mustShell(t, dir, "bin/kubectl apply -f config/samples")) {
		if strings.HasPrefix(line, "Warning") || strings.HasSuffix(line, " configured\n") {
			t.Errorf("applying the samples again: %s", line)
		}
	}
	files, err := filepath.Glob(filepath.Join(controlplane.Root(), "config", "refused-samples", "*.yaml"))
	if err != nil || len(files) == 0 {
		t.Fatalf("found no refused samples: %v", err)
	}
	for _, file := range files {
		// What is refused of the Job is its pods, and a step shows that.
		if filepath.Base(file) == "job-over-budget.yaml" {
			continue
		}
		harness.Contains(t, mustShell(t, dir, "! bin/kubectl apply -f "+shellWords(file)), "denied the request")
	}
}

// checkSuggestions pastes the things to try into a shell.
func checkSuggestions(t *testing.T, output string) {
	t.Helper()
	_, block, _ := strings.Cut(output, "Things to try")
	block, _, _ = strings.Cut(block, "\n\n")
	lines := strings.Split(block, "\n  ")
	if len(lines) < 3 {
		t.Fatalf("found nothing to try in:\n%s", output)
	}
	export := lines[1] + "; "
	for _, line := range lines[2:] {
		switch _, noCurl := exec.LookPath("curl"); {
		case strings.Contains(line, "/refused-samples/"):
			harness.Contains(t, mustShell(t, t.TempDir(), export+"! "+line), "denied the request")
		case !strings.HasPrefix(line, "curl "):
			mustShell(t, t.TempDir(), export+line)
		case noCurl == nil:
			harness.Contains(t, mustShell(t, t.TempDir(), export+line), page)
		}
	}
}

// mustShell runs a line from the root of the repository, with the kubeconfig in dir.
func mustShell(t *testing.T, dir, line string) string {
	t.Helper()
	kubectl, err := controlplane.Binary("kubectl")
	if err != nil {
		t.Fatal(err)
	}
	// With KUBEBUILDER_ASSETS and a bare `go test`, bin/ has no kubectl.
	cmd := exec.CommandContext(t.Context(), "sh", "-c", strings.ReplaceAll(line, "bin/kubectl", shellWords(kubectl)))
	cmd.Dir = controlplane.Root()
	cmd.Env = append(os.Environ(), "KUBECONFIG="+filepath.Join(dir, "kubeconfig"), "KUBECACHEDIR="+t.TempDir(), "KUBERC=off")
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", line, err, output)
	}
	return string(output)
}
