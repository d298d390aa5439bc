package providers

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// The script finds only stubs that print their arguments, so nothing is installed.
func TestInstallUsesSudoUnlessRoot(t *testing.T) {
	// It is not parallel, as a program cannot start while another test's fork holds it open for writing.
	dir := t.TempDir()
	const echo = `echo "${0##*/} $*" >&2`
	for name, body := range map[string]string{"id": "echo 1000", "dirname": `echo "${1%/*}"`, "sudo": echo, "micromamba": echo, "go": echo} {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+body+"\n"), 0o700))
	}
	script := exec.CommandContext(t.Context(), filepath.Join(controlplane.Root(), "hack", "test-providers.sh"), "--install")
	script.Env = []string{"PATH=" + dir, "HOME=" + dir}
	output, err := script.CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	harness.Contains(t, string(output), "sudo apt-get update", "sudo env DEBIAN_FRONTEND=noninteractive apt-get install",
		"\nmicromamba create", "./test/providers", "./controllers/proxy")
}
