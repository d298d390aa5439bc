package action

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/usher-k8s/usher/test/charttest"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/manifesttest"
)

const privilegedPod = `apiVersion: v1
kind: Pod
metadata: {name: root}
spec:
  containers:
  - name: main
    image: app
    securityContext: {privileged: true}
`

// deniedJob checks a folder that has a privileged pod.
func deniedJob(t *testing.T) *job {
	t.Helper()
	j := newJob(t)
	write(t, filepath.Join(j.workspace, "my policies/baseline.yaml"), read(t, controlplane.Root(), "config/policies/pod-security-baseline.yaml"))
	write(t, filepath.Join(j.workspace, "my apps/pod.yaml"), privilegedPod)
	j.values["inputs.policies"], j.values["inputs.paths"] = "my policies\r\n", "\n  my apps  \n"
	return j
}

func TestNoExpressionIsPastedIntoAScript(t *testing.T) {
	for _, s := range readAction(t).Runs.Steps {
		if strings.Contains(s.Run, "${{") {
			t.Errorf("step %s runs %s", s.ID, s.Run)
		}
	}
}

func TestBuildsUsherForLaterSteps(t *testing.T) {
	j := newJob(t)
	if status := j.run(t, "source", "build"); status != 0 {
		t.Fatalf("exit status %d:\n%s", status, j.log)
	}
	wantIn(t, read(t, controlplane.Root(), "go.mod"), "\ngo "+j.values["steps.source.outputs.go"]+".")
	j.bin = strings.TrimSpace(read(t, j.temp, "path"))
	j.shell(t, "command -v usher && usher version")
	wantIn(t, j.log, j.values["steps.source.outputs.bin"]+"/usher\nusher ")
}

func TestDenialIsShownAndFailsTheJob(t *testing.T) {
	j := deniedJob(t)
	j.values["inputs.args"] = "--namespace=shop\n--as\nJo Smith"
	write(t, filepath.Join(j.workspace, ".usher.yaml"), "exclude: [pod.yaml]\noutput: yaml")
	if status := j.run(t, "check", "verdict"); status != 1 || j.output("status") != "1" {
		t.Errorf("exit status %d and output %q, want 1", status, j.output("status"))
	}
	wantIn(t, j.log, "::error file=my apps/pod.yaml,line=", "Pod shop/root", "may not set exclude")
	wantIn(t, read(t, j.temp, "summary"), "Usher: denied", "Pod shop/root")
	wantIn(t, read(t, j.output("markdown")), "Usher: denied")
	wantIn(t, read(t, j.output("sarif")), `"uri": "my%20apps/pod.yaml"`)
}

func TestPulledChartsAreCachedUnderAKeyOfTheirNames(t *testing.T) {
	j := deniedJob(t)
	charttest.Isolate(t)
	published := t.TempDir()
	server := charttest.Serve(t, http.FileServer(http.Dir(published)))
	write(t, filepath.Join(j.workspace, "db/templates/pod.yaml"), privilegedPod)
	write(t, filepath.Join(j.workspace, "db/Chart.yaml"), "{apiVersion: v2, name: db, version: 1.0.0}")
	write(t, filepath.Join(j.workspace, "shop/Chart.yaml"), "{apiVersion: v2, name: shop, version: 1.0.0, dependencies: [{name: db, version: 1.x, repository: '"+server.URL+"'}]}")
	j.values["inputs.paths"] = "shop"
	if status := j.run(t, "check", "verdict"); status != 2 {
		t.Errorf("without pull, exit status %d, want 2:\n%s", status, j.log)
	}
	j.values["inputs.pull"] = "true"
	var keys []string
	for _, version := range []string{"1.0.0", "1.0.0", "1.1.0"} {
		charttest.Helm(t, "package", filepath.Join(j.workspace, "db"), "--version", version, "--destination", published)
		charttest.Helm(t, "repo", "index", published)
		if status := j.run(t, "check", "verdict"); status != 1 {
			t.Errorf("exit status %d, want 1:\n%s", status, j.log)
		}
		keys = append(keys, j.values["steps.check.outputs.charts"])
	}
	if !strings.HasPrefix(keys[0], "usher-charts-") || keys[1] != keys[0] || keys[2] == keys[0] {
		t.Errorf("the keys are %v", keys)
	}
}

func TestAPullRequestFailsOnlyOnWhatIsNew(t *testing.T) {
	j := deniedJob(t)
	manifesttest.Files{}.Commit(t, j.workspace)
	manifesttest.Git(t, j.workspace, "update-ref", "refs/remotes/origin/main", "HEAD")
	commit := manifesttest.Git(t, j.workspace, "rev-parse", "HEAD")
	manifesttest.Files{"my apps/more.yaml": manifesttest.Object("ConfigMap", "more")}.Commit(t, j.workspace)
	for _, c := range []struct {
		base, branch, queue string
		status              int
		says                string
	}{
		{"auto", "main", "", 0, "1 added"},
		{"auto", "", commit, 0, "1 added"},
		{"HEAD^", "", "", 0, "1 added"},
		{"auto", "", "", 1, "Pod default/root"},
		{"none", "main", "", 1, "Pod default/root"},
		{"auto", "unfetched", "", 2, "no such revision"},
	} {
		j.values["inputs.base"], j.values["github.base_ref"], j.values["github.event.merge_group.base_sha"] = c.base, c.branch, c.queue
		if status := j.run(t, "check", "verdict"); status != c.status || !strings.Contains(j.log, c.says) {
			t.Errorf("%+v: exit status %d:\n%s", c, status, j.log)
		}
	}
}

func TestInputsAreOnlyArguments(t *testing.T) {
	for _, input := range []string{"paths", "policies", "args", "base"} {
		for _, value := range []string{"$(touch made)", "`touch made`", `"; touch made; "`, "'; touch made; '", "my*", "--help", "--x\n::notice::forged"} {
			j := deniedJob(t)
			j.values["inputs."+input] = value
			if status := j.run(t, "check", "verdict"); status != 2 || strings.Contains("\n"+j.log, "\n::notice::forged") {
				t.Errorf("%s %q: exit status %d, want 2:\n%s", input, value, status, j.log)
			}
			if _, err := os.Stat(filepath.Join(j.workspace, "made")); err == nil {
				t.Errorf("%s %q was run", input, value)
			}
		}
	}
}

func TestCheckThatCannotStartFailsTheJob(t *testing.T) {
	j := deniedJob(t)
	write(t, filepath.Join(j.workspace, ".usher.yaml"), "100%: a")
	if status := j.run(t, "check", "verdict"); status != 2 || j.output("sarif") != "" {
		t.Errorf("exit status %d and SARIF %q, want 2 and none", status, j.output("sarif"))
	}
	wantIn(t, j.log, `::error title=usher check::error: .usher.yaml:1:1: unknown key "100%25"`)
	wantIn(t, read(t, j.output("markdown")), "Usher: undecided")
}
