package report

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestFindingIsFoldedOverTargets(t *testing.T) {
	const want = `base/a.yaml:7:3: denied: Pod web/a: is wrong (policy p, rule r) [in dev, test, prod as live/a]
base/a.yaml:1:1: waived: Pod live/a: policy q, rule s, by PolicyException legacy [in prod]

3 objects: 0 admitted, 3 denied, 0 undecided; 1 waiver; 3 targets; 2 policies ran
`
	if diff := cmp.Diff(want, written(t, "text", overlays(), Options{})); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	for _, format := range []string{"github", "markdown", "sarif"} {
		got := written(t, format, overlays(), Options{})
		for _, part := range []string{"is wrong", "dev, test, prod as live/a", "by PolicyException legacy", "2 policies ran"} {
			if strings.Count(got, part) != 1 {
				t.Errorf("%s: want %q once in:\n%s", format, part, got)
			}
		}
	}
}

func TestWhatIsNotFolded(t *testing.T) {
	for name, c := range map[string]struct {
		change func(last *Result)
		want   string
	}{
		"another line":         {func(r *Result) { r.Violations[0].Line++ }, "[in prod]"},
		"another message":      {func(r *Result) { r.Violations[0].Message += "!" }, "[in prod]"},
		"twice in one target":  {func(r *Result) { r.Target = "dev" }, "[in dev]"},
		"also as a plain file": {func(r *Result) { r.Target = "" }, "rule r)"},
	} {
		r := overlays()
		c.change(&r.Results[2])
		lines := strings.Split(written(t, "text", r, Options{}), "\n")
		if !strings.HasSuffix(lines[0], "[in dev, test]") || !strings.Contains(lines[1], "denied: Pod live/a") || !strings.HasSuffix(lines[1], c.want) {
			t.Errorf("%s: got %q", name, lines)
		}
	}
}

func TestManyTargetsAreCounted(t *testing.T) {
	r := &Report{}
	for i := range 25 {
		r.Results = append(r.Results, Result{Location: at("a.yaml", 1), Target: fmt.Sprint(i), Undecided: []string{"is broken"}})
	}
	if got := written(t, "text", r, Options{}); !strings.HasPrefix(got, "a.yaml:1:1: undecided: is broken [in 0, 1, 2, 3, 4, 5, 6, 7, 8, 9 and 15 more]\n\n") {
		t.Errorf("got:\n%s", got)
	}
}

func TestJSONHasAResultForEachTarget(t *testing.T) {
	var got struct {
		Results []struct {
			Target string
			Waived []map[string]string
		}
		Summary map[string]int
	}
	if err := json.Unmarshal([]byte(written(t, "json", overlays(), Options{})), &got); err != nil {
		t.Fatal(err)
	}
	const want = "{[{dev []} {test []} {prod [map[exception:legacy policy:q rule:s]]}] " +
		"map[admitted:0 denied:3 objects:3 policies:2 readErrors:0 skipped:0 targets:3 undecided:0 waivers:1 warnings:0]}"
	if diff := cmp.Diff(want, fmt.Sprint(got)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestJUnitNamesAreDistinctAndHaveNoLine(t *testing.T) {
	r := overlays()
	r.Results[1].Target, r.Results[1].Line = "dev", 40
	var got struct {
		Tests []struct {
			Class string `xml:"classname,attr"`
			Name  string `xml:"name,attr"`
		} `xml:"testsuite>testcase"`
	}
	if err := xml.Unmarshal([]byte(written(t, "junit", r, Options{})), &got); err != nil {
		t.Fatal(err)
	}
	const want = "[{base/a.yaml Pod web/a in dev} {base/a.yaml Pod web/a in dev (2)} {base/a.yaml Pod live/a in prod}]"
	if diff := cmp.Diff(want, fmt.Sprint(got.Tests)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
