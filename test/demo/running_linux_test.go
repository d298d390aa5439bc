package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// binaries are the programs under test.
type binaries struct{ demo, usher string }

func build(t *testing.T) binaries {
	t.Helper()
	usher, err := harness.Binary()
	if err != nil {
		t.Fatal(err)
	}
	demo, err := harness.Build("test/demo", "bin/demo")
	if err != nil {
		t.Fatal(err)
	}
	return binaries{demo: demo, usher: usher}
}

// launch runs a demo with no standard input, and ends it with the test.
func (b binaries) launch(t *testing.T, dir string) *controlplane.Process {
	t.Helper()
	p, err := controlplane.StartProcess(controlplane.Command{
		Path: b.demo, Args: []string{"--dir", dir, "--usher", b.usher}, Log: filepath.Join(t.TempDir(), "output"),
	})
	if err != nil {
		t.Fatal(err)
	}
	// A test that fails midway leaves proxies, which exit once their temporary folder is removed.
	t.Cleanup(p.Kill)
	return p
}

// awaitOutput starts its deadline again whenever the demo prints, so a busy machine has time.
func awaitOutput(t *testing.T, p *controlplane.Process, text string) {
	t.Helper()
	for seen := ""; !strings.Contains(seen, text); {
		controlplane.Eventually(t, func() error {
			ended := p.Exited()
			if output := p.Output(); output != seen {
				seen = output
				return nil
			}
			if ended {
				t.Fatalf("the demo ended before it printed %q:\n%s", text, seen)
			}
			return fmt.Errorf("the demo has not printed %q:\n%s", text, seen)
		})
	}
}

func awaitExit(t *testing.T, p *controlplane.Process) error {
	t.Helper()
	controlplane.Eventually(t, func() error {
		if !p.Exited() {
			return fmt.Errorf("the demo is still running:\n%s", p.Output())
		}
		return nil
	})
	return p.Wait()
}

func signalAndWait(t *testing.T, p *controlplane.Process, signal os.Signal) error {
	t.Helper()
	if err := p.Signal(signal); err != nil {
		t.Fatalf("sending %s: %v\n%s", signal, err, p.Output())
	}
	return awaitExit(t, p)
}

// servers names the live processes that log into dir. Unlike a walk over the demo's children,
// this finds a detached proxy too.
func servers(t *testing.T, dir string) []string {
	t.Helper()
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		t.Fatal(err)
	}
	processes, err := filepath.Glob("/proc/[0-9]*")
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, process := range processes {
		// An error means that the process has gone, or is another user's.
		if log, _ := os.Readlink(process + "/fd/2"); !strings.HasPrefix(log, dir+"/") {
			continue
		}
		line, _ := os.ReadFile(process + "/cmdline")
		command, _, _ := strings.Cut(strings.ReplaceAll(string(line), "\x00", " "), " --")
		names = append(names, strings.TrimSpace(filepath.Base(command)))
	}
	slices.Sort(names)
	return names
}

// awaitServers waits because the kernel ends a killed process a moment after the signal.
func awaitServers(t *testing.T, dir string, want ...string) {
	t.Helper()
	controlplane.Eventually(t, func() error {
		if diff := cmp.Diff(want, servers(t, dir)); diff != "" {
			return fmt.Errorf("running processes (-want +got):\n%s", diff)
		}
		return nil
	})
}
