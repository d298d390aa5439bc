package revision_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/internal/offline/revision"
	"github.com/usher-k8s/usher/test/manifesttest"
)

type files = manifesttest.Files

var git = manifesttest.Git

// enterBranch is on a branch that has left main, which has moved on since.
func enterBranch(t *testing.T, base files) (root string) {
	t.Helper()
	root = filepath.Join(t.TempDir(), "repository")
	base.Commit(t, root)
	git(t, root, "branch", "topic")
	files{"later": "on main"}.Commit(t, root)
	git(t, root, "switch", "topic")
	files{"mine": "on topic"}.Commit(t, root)
	t.Chdir(root)
	return root
}

func export(t *testing.T, ref string, names ...string) *revision.Tree {
	t.Helper()
	tree, err := revision.Export(t.Context(), ref, names)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(tree.Close)
	return tree
}

// wantFiles compares some files of the copy. One that is missing has no content.
func wantFiles(t *testing.T, tree *revision.Tree, want files) {
	t.Helper()
	for name, content := range want {
		if got, _ := os.ReadFile(filepath.Join(tree.Path("."), name)); string(got) != content {
			t.Errorf("%s has %q, want %q", name, got, content)
		}
	}
}

func TestTheBaseIsTheMergeBase(t *testing.T) {
	root := enterBranch(t, files{"a": "1", "left out": "$Format:%H$", "é\n/b": "2", ".gitattributes": "left* export-ignore export-subst"})
	files{"a": "edited"}.Write(t, root)
	tree := export(t, "main", ".")
	wantFiles(t, tree, files{"a": "1", "left out": "$Format:%H$", "é\n/b": "2", "later": "", "mine": ""})
	if !tree.Has(".git") {
		t.Error("the copy has no .git")
	}
	if tree.Close(); tree.Has("a") {
		t.Error("the copy is still there")
	}

	git(t, root, "merge", "--no-commit", "main")
	wantFiles(t, export(t, "main", "."), files{"later": "on main", "mine": ""})
}

func TestTheRepositoryIsOnlyRead(t *testing.T) {
	root := enterBranch(t, files{"a": "1", "b": "2"})
	files{"b": "staged"}.Write(t, root)
	git(t, root, "add", "b")
	// This is what makes git refresh its index.
	if err := os.Chtimes("a", time.Time{}, time.Unix(1e9, 0)); err != nil {
		t.Fatal(err)
	}
	snapshot := func() map[string]time.Time {
		times := map[string]time.Time{}
		if err := filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
			times[path] = info.ModTime()
			return err
		}); err != nil {
			t.Fatal(err)
		}
		return times
	}
	before := snapshot()
	if tree := export(t, "main", "."); tree.Differs("a") || !tree.Differs("b") {
		t.Error("b alone differs")
	}
	if diff := cmp.Diff(before, snapshot()); diff != "" {
		t.Error(diff)
	}
}

func TestErrorsNameTheFix(t *testing.T) {
	root := enterBranch(t, files{"a": "1"})
	files{"a": "2"}.Commit(t, root)
	git(t, root, "config", "uploadpack.allowFilter", "true")
	git(t, root, "branch", "apart", git(t, root, "commit-tree", "-m", "Start anew", "HEAD^{tree}"))
	clone := func(args ...string) string {
		dir := t.TempDir()
		git(t, dir, append(append([]string{"clone"}, args...), "file://"+root, ".")...)
		return dir
	}
	unborn := t.TempDir()
	git(t, unborn, "init")
	for name, c := range map[string]struct{ dir, ref, want string }{
		"no repository":     {t.TempDir(), "main", "is not in a git repository"},
		"no commit":         {unborn, "main", "no commit yet"},
		"an unknown ref":    {root, "mian", "no such revision"},
		"a range":           {root, "main..topic", "no such revision"},
		"a negation":        {root, "^main", "no such revision"},
		"an option":         {root, "--output=made", "cannot start with a dash"},
		"another history":   {root, "apart", "no commit in common"},
		"a remote's branch": {clone(), "main", "write origin/main"},
		"a shallow clone":   {clone("--depth=1"), "origin/main", "fetch-depth: 0"},
		"with both tips":    {clone("--depth=1", "--no-single-branch"), "origin/main", "fetch-depth: 0"},
		"a partial clone":   {clone("--filter=blob:none"), "origin/main", "git diff --stat"},
	} {
		t.Run(name, func(t *testing.T) {
			temp := t.TempDir()
			t.Setenv("TMPDIR", temp)
			t.Setenv("GIT_CEILING_DIRECTORIES", filepath.Dir(c.dir))
			if _, err := revision.Export(t.Context(), c.ref, []string{c.dir}); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
			if left, _ := os.ReadDir(temp); len(left) > 0 {
				t.Errorf("%v is left behind", left)
			}
		})
	}
	if _, err := revision.Export(t.Context(), "main", []string{root, clone()}); err == nil || !strings.Contains(err.Error(), "different repositories") {
		t.Errorf("got %v for two repositories", err)
	}
	t.Setenv("PATH", "")
	if _, err := revision.Export(t.Context(), "main", []string{root}); err == nil || !strings.Contains(err.Error(), "install it") {
		t.Errorf("got %v without git", err)
	}
}

func TestLinksAndSubmodules(t *testing.T) {
	root, module := enterBranch(t, files{"shared/a": "1"}), t.TempDir()
	files{"p": "old"}.Commit(t, module)
	git(t, root, "submodule", "add", module, "module")
	for name, target := range map[string]string{"relative": "shared", "absolute": filepath.Join(root, "shared")} {
		if err := os.Symlink(target, name); err != nil {
			t.Fatal(err)
		}
	}
	files{}.Commit(t, root)
	files{"p": "new"}.Commit(t, filepath.Join(root, "module"))
	files{"shared/a": "2"}.Write(t, root)
	tree := export(t, "HEAD", "module", ".")
	wantFiles(t, tree, files{"relative/a": "1", "absolute/a": "1", "module/p": "old"})
	if !tree.Differs("module/p") || !tree.Differs("relative") {
		t.Error("both differ")
	}
}

func TestWhatNoCommitHas(t *testing.T) {
	root := enterBranch(t, files{
		".gitignore": "*.tgz\ngenerated", "apps/same/Chart.yaml": "version: 1", "apps/bumped/Chart.yaml": "version: 1", "apps/local/Chart.yaml": "repository: file://../lib", "other/a": "1",
	})
	files{"apps/same/charts/a.tgz": "a", "apps/bumped/charts/a.tgz": "a", "apps/bumped/Chart.yaml": "version: 2", "apps/local/charts/a.tgz": "a", "generated/p": "p", "../beside/p": "p"}.Write(t, root)
	files{"p": "p"}.Commit(t, filepath.Join(root, "platform"))
	files{"a": "a"}.Commit(t, filepath.Join(root, "apps/nested"))
	tree := export(t, "main", "apps")
	wantFiles(t, tree, files{
		"apps/same/charts/a.tgz": "a", "apps/bumped/charts/a.tgz": "", "apps/local/charts/a.tgz": "", "platform/p": "p", "../beside/p": "p", "apps/nested/a": "",
	})
	for name, want := range map[string]bool{"apps": true, "new": true, "generated/p": false, "platform": false, "../beside": false, "-": false} {
		if tree.Tracks(name) != want {
			t.Errorf("Tracks(%s) is %t", name, !want)
		}
	}

	git(t, root, "sparse-checkout", "set", "apps")
	wantFiles(t, export(t, "main", "apps"), files{"apps/same/Chart.yaml": "version: 1", "other/a": ""})
}
