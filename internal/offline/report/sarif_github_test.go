package report

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/internal/admission/review"
)

// uploaded returns a report's run, after it has held the file to what GitHub asks beyond the schema.
func uploaded(t *testing.T, r *Report, o Options) sarifRun {
	t.Helper()
	text := []byte(written(t, "sarif", r, o))
	var packed bytes.Buffer
	packer, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	var log sarifLog
	if _, err := packer.Write(text); errors.Join(err, packer.Close(), json.Unmarshal(text, &log)) != nil {
		t.Fatal("cannot pack or parse the log")
	}
	run := log.Runs[0]
	if packed.Len() > 10_000_000 || len(run.Results) > 25_000 || !run.Invocations[0].Successful {
		t.Errorf("%d bytes, %d results, successful: %t", packed.Len(), len(run.Results), run.Invocations[0].Successful)
	}
	rules, fingerprints := map[string]bool{}, map[string]bool{"": true}
	for _, rule := range run.Tool.Driver.Rules {
		if rules[rule.ID] || len(rule.ID) > 255 || rule.Help.Text == "" || rule.FullDescription.Text == "" || len(rule.FullDescription.Text) > 1024 {
			t.Errorf("rule %+v", rule)
		}
		rules[rule.ID] = true
	}
	for _, result := range run.Results {
		place := result.Locations[0].Physical
		if !rules[result.RuleID] || fingerprints[result.Fingerprints.Primary] || result.Message.Text == "" || place.Artifact.URI == "" || place.Region.StartLine < 1 {
			t.Fatalf("result %+v", result)
		}
		fingerprints[result.Fingerprints.Primary] = true
	}
	return run
}

func TestGitHubAcceptsTheSARIF(t *testing.T) {
	long := overlays()
	for i := range long.Results {
		long.Results[i].Violations[0].Policy = strings.Repeat("p", 300) + fmt.Sprint(i)
	}
	twins := &Report{Results: slices.Repeat([]Result{{Location: at("a.yaml", 1), Kind: "Pod", Warnings: []string{"w"}}}, 2)}
	for name, c := range map[string]struct {
		report  *Report
		results int
	}{
		"sample": {sample(), 3}, "hostile": {hostileReport(), 3}, "long names of rules": {long, 3}, "twins": {twins, 2},
		"an audit":      {&Report{Results: []Result{{Kind: "Pod", Name: "a", Warnings: []string{"w"}}}, Errors: []string{"e"}}, 2},
		"only an error": {&Report{Errors: []string{"found no objects"}}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			if got := len(uploaded(t, c.report, Options{}).Results); got != c.results {
				t.Errorf("got %d results, want %d", got, c.results)
			}
		})
	}
}

func TestLargeSARIFKeepsTheDenials(t *testing.T) {
	for name, c := range map[string]struct{ warnings, words int }{"many": {25_001, 1}, "long": {16_000, 38}} {
		t.Run(name, func(t *testing.T) {
			r := &Report{}
			for range c.warnings {
				var noise strings.Builder
				for range c.words {
					noise.WriteString(rand.Text())
				}
				r.Results = append(r.Results, Result{Location: at("a.yaml", 1), Kind: "Pod", Warnings: []string{noise.String()}})
			}
			r.Results = append(r.Results, sample().Results[0])
			run := uploaded(t, r, Options{})
			want := fmt.Sprintf("%d results and 0 notifications are left out", c.warnings+1-len(run.Results))
			if last := run.Invocations[0].Notifications[1].Message.Text; run.Results[0].Level != "error" || !strings.HasPrefix(last, want) {
				t.Errorf("got a %s first, and the notification %q", run.Results[0].Level, last)
			}
		})
	}
}

func TestFingerprints(t *testing.T) {
	of := func(change func(*Report)) string {
		r := overlays()
		change(r)
		return uploaded(t, r, Options{}).Results[0].Fingerprints.Primary
	}
	original := of(func(*Report) {})
	for name, c := range map[string]struct {
		change func(*Report)
		same   bool
	}{
		"lines move":      {func(r *Report) { r.Results[0].Line, r.Results[0].Violations[0].Location = 30, at("base/a.yaml", 37) }, true},
		"targets go":      {func(r *Report) { r.Results = r.Results[2:] }, true},
		"a number in it":  {func(r *Report) { r.Results[0].Violations[0].Message = "is wrong7" }, true},
		"another object":  {func(r *Report) { r.Results[0].Name = "b" }, false},
		"another rule":    {func(r *Report) { r.Results[0].Violations[0].Rule = "t" }, false},
		"another field":   {func(r *Report) { r.Results[0].Violations[0].FieldPath = "spec" }, false},
		"another message": {func(r *Report) { r.Results[0].Violations[0] = violation(review.Deny, "is odd", at("base/a.yaml", 7)) }, false},
	} {
		if same := of(c.change) == original; same != c.same {
			t.Errorf("%s: the fingerprint stays: %t, want %t", name, same, c.same)
		}
	}
}

func TestSARIFNamesFilesFromTheRepositorysRoot(t *testing.T) {
	var got []string
	for _, result := range uploaded(t, sample(), Options{RepositoryPath: func(file string) string { return "deploy/" + file }}).Results {
		got = append(got, result.Locations[0].Physical.Artifact.URI)
	}
	if diff := cmp.Diff([]string{"deploy/my%20patch.yaml", "deploy/gone.yaml", "-"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
