package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

func TestAsAPluginOfKubectl(t *testing.T) {
	controlplane.SkipIfShort(t)
	program, buildErr := harness.Binary()
	kubectl, err := controlplane.Binary("kubectl")
	dir := t.TempDir()
	if err := errors.Join(buildErr, err,
		os.Symlink(program, filepath.Join(dir, pluginProgram)), os.Symlink(program, filepath.Join(dir, completerProgram)),
	); err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		args   string
		status int
		says   []string
	}{
		{"usher", 0, []string{`Use "kubectl usher [command] --help"`}},
		{"usher version", 0, []string{"usher ", " go1."}},
		{"usher check --help", 0, []string{"Usage:\n  kubectl usher check", "  kubectl usher check --policies", "| kubectl usher check"}},
		{"usher check --nope", exitUndecided, []string{"see kubectl usher check --help"}},
		{"usher chek", exitUndecided, []string{`unknown command "chek" for "kubectl usher"`}},
		{"__complete usher ch", 0, []string{"check\t"}},
		{"__complete usher check --pol", 0, []string{"--policies\t"}},
	} {
		t.Run(test.args, func(t *testing.T) {
			cmd := exec.CommandContext(t.Context(), kubectl, strings.Fields(test.args)...)
			cmd.Env = []string{"PATH=" + dir, "HOME=" + dir}
			output, err := cmd.CombinedOutput()
			if cmd.ProcessState == nil {
				t.Fatal(err)
			}
			outcome{stdout: string(output), status: cmd.ProcessState.ExitCode()}.expect(t, test.status, test.says...)
		})
	}
}
