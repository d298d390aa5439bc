package reservation

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestAFullHistoryForgetsTheEarliestDeletion(t *testing.T) {
	entries := map[string]string{"early": "2026-01-01T00:00:00Z", "late": "2026-02-01T00:00:00Z"}
	for i := len(entries); i < maxHistory; i++ {
		entries[fmt.Sprint("a-", i)] = stillExists
	}
	for name, want := range map[string]map[string]*string{
		"new":  {"new": new(stillExists), "early": nil},
		"late": {"late": new(stillExists)},
	} {
		if diff := cmp.Diff(want, changesFor(entries, name, stillExists)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
