// Package manifesttest has what the tests of package manifest and of its renderers share.
package manifesttest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
)

// Files maps paths to their content.
type Files map[string]string

// Enter writes the files to a new folder and makes it the working directory.
func (fs Files) Enter(t *testing.T) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, content := range fs {
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(content), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
}

// Object returns the four lines of an object with only a name.
func Object(kind, name string) string {
	return "apiVersion: v1\nkind: " + kind + "\nmetadata:\n  name: " + name + "\n"
}

// Position returns file:line:column.
func Position(l yamldoc.Location) string { return fmt.Sprintf("%s:%d:%d", l.File, l.Line, l.Column) }

// CheckInput compares a line for each entry and skip. A wanted line may end early, with "…".
func CheckInput(t *testing.T, in *manifest.Input, want ...string) {
	t.Helper()
	var got []string
	for _, e := range in.Entries {
		if e.Problem != nil {
			got = append(got, Position(e.Problem.Location)+" "+e.Problem.Message)
		} else {
			got = append(got, Position(e.Object.Location)+" "+e.Object.Kind+"/"+e.Object.Name)
		}
	}
	for _, s := range in.Skipped {
		got = append(got, "skip "+s.File+" "+s.Reason)
	}
	for i := range min(len(got), len(want)) {
		if strings.Contains(got[i], "hunter2") {
			t.Errorf("a value is quoted: %s", got[i])
		}
		if start, ok := strings.CutSuffix(want[i], "…"); ok && strings.HasPrefix(got[i], start) {
			got[i] = want[i]
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// AliasBomb returns a small object whose aliases repeat seed millions of times.
func AliasBomb(seed string) string {
	text := "apiVersion: v1\nkind: Thing\na0: &a0 " + seed + "\n"
	for i := 1; i < 30; i++ {
		text += fmt.Sprintf("a%d: &a%d {<<: [*a%d, *a%d]}\n", i, i, i-1, i-1)
	}
	return text
}

// Located returns the position of a field and the text of its line, with a bar between them.
func Located(o *manifest.Object, path string) string {
	var parsed fieldpath.Path
	if path != "" {
		parsed = fieldpath.MustParse(path)
	}
	at, line := o.Locate(parsed)
	return Position(at) + "|" + line
}
