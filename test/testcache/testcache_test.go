package testcache

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Disable rests on a detail of the go command, so this asks the real one.
func TestDisable(t *testing.T) {
	if err := Disable(filepath.Join("..", "..", "bin")); err != nil {
		t.Fatal(err)
	}
	for probe, wantCached := range map[string]bool{"TestWithDisable": false, "TestWithACallBeforeTheTests": true} {
		var output []byte
		for range 2 {
			command := exec.CommandContext(t.Context(), "go", "test", "-run", probe, "./testdata/probe")
			// The caller's own flags could hold -count=1.
			command.Env = append(command.Environ(), "GOFLAGS=-vet=off")
			var err error
			if output, err = command.CombinedOutput(); err != nil {
				t.Fatalf("%s: %v\n%s", probe, err, output)
			}
		}
		if cached := strings.Contains(string(output), "(cached)"); cached != wantCached {
			t.Errorf("the second run of %s printed %q, want cached to be %t", probe, output, wantCached)
		}
	}
}
