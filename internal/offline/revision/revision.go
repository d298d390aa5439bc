// Package revision copies the git revision that a change starts from into a temporary folder, so that it
// can be read as the work tree is. It runs the user's git, and changes nothing in the repository.
package revision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/text/phrase"
)

const timeLimit = 5 * time.Minute

var errTime = fmt.Errorf("copying it took more than %s; use a sparse checkout of the folders to check", phrase.Duration(timeLimit))

// Tree is a copy of the base revision. A name is a path as the user gives it, and a path is absolute.
type Tree struct {
	// Commit is the merge base.
	Commit string

	// root is the work tree's, and dir the working directory. Both are free of links.
	root, dir string
	// copy is at root's own path below temp, so that a relative name leads to the same place in both.
	temp, copy string
	// changed has the files that differ from the base, and foreign what git ignores and the checkouts
	// of other repositories. They are relative to root.
	changed, foreign []string
}

// Export copies the merge base of ref and HEAD, in the repository that has the names to check. The caller must Close it.
func Export(ctx context.Context, ref string, names []string) (*Tree, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeLimit, errTime)
	defer cancel()
	dir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	t := &Tree{dir: resolve(dir)}
	if err := t.findRoot(ctx, names); err != nil {
		return nil, err
	}
	if t.Commit, err = repository(t.root).mergeBase(ctx, ref); err != nil {
		return nil, err
	}
	if t.temp, err = os.MkdirTemp("", "usher-base-"); err != nil {
		return nil, err
	}
	t.temp = resolve(t.temp)
	t.copy = t.mirror(t.root)
	if err := t.fill(ctx, names); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

func (t *Tree) fill(ctx context.Context, names []string) error {
	if err := os.MkdirAll(t.copy, 0o700); err != nil {
		return err
	}
	if err := t.export(ctx); err != nil {
		return err
	}
	if err := t.compare(ctx); err != nil {
		return err
	}
	return t.addSurroundings(names)
}

// Close removes the copy.
func (t *Tree) Close() { _ = os.RemoveAll(t.temp) }

// findRoot takes the outermost repository, since another of the names may be in its submodule.
func (t *Tree) findRoot(ctx context.Context, names []string) error {
	if slices.Contains(names, "-") {
		return errors.New("standard input has no base revision; name the files or folders, or leave --base out")
	}
	for _, name := range names {
		folder := resolve(t.absolute(name))
		for !(manifest.Path{Real: folder}).IsFolder() && folder != filepath.Dir(folder) {
			folder = filepath.Dir(folder)
		}
		if t.root != "" && manifest.Contains(t.root, folder) {
			continue
		}
		root, err := repository(folder).output(ctx, "rev-parse", "--show-toplevel")
		if err != nil && strings.Contains(err.Error(), "not a git repository") {
			return fmt.Errorf("%s is not in a git repository; check a clone, or leave --base out", name)
		} else if err != nil {
			return err
		}
		root = resolve(filepath.FromSlash(root))
		if t.root != "" && !manifest.Contains(root, t.root) {
			return fmt.Errorf("%s and %s are in different repositories; check each by itself", names[0], name)
		}
		t.root = root
	}
	return nil
}

func (t *Tree) mirror(path string) string {
	return filepath.Join(t.temp, strings.TrimPrefix(path, filepath.VolumeName(path)))
}

func (t *Tree) absolute(name string) string {
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(t.dir, name)
}

// inRepository returns a name's path from the root. It follows no link that is itself in the repository,
// as the base may have it otherwise.
func (t *Tree) inRepository(name string) (string, bool) {
	if inner, ok := below(t.root, t.absolute(name)); ok {
		return inner, true
	}
	return below(t.root, resolve(t.absolute(name)))
}

// Tracks reports whether a name is the repository's to change. If not, it is the same before and after.
func (t *Tree) Tracks(name string) bool {
	inner, ok := t.inRepository(name)
	return name != "-" && ok && !t.isForeign(inner)
}

func (t *Tree) isForeign(inner string) bool {
	return slices.ContainsFunc(t.foreign, func(foreign string) bool { return manifest.Contains(foreign, inner) })
}

// Path returns where the copy has a name, or would have it.
func (t *Tree) Path(name string) string {
	if inner, ok := t.inRepository(name); ok {
		return filepath.Join(t.copy, inner)
	}
	return t.absolute(name)
}

// Has reports whether the base has a name.
func (t *Tree) Has(name string) bool { return exists(t.Path(name)) }

// resolve follows the links in as much of a path as exists.
func resolve(path string) string {
	resolved, err := filepath.EvalSymlinks(path)
	if parent := filepath.Dir(path); err != nil && parent != path {
		return filepath.Join(resolve(parent), filepath.Base(path))
	}
	return cmp.Or(resolved, path)
}

func below(folder, path string) (string, bool) {
	inner, err := filepath.Rel(folder, path)
	return inner, err == nil && filepath.IsLocal(inner)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
