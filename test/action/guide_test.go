package action

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/test/controlplane"
)

// example is a block of commands, and the block of their output if the guide shows one.
var example = regexp.MustCompile("(?s)```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?")

// The guide is followed for as long as it needs no GitHub. Then its workflow checks the repository that it made.
func TestGuide(t *testing.T) {
	j := newJob(t)
	guide, rest, found := strings.Cut(read(t, controlplane.Root(), "docs/guides/pull-requests.md"), "\n## Require the check\n")
	if !found {
		t.Fatal("the guide has lost the heading at which this test stops")
	}
	for _, match := range example.FindAllStringSubmatch(guide, -1) {
		commands, want := match[1], match[2]
		if status := j.shell(t, commands); (status != 0) != strings.Contains(want, ": denied: ") {
			t.Fatalf("exit status %d of:\n%s\n%s", status, commands, j.log)
		}
		if diff := cmp.Diff(want, j.log); want != "" && diff != "" {
			t.Errorf("%s(-guide +got):\n%s", commands, diff)
		}
	}

	var workflow struct {
		Jobs map[string]struct{ Steps []step }
	}
	if err := yaml.Unmarshal([]byte(read(t, j.workspace, ".github/workflows/usher.yaml")), &workflow); err != nil {
		t.Fatal(err)
	}
	for name, value := range workflow.Jobs["usher"].Steps[1].With {
		if _, known := j.action.Inputs[name]; !known {
			t.Errorf("the action has no input %s", name)
		}
		j.values["inputs."+name] = fmt.Sprint(value)
	}
	if status := j.run(t, "check", "verdict"); status != 0 {
		t.Errorf("exit status %d:\n%s", status, j.log)
	}
	wantIn(t, read(t, j.temp, "summary"), "Usher: admitted", "1 policy ran")

	flux := example.FindStringSubmatch(rest[strings.Index(rest, "\n## Flux and Argo CD\n"):])
	if status := j.shell(t, flux[1]); status != 1 || !strings.HasPrefix(j.log, flux[2]) {
		t.Errorf("exit status %d of:\n%s\n%s", status, flux[1], j.log)
	}
}
