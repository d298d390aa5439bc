package manifest_test

import (
	"strings"
	"testing"

	"github.com/usher-k8s/usher/internal/offline/manifest"
)

func TestWhatAliasesMayAdd(t *testing.T) {
	// document has a list of the given length, and uses it that many times.
	document := func(length, uses int) string {
		return head + "a: &a [" + strings.Repeat("1,", length) + "]\nb: [" + strings.Repeat("*a,", uses) + "]\n---\n"
	}
	for name, tt := range map[string]struct {
		data    string
		refused bool
	}{
		"a small file that repeats much":      {document(500, 80), false},
		"a large file that repeats a little":  {document(150_000, 4), false},
		"a large file that repeats much":      {document(150_000, 60), true},
		"more than a request may hold":        {document(500_000, 3), true},
		"many documents that repeat a little": {strings.Repeat(document(50, 5), 1500), false},
		"many documents that repeat much":     {strings.Repeat(document(50, 50), 1500), true},
	} {
		t.Run(name, func(t *testing.T) {
			problem := manifest.Parse("a", []byte(tt.data)).Entries[0].Problem
			if (problem != nil) != tt.refused || tt.refused && !strings.HasPrefix(problem.Message, "aliases expand too far") {
				t.Errorf("got the problem %v, want refused: %t", problem, tt.refused)
			}
		})
	}
}
