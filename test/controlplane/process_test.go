package controlplane

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

const roleVariable = "CONTROLPLANE_TEST_ROLE"

// TestMain lets the test binary play the child in the tests below.
func TestMain(m *testing.M) {
	role := os.Getenv(roleVariable)
	if role == "" {
		os.Exit(m.Run())
	}
	terminate := make(chan os.Signal, 1)
	signal.Notify(terminate, syscall.SIGTERM)
	if role == "parent" {
		child, err := startRole("stubborn", os.Args[1])
		if err != nil {
			panic(err)
		}
		fmt.Println(child.PID())
	}
	fmt.Println("ready")
	for range terminate {
		switch role {
		case "polite":
			os.Exit(0)
		case "failing":
			fmt.Println("last words")
			os.Exit(3)
		case "parent":
			panic("the test timed out")
		}
	}
}

func startRole(role, dir string) (*Process, error) {
	return StartProcess(Command{
		Path: os.Args[0], Args: []string{dir}, Env: []string{roleVariable + "=" + role}, Log: filepath.Join(dir, role+".log"),
	})
}

func readyChild(t *testing.T, role string) *Process {
	t.Helper()
	p, err := startRole(role, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Kill)
	Eventually(t, func() error {
		if output := p.Output(); !strings.Contains(output, "ready") {
			return fmt.Errorf("the child is not ready: %q", output)
		}
		return nil
	})
	return p
}

func TestStopIsGraceful(t *testing.T) {
	if err := readyChild(t, "polite").Stop(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestStopReportsAFailure(t *testing.T) {
	err := readyChild(t, "failing").Stop(t.Context())
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok || exit.ExitCode() != 3 || !strings.Contains(err.Error(), "last words") {
		t.Errorf("got %v, want exit status 3 and the log", err)
	}
}

func TestStopKillsWhenTheContextEnds(t *testing.T) {
	p := readyChild(t, "stubborn")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := p.Stop(ctx); !errors.Is(err, context.Canceled) || !p.Exited() {
		t.Errorf("got %v, exited %t; want the context's error and an exit", err, p.Exited())
	}
}

func TestChildDiesWithAParentThatPanics(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has a parent-death signal")
	}
	parent := readyChild(t, "parent")
	stat := filepath.Join("/proc", strings.Fields(parent.Output())[0], "stat")
	if _, err := os.Stat(stat); err != nil {
		t.Fatal(err)
	}
	if err := parent.Stop(t.Context()); err == nil {
		t.Fatal("the parent did not panic")
	}
	Eventually(t, func() error {
		// In a container nothing may reap an orphan, which then stays a zombie.
		if state, err := os.ReadFile(stat); err == nil && !strings.Contains(string(state), ") Z ") {
			return fmt.Errorf("the child lives: %s", state)
		}
		return nil
	})
}
