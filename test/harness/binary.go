package harness

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/usher-k8s/usher/test/controlplane"
)

// Binary builds usher if it is out of date, and returns its path. It has the race detector if
// the caller has.
var Binary = sync.OnceValues(func() (string, error) {
	if racing() {
		return build("bin/race/usher", "-race")
	}
	return PlainBinary()
})

func racing() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// PlainBinary is Binary without the race detector.
var PlainBinary = sync.OnceValues(func() (string, error) { return build("bin/usher") })

// build has the Makefile's tag, so that neither undoes the other's work.
func build(path string, flags ...string) (string, error) {
	args := slices.Concat([]string{"build", "-tags=kustomize_disable_go_plugin_support", "-o", path}, flags, []string{"./cmd/usher"})
	command := exec.CommandContext(context.Background(), "go", args...)
	command.Dir = controlplane.Root()
	if output, err := command.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building usher: %w\n%s", err, output)
	}
	return filepath.Join(command.Dir, path), nil
}

// Exec runs the command line of Binary.
func Exec(t testing.TB, stdin string, args ...string) (stdout, stderr string, status int) {
	t.Helper()
	binary, err := Binary()
	if err != nil {
		t.Fatal(err)
	}
	var output, notes strings.Builder
	cmd := exec.CommandContext(t.Context(), binary, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &output, &notes
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return output.String(), notes.String(), cmd.ProcessState.ExitCode()
}
