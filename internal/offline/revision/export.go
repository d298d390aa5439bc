package revision

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-k8s/usher/internal/offline/manifest"
)

const (
	maxFiles      = 500_000
	maxBytes      = 4 << 30
	maxLinkBytes  = 4 << 10
	maxSubmodules = 5

	linkMode, submoduleMode = "120000", "160000"
)

var errTooLarge = fmt.Errorf("it has more than %d files or %d GiB; use a sparse checkout of the folders to check", maxFiles, maxBytes>>30)

// blob is an entry of a git tree.
type blob struct{ mode, id, path string }

// exporter writes commits as git stores them. `git archive` would obey attributes that leave files out.
type exporter struct {
	tree *Tree
	// into confines every write to the copy, whatever the tree's names and links are.
	into    *os.Root
	folders sets.Set[string]
	// links are made last, so that no file is written through one.
	links        map[string]string
	files, bytes int64
}

func (t *Tree) export(ctx context.Context) error {
	into, err := os.OpenRoot(t.copy)
	if err != nil {
		return err
	}
	defer into.Close()
	x := &exporter{tree: t, into: into, folders: sets.New[string](), links: map[string]string{}}
	if err := cmp.Or(x.addCommit(ctx, ".", t.Commit, 0), repository(t.root).linkFrom(ctx, into, ".")); err != nil {
		return err
	}
	for name, target := range x.links {
		// An absolute link into the work tree would show its files as the base's.
		if inner, ok := below(t.root, resolve(target)); ok && filepath.IsAbs(target) {
			target = filepath.Join(t.copy, inner)
		}
		if err := into.Symlink(target, name); err != nil {
			return err
		}
	}
	return nil
}

// addCommit writes a commit of the repository, or of its submodule in folder.
func (x *exporter) addCommit(ctx context.Context, folder, commit string, depth int) error {
	git := repository(filepath.Join(x.tree.root, folder))
	records, err := git.list(ctx, "ls-tree", "-r", "-z", "--full-tree", commit)
	if err != nil {
		return err
	}
	absent, err := git.sparseFiles(ctx)
	if err != nil {
		return err
	}
	var blobs []blob
	for _, record := range records {
		head, name, _ := strings.Cut(record, "\t")
		fields := strings.Fields(head)
		if len(fields) != 3 || !isSafe(name) {
			return fmt.Errorf("it has the path %q, which git would not check out", name)
		}
		switch b := (blob{fields[0], fields[2], filepath.Join(folder, name)}); {
		case absent.Has(name):
		case b.mode == submoduleMode:
			err = cmp.Or(err, x.addSubmodule(ctx, b, depth))
		default:
			blobs = append(blobs, b)
		}
	}
	if x.files += int64(len(blobs)); x.files > maxFiles {
		return errTooLarge
	}
	return cmp.Or(err, x.addBlobs(ctx, git, commit, blobs))
}

func isSafe(name string) bool {
	return filepath.IsLocal(name) && !slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return strings.EqualFold(part, ".git") })
}

// sparseFiles are those that a sparse checkout leaves out. They would pass for removed ones.
func (r repository) sparseFiles(ctx context.Context) (sets.Set[string], error) {
	records, err := r.list(ctx, "ls-files", "-t", "-z")
	absent := sets.New[string]()
	for _, record := range records {
		if name, ok := strings.CutPrefix(record, "S "); ok && !exists(filepath.Join(string(r), name)) {
			absent.Insert(name)
		}
	}
	return absent, err
}

// addSubmodule leaves one empty that is not checked out, as it is in the work tree.
func (x *exporter) addSubmodule(ctx context.Context, b blob, depth int) error {
	git := repository(filepath.Join(x.tree.root, b.path))
	if err := x.into.MkdirAll(b.path, 0o700); err != nil || !(manifest.Path{Real: string(git)}).IsCheckout() || depth >= maxSubmodules {
		return err
	}
	if git.commit(ctx, b.id) == "" {
		return fmt.Errorf("the submodule %s lacks the base's commit; run git fetch origin %s in it", b.path, b.id)
	}
	return cmp.Or(x.addCommit(ctx, b.path, b.id, depth+1), git.linkFrom(ctx, x.into, b.path))
}

// linkFrom gives a folder of the copy a .git file, by which a reader finds the repository's root and its remotes.
func (r repository) linkFrom(ctx context.Context, into *os.Root, folder string) error {
	dir, err := r.output(ctx, "rev-parse", "--absolute-git-dir")
	if err != nil {
		return err
	}
	return into.WriteFile(filepath.Join(folder, ".git"), []byte("gitdir: "+dir+"\n"), 0o600)
}

func (x *exporter) addBlobs(ctx context.Context, git repository, commit string, blobs []blob) error {
	var ids bytes.Buffer
	for _, b := range blobs {
		ids.WriteString(b.id + "\n")
	}
	running, stop := context.WithCancel(ctx)
	cmd := git.command(running, "cat-file", "--batch", "--buffer")
	cmd.Stdin = &ids
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	defer func() {
		stop()
		_ = cmd.Wait() // It has printed all that was asked for, or the error is known.
	}()
	if err != nil {
		return err
	}
	contents := bufio.NewReader(stdout)
	for _, b := range blobs {
		var id string
		var size int64
		header, _ := contents.ReadString('\n')
		if _, err := fmt.Sscanf(header, "%s blob %d", &id, &size); err != nil {
			return cmp.Or(context.Cause(ctx), fmt.Errorf("git lacks some of its files, as in a partial clone; fetch them with git diff --stat %s", commit))
		}
		if x.bytes += size; x.bytes > maxBytes {
			return errTooLarge
		}
		if err := x.write(b, contents, size); err != nil {
			return cmp.Or(context.Cause(ctx), fmt.Errorf("copying %q to a temporary folder: %w", b.path, err))
		}
		_, _ = contents.Discard(1) // The next header shows whether the newline was there.
	}
	return nil
}

func (x *exporter) write(b blob, content io.Reader, size int64) error {
	if folder := filepath.Dir(b.path); !x.folders.Has(folder) {
		x.folders.Insert(folder)
		if err := x.into.MkdirAll(folder, 0o700); err != nil {
			return err
		}
	}
	if b.mode == linkMode && size <= maxLinkBytes {
		target := make([]byte, size)
		_, err := io.ReadFull(content, target)
		x.links[b.path] = string(target)
		return err
	}
	file, err := x.into.Create(b.path)
	if err != nil {
		return err
	}
	_, err = io.CopyN(file, content, size)
	return errors.Join(err, file.Close())
}
