package harness

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/usher-k8s/usher/test/controlplane"
)

// RaceVariable names the environment variable that, unless empty, gives Binary the race detector.
// The test's own clients and proxies then need not pay for it.
const RaceVariable = "USHER_TEST_RACE"

// With raceOptions, a data race ends the process, and so fails the test that met it. By default the
// detector would also wait a second at each exit.
const raceOptions = "GORACE=halt_on_error=1 atexit_sleep_ms=0"

// makeTag is the Makefile's build tag, so that neither undoes the other's work.
const makeTag = "-tags=kustomize_disable_go_plugin_support"

// usherFlags add what Usher.StepClock needs, and leave out what only slows the linker or makes it run again.
var usherFlags = []string{makeTag + ",usher_stepped_clock", "-ldflags=-w", "-buildvcs=false"}

// Binary builds usher if it is out of date, and returns its path. It has the race detector if
// the caller has, or if RaceVariable is set.
var Binary = sync.OnceValues(func() (string, error) {
	if racing() {
		return Build("cmd/usher", "bin/race/usher", append(usherFlags, "-race")...)
	}
	return PlainBinary()
})

func racing() bool {
	info, ok := debug.ReadBuildInfo()
	return os.Getenv(RaceVariable) != "" || ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// PlainBinary is Binary without the race detector.
var PlainBinary = sync.OnceValues(func() (string, error) { return Build("cmd/usher", "bin/test/usher", usherFlags...) })

// Build builds the program in dir if output is out of date, and returns output's absolute path. Both
// are relative to the repository. It disables the test cache, which cannot see the program's source.
func Build(dir, output string, flags ...string) (string, error) {
	if err := controlplane.DisableTestCache(); err != nil {
		return "", err
	}
	output = filepath.Join(controlplane.Root(), output)
	// Packages that start together would otherwise each link the program.
	lock, err := os.OpenFile(filepath.Join(controlplane.Root(), "bin", "."+filepath.Base(output)+".lock"), os.O_CREATE|os.O_RDONLY, 0o644)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", fmt.Errorf("locking %s: %w", lock.Name(), err)
	}
	args := append([]string{"build", makeTag, "-o", output}, flags...)
	command := exec.CommandContext(context.Background(), "go", args...)
	command.Dir = filepath.Join(controlplane.Root(), dir)
	if messages, err := command.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", dir, err, messages)
	}
	return output, nil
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
	cmd.Env = append(os.Environ(), raceOptions)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &output, &notes
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return output.String(), notes.String(), cmd.ProcessState.ExitCode()
}
