// Package action runs the shell steps of the GitHub Action, and the guide that introduces it.
package action

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

type (
	definition struct {
		Inputs  map[string]struct{ Default string }
		Outputs map[string]struct{ Value string }
		Runs    struct{ Steps []step }
	}
	step struct {
		ID, Uses, Run string
		Env           map[string]string
		With          map[string]any
	}
)

func read(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		t.Fatal(err)
	}
}

func readAction(t *testing.T) (action definition) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(read(t, controlplane.Root(), "action.yml")), &action); err != nil {
		t.Fatal(err)
	}
	return action
}

// job stands in for GitHub's runner.
type job struct {
	action          definition
	workspace, temp string
	// bin is the folder of usher, and api the address of GitHub's API.
	bin, api string
	// values maps an expression to its value.
	values map[string]string
	log    string
}

// newJob has an empty workspace, and Usher as if the cache had restored it.
func newJob(t *testing.T) *job {
	t.Helper()
	if testing.Short() {
		t.Skip("builds Usher")
	}
	binary, err := harness.PlainBinary()
	if err != nil {
		t.Fatal(err)
	}
	j := &job{action: readAction(t), workspace: t.TempDir(), temp: filepath.Join(t.TempDir(), "a b"), bin: filepath.Dir(binary), values: map[string]string{
		"github.token": "the-token", "github.event.pull_request.number": "7", "github.workflow": "usher", "github.job": "usher",
	}}
	for name, input := range j.action.Inputs {
		j.values["inputs."+name] = input.Default
	}
	write(t, filepath.Join(j.temp, "summary"), "")
	return j
}

var expression = regexp.MustCompile(`\$\{\{ *(.*?) *\}\}`)

func (j *job) expand(text string) string {
	return expression.ReplaceAllStringFunc(text, func(match string) string { return j.values[expression.FindStringSubmatch(match)[1]] })
}

// shell runs a script as `shell: bash` does, and returns its exit status.
func (j *job) shell(t *testing.T, script string, env ...string) int {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script)
	cmd.Dir = j.workspace
	cmd.Env = append(append(os.Environ(), "PATH="+j.bin+string(os.PathListSeparator)+os.Getenv("PATH"), "no_proxy=*"), env...)
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	j.log = string(output)
	return cmd.ProcessState.ExitCode()
}

// run runs the steps with these IDs until one fails. It returns that one's exit status, and leaves the log of all.
func (j *job) run(t *testing.T, ids ...string) (status int) {
	t.Helper()
	var log string
	for _, id := range ids {
		status = j.runStep(t, id)
		log += j.log
		if status != 0 {
			break
		}
	}
	j.log = log
	return status
}

func (j *job) runStep(t *testing.T, id string) int {
	t.Helper()
	for _, s := range j.action.Runs.Steps {
		if s.ID != id {
			continue
		}
		outputs := filepath.Join(j.temp, "outputs")
		write(t, outputs, "")
		env := []string{
			"GITHUB_ACTION_PATH=" + controlplane.Root(), "GITHUB_OUTPUT=" + outputs, "GITHUB_PATH=" + filepath.Join(j.temp, "path"),
			"GITHUB_STEP_SUMMARY=" + filepath.Join(j.temp, "summary"), "GITHUB_API_URL=" + j.api, "GITHUB_REPOSITORY=acme/shop",
			"RUNNER_TEMP=" + j.temp, "RUNNER_OS=Linux", "RUNNER_ARCH=X64",
		}
		for name, value := range s.Env {
			env = append(env, name+"="+j.expand(value))
		}
		status := j.shell(t, j.expand(s.Run), env...)
		for line := range strings.Lines(read(t, outputs)) {
			name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
			j.values["steps."+id+".outputs."+name] = value
		}
		return status
	}
	t.Fatalf("the action has no step %s", id)
	return 0
}

func (j *job) output(name string) string { return j.expand(j.action.Outputs[name].Value) }

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}
