//go:build unix

package main

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
)

const runCheckVariable = "USHER_TEST_RUN_CHECK"

// Reading standard input stands for any step that does not watch its context.
func TestCheckEndsOnSIGTERM(t *testing.T) {
	if os.Getenv(runCheckVariable) != "" {
		os.Args = []string{"usher", "check", "-"}
		main()
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), runCheckVariable+"=1")
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err == nil {
		// No pipe holds this much, so the command is reading once it is written.
		_, err = stdin.Write(make([]byte, 2<<20))
	}
	if err == nil {
		err = cmd.Process.Signal(syscall.SIGTERM)
	}
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != exitUndecided {
		t.Errorf("it ended with %v, want exit status %d", err, exitUndecided)
	}
}
