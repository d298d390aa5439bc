package revision

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-k8s/usher/internal/offline/manifest"
)

// compare finds the files that differ. Unlike `git diff`, these commands leave the index alone, and so
// they also list a file that was only touched.
func (t *Tree) compare(ctx context.Context) error {
	git := repository(t.root)
	tracked, trackedErr := git.list(ctx, "diff-index", "--name-only", "--no-renames", "-z", t.Commit, "--")
	untracked, untrackedErr := git.list(ctx, "ls-files", "--others", "--exclude-standard", "-z")
	ignored, ignoredErr := git.list(ctx, "ls-files", "--others", "--exclude-standard", "--ignored", "--directory", "-z")
	for _, name := range slices.Concat(tracked, untracked) {
		if inner := filepath.Clean(name); strings.HasSuffix(name, "/") {
			t.foreign = append(t.foreign, inner)
		} else if !t.isSame(inner) {
			t.changed = append(t.changed, inner)
		}
	}
	for _, name := range ignored {
		// A change could stop tracking a file, and have it ignored.
		if inner := filepath.Clean(name); !exists(filepath.Join(t.copy, inner)) {
			t.foreign = append(t.foreign, inner)
		}
	}
	return errors.Join(trackedErr, untrackedErr, ignoredErr)
}

// isSame reports whether a file is the same at the base, but for the line endings that a checkout may have given it.
func (t *Tree) isSame(inner string) bool {
	before, beforeErr := read(t.copy, inner)
	after, afterErr := read(t.root, inner)
	unix := func(data []byte) []byte { return bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")) }
	return beforeErr == nil && afterErr == nil && bytes.Equal(unix(before), unix(after))
}

// Differs reports whether the change touches a file, or anything in a folder or in what its kustomizations and
// charts refer to. A name that is missing on either side differs.
func (t *Tree) Differs(name string) bool {
	inner, ok := below(t.root, resolve(t.absolute(name)))
	if !ok || !t.Has(name) || !exists(t.absolute(name)) || t.isForeign(inner) {
		return true
	}
	reached := sets.New(inner)
	for queue := []string{inner}; len(queue) > 0; queue = queue[1:] {
		if slices.ContainsFunc(t.changed, func(changed string) bool {
			return manifest.Contains(queue[0], changed) || manifest.Contains(changed, queue[0])
		}) {
			return true
		}
		for _, next := range t.references(queue[0]) {
			if !reached.Has(next) {
				reached.Insert(next)
				queue = append(queue, next)
			}
		}
	}
	return false
}

var (
	referringFiles = []string{"kustomization.yaml", "kustomization.yml", "Kustomization", "Chart.yaml"}
	upwardPath     = regexp.MustCompile(`\.\./[^\s"',\]}]*`)
)

// references returns what a folder refers to outside itself. It goes by the text, since it is asked
// about folders that could not be built.
func (t *Tree) references(folder string) (found []string) {
	add := func(path string) {
		if inner, ok := below(t.root, resolve(path)); ok {
			found = append(found, inner)
		}
	}
	_ = filepath.WalkDir(filepath.Join(t.root, folder), func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir() && entry.Name() == ".git":
			return filepath.SkipDir
		case entry.Type()&os.ModeSymlink != 0:
			add(path)
		case slices.Contains(referringFiles, entry.Name()):
			text, _ := read(path, "")
			for _, reference := range upwardPath.FindAll(text, -1) {
				add(filepath.Join(filepath.Dir(path), string(reference)))
			}
		}
		return nil
	})
	return found
}

// DiffersBeyond reports whether the change touches a file that could go into a rendering, other than the named ones.
func (t *Tree) DiffersBeyond(names sets.Set[string]) bool {
	known := sets.New[string]()
	for name := range names {
		inner, _ := t.inRepository(name)
		known.Insert(inner)
	}
	return slices.ContainsFunc(t.changed, func(inner string) bool {
		return !known.Has(inner) && !strings.EqualFold(filepath.Ext(inner), ".md") && !strings.HasPrefix(inner, ".github"+string(filepath.Separator))
	})
}
