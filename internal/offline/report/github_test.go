package report

import (
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestGitHub(t *testing.T) {
	want := `::error file=my patch.yaml,line=7,col=3,title=denied (p/r)::Pod web/a: is wrong (policy p, rule r)
::warning title=warning (p/r)::Pod web/b: is odd (policy p, rule r)
::error file=gone.yaml,title=undecided (usher/undecided)::does not exist
::notice title=note (usher/note)::a note
skipped: values.yaml: no objects
2 objects: 1 admitted, 1 denied, 0 undecided; 1 warning; 1 read error; 1 skipped path; 0 policies ran
`
	if diff := cmp.Diff(want, written(t, "github", sample(), Options{})); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestGitHubLetsUsersTextStartNoCommand(t *testing.T) {
	command := regexp.MustCompile(`^::(error|warning|notice) (file=[^:,]+,line=\d+,col=\d+,)?title=[^:,]+::`)
	commands := 0
	for line := range strings.Lines(written(t, "github", hostileReport(), Options{})) {
		if command.MatchString(line) && strings.Contains(line, "100%250A") {
			commands++
		} else if strings.HasPrefix(strings.TrimSpace(line), "::") || strings.Contains(line, "##[") {
			t.Errorf("forged command in %q", line)
		}
		if strings.ContainsAny(line, "\r\x1b") {
			t.Errorf("control character in %q", line)
		}
	}
	if commands != 4 {
		t.Errorf("got %d commands, want one for each of 4 findings", commands)
	}
}
