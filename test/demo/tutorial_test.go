package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// example is a page's block of shell commands, and the output that the page shows for it.
type example struct{ commands, output string }

func TestTutorial(t *testing.T) {
	controlplane.SkipIfShort(t)
	examples := readExamples(t, "docs/tutorial.md")
	if len(examples) < 2 || examples[0].commands != "make demo\n" {
		t.Fatalf("want a tutorial that starts with make demo and goes on, got %q", examples)
	}
	root := newRoot(t)
	kubectl, err := controlplane.Binary("kubectl")
	if err != nil {
		t.Fatal(err)
	}
	symlink(t, kubectl, filepath.Join(root, "bin", "kubectl"))
	runDemo(t, root)
	checkExamples(t, root, examples[1:])
	checkExamples(t, root, readExamples(t, "docs/guides/sharing-gpus.md"))
}

func TestREADMEOfflineCommands(t *testing.T) {
	if testing.Short() {
		t.Skip("this builds the binary, which -short leaves out")
	}
	var offline []example
	for _, e := range readExamples(t, "README.md") {
		// newRoot has built the binary already.
		if commands, found := strings.CutPrefix(e.commands, "make build\n"); found {
			offline = append(offline, example{commands, e.output})
		}
	}
	if len(offline) == 0 {
		t.Fatal("no block of the README starts with make build")
	}
	root := newRoot(t)
	symlink(t, filepath.Join(controlplane.Root(), "config"), filepath.Join(root, "config"))
	checkExamples(t, root, offline)
}

var fencedBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

// readExamples returns the sh blocks of a page, each with the text block that follows it, if any.
func readExamples(t *testing.T, page string) []example {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(controlplane.Root(), page))
	if err != nil {
		t.Fatal(err)
	}
	var examples []example
	previous := ""
	for _, block := range fencedBlock.FindAllStringSubmatch(string(content), -1) {
		language, text := block[1], block[2]
		switch {
		case language == "sh":
			examples = append(examples, example{commands: text})
		case language == "text" && previous == "sh":
			examples[len(examples)-1].output = text
		case language == "text":
			t.Fatalf("%s shows output that follows no command:\n%s", page, text)
		}
		previous = language
	}
	return examples
}

// newRoot returns a folder with bin/usher that stands in for the root of the repository, so that
// the test leaves a developer's own .demo alone.
func newRoot(t *testing.T) string {
	t.Helper()
	usher, err := harness.Binary()
	if err != nil {
		t.Fatal(err)
	}
	root := t.TempDir()
	for _, dir := range []string{"bin", ".demo"} {
		if err := os.Mkdir(filepath.Join(root, dir), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	symlink(t, usher, filepath.Join(root, "bin", "usher"))
	return root
}

func symlink(t *testing.T, target, link string) {
	t.Helper()
	if err := os.Symlink(target, link); err != nil {
		t.Fatal(err)
	}
}

// runDemo leaves the cluster that `make demo` leaves, until the test ends.
func runDemo(t *testing.T, root string) {
	t.Helper()
	log.SetLogger(logr.Discard())
	t.Chdir(controlplane.Root())
	d := &demo{out: printer{w: io.Discard}, dir: filepath.Join(root, ".demo"), binary: filepath.Join(root, "bin", "usher")}
	t.Cleanup(func() {
		if err := d.stop(context.Background()); err != nil {
			t.Errorf("stopping the demo: %v", err)
		}
	})
	if err := d.start(t.Context()); err != nil {
		t.Fatal(err)
	}
	if err := d.walk(t.Context(), walkthrough); err != nil {
		t.Fatal(err)
	}
}

// checkExamples runs the examples in one shell, as a reader does, and compares what each printed
// with what the page shows.
func checkExamples(t *testing.T, root string, examples []example) {
	t.Helper()
	outputs := t.TempDir()
	var script strings.Builder
	for i, e := range examples {
		fmt.Fprintf(&script, "{\n%s} >%s 2>&1\n", e.commands, shellWords(filepath.Join(outputs, strconv.Itoa(i))))
	}
	shell := exec.CommandContext(t.Context(), "sh", "-c", script.String())
	shell.Dir = root
	shell.Env = append(shell.Environ(), "TMPDIR="+t.TempDir(), "KUBECACHEDIR="+t.TempDir(), "KUBERC=off",
		// Until a page names the demo's kubeconfig, its commands must not find the developer's.
		"KUBECONFIG="+os.DevNull)
	if output, err := shell.CombinedOutput(); err != nil {
		t.Errorf("the last command failed: %v\n%s", err, output)
	}
	for i, e := range examples {
		output, err := os.ReadFile(filepath.Join(outputs, strconv.Itoa(i)))
		if err != nil {
			t.Fatal(err)
		}
		if !matchesPage(e.output, string(output)) {
			t.Fatalf("%s\nprinted (-page +got):\n%s", e.commands, cmp.Diff(e.output, string(output)))
		}
	}
}

// matchesPage reports whether output is what a page shows, where … stands for any text within a line.
func matchesPage(shown, output string) bool {
	pattern := strings.ReplaceAll(regexp.QuoteMeta(shown), "…", ".*")
	return regexp.MustCompile(`\A` + pattern + `\z`).MatchString(output)
}

func TestMatchesPage(t *testing.T) {
	for _, tc := range []struct {
		name, shown, output string
		want                bool
	}{
		{"the same text", "a (b)\n", "a (b)\n", true},
		{"an elided age", "ready …\n", "ready 3s\n", true},
		{"another figure", "4/12 …\n", "8/12 3s\n", false},
		{"a line that the page lacks", "ready …\n", "ready 3s\nWarning\n", false},
		{"output where the page shows none", "", "error\n", false},
	} {
		t.Run(tc.name, func(t *testing.T) {
			if got := matchesPage(tc.shown, tc.output); got != tc.want {
				t.Errorf("matchesPage(%q, %q) = %t, want %t", tc.shown, tc.output, got, tc.want)
			}
		})
	}
}
