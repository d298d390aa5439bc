package report

import (
	"encoding/xml"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestJUnit(t *testing.T) {
	want := xml.Header + `<testsuites tests="4" failures="1" errors="1">
  <testsuite name="usher" tests="4" failures="1" errors="1" skipped="1">
    <testcase name="Pod web/a" classname="a.yaml" file="a.yaml">
      <failure message="denied">my patch.yaml:7:3: denied: is wrong (policy p, rule r)</failure>
    </testcase>
    <testcase name="Pod web/b" classname="-" file="-">
      <system-out>-:5:3: warning: is odd (policy p, rule r)</system-out>
    </testcase>
    <testcase name="read" classname="gone.yaml" file="gone.yaml">
      <error message="undecided">gone.yaml: undecided: does not exist</error>
    </testcase>
    <testcase name="read" classname="values.yaml" file="values.yaml">
      <skipped message="no objects"></skipped>
    </testcase>
    <system-out>a note&#xA;2 objects: 1 admitted, 1 denied, 0 undecided; 1 warning; 1 read error; 1 skipped path; 0 policies ran</system-out>
  </testsuite>
</testsuites>
`
	if diff := cmp.Diff(want, written(t, "junit", sample(), Options{})); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestJUnitKeepsUsersTextAsText(t *testing.T) {
	var got struct {
		Failures []string `xml:"testsuite>testcase>failure"`
	}
	if err := xml.Unmarshal([]byte(written(t, "junit", hostileReport(), Options{})), &got); err != nil {
		t.Fatal(err)
	}
	if len(got.Failures) != 1 || !strings.Contains(got.Failures[0], "</failure>]]>&") {
		t.Errorf("got failures %q", got.Failures)
	}
}
