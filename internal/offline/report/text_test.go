package report

import (
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const sampleText = `my patch.yaml:7:3: denied: Pod web/a: is wrong (policy p, rule r)
-:5:3: warning: Pod web/b: is odd (policy p, rule r)
gone.yaml: undecided: does not exist
note: a note
values.yaml: skipped: no objects

2 objects: 1 admitted, 1 denied, 0 undecided; 1 warning; 1 read error; 1 skipped path; 0 policies ran
`

func TestText(t *testing.T) {
	if diff := cmp.Diff(sampleText, written(t, "text", sample(), Options{})); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestColourChangesNoText(t *testing.T) {
	coloured := written(t, "text", sample(), Options{Color: true})
	if !strings.Contains(coloured, "\x1b[31mdenied\x1b[0m") {
		t.Errorf("a denial is not red in %q", coloured)
	}
	if diff := cmp.Diff(sampleText, regexp.MustCompile("\x1b\\[\\d+m").ReplaceAllString(coloured, "")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestTextKeepsUsersTextOnItsLine(t *testing.T) {
	text := written(t, "text", hostileReport(), Options{})
	if strings.ContainsAny(text, "\x1b\r\x00") || strings.Contains(text, "\n::") {
		t.Errorf("got %q", text)
	}
}
