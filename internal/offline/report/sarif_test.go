package report

import (
	"fmt"
	"go/constant"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

// sarifSchema takes the 2.1.0 schema from go-sarif's source. That library validates only what it
// has decoded, which would hide a misspelt or missing property.
func sarifSchema(t *testing.T) *jsonschema.Schema {
	t.Helper()
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-f", "{{.Dir}}", reflect.TypeFor[sarif.Report]().PkgPath()).Output()
	if err != nil {
		t.Fatal(err)
	}
	source, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "schema.go"))
	if err != nil {
		t.Fatal(err)
	}
	_, literal, _ := strings.Cut(string(source), "const schema = ")
	text, err := types.Eval(token.NewFileSet(), nil, token.NoPos, literal)
	if err != nil {
		t.Fatal(err)
	}
	// The compiler has no loader for URLs, so it fetches nothing.
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	if err := compiler.AddResource("sarif.json", parseJSON(t, constant.StringVal(text.Value))); err != nil {
		t.Fatal(err)
	}
	return compiler.MustCompile("sarif.json")
}

func parseJSON(t *testing.T, text string) any {
	t.Helper()
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return document
}

func TestSARIFFitsItsSchema(t *testing.T) {
	schema := sarifSchema(t)
	for name, r := range map[string]*Report{
		"sample": sample(), "hostile": hostileReport(), "empty": {}, "overlays": overlays(),
		"no file":       {Results: []Result{{Kind: "Pod", Name: "a", Warnings: []string{"w"}}}},
		"absolute path": {Results: []Result{{Location: at("/src/a b.yaml", 1), Undecided: []string{"u"}}}},
	} {
		if err := schema.Validate(parseJSON(t, written(t, "sarif", r, Options{Version: "v1.0.0"}))); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	if schema.Validate(parseJSON(t, strings.ReplaceAll(written(t, "sarif", sample(), Options{}), "startLine", "line"))) == nil {
		t.Error("the schema accepts an unknown property")
	}
}

func sarifRunOf(t *testing.T, r *Report) *sarif.Run {
	t.Helper()
	log, err := sarif.FromString(written(t, "sarif", r, Options{}))
	if err != nil {
		t.Fatal(err)
	}
	return log.Runs[0]
}

func TestSARIF(t *testing.T) {
	r := sample()
	r.Errors = []string{"a policy is unreadable", "policies/p.yaml:9:1: is misspelt"}
	run := sarifRunOf(t, r)
	var got []string
	for _, result := range run.Results {
		place := result.Locations[0].PhysicalLocation
		line := 0
		if place.Region != nil {
			line = *place.Region.StartLine
		}
		got = append(got, fmt.Sprintf("%s %s %s:%d %s", result.Level, *result.RuleID, *place.ArtifactLocation.URI, line, *result.Message.Text))
	}
	for _, notification := range run.Invocations[0].ToolExecutionNotifications {
		got = append(got, notification.Level+" "+*notification.Message.Text)
	}
	want := []string{
		"error p/r my%20patch.yaml:7 Pod web/a: is wrong (policy p, rule r)",
		"error usher/undecided gone.yaml:1 does not exist",
		"error usher/undecided a.yaml:1 a policy is unreadable",
		"error usher/undecided policies/p.yaml:9 policies/p.yaml:9:1: is misspelt",
		"warning p/r -:5 Pod web/b: is odd (policy p, rule r)",
		"note 2 objects: 0 admitted, 1 denied, 1 undecided; 1 warning; 1 read error; 1 skipped path; 0 policies ran",
		"note a note", "note values.yaml: skipped: no objects",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestSARIFMakesNoLinkOfUsersText(t *testing.T) {
	const want = `[link\](https://example.com) [link\\\](https://example.com)`
	if got := *sarifRunOf(t, hostileReport()).Results[0].Message.Text; !strings.Contains(got, want) {
		t.Errorf("want %s in %q", want, got)
	}
}
