package manifest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
)

const maxFileBytes = 256 << 20

var (
	errTooLarge   = fmt.Errorf("is larger than %d MiB; split it, or pass it to --exclude", maxFileBytes>>20)
	errNotRegular = errors.New("is not a regular file")
)

// Path is a file or folder, as messages call it and as it is opened.
type Path struct {
	// Name is the path as the user would type it.
	Name string
	// Real is absolute and free of symbolic links, so it identifies the file.
	Real string
	// Named is set for what the user named, and did not only reach through a folder.
	Named bool
}

// Resolved returns p with its links followed.
func (p Path) Resolved() Path {
	if absolute, err := filepath.Abs(p.Real); err == nil {
		p.Real = absolute
	}
	// This fails for a missing file, and for the pipe behind a process substitution.
	if resolved, err := filepath.EvalSymlinks(p.Real); err == nil {
		p.Real = resolved
	}
	return p
}

// Named returns a path that the user gave.
func Named(name string) Path {
	return Path{Name: filepath.ToSlash(name), Real: name, Named: true}.Resolved()
}

// Join returns a path relative to the folder p, without resolving links.
func (p Path) Join(relative string) Path {
	if filepath.IsAbs(relative) {
		return Path{Name: filepath.ToSlash(relative), Real: relative}
	}
	return Path{Name: filepath.ToSlash(filepath.Join(p.Name, relative)), Real: filepath.Join(p.Real, relative)}
}

// Contains reports whether inner is the folder p, or is below it.
func (p Path) Contains(inner Path) bool { return Contains(p.Real, inner.Real) }

// Contains is Path.Contains for two clean paths that are both absolute, or both relative to one folder.
func Contains(folder, path string) bool {
	if folder == "." {
		return filepath.IsLocal(path)
	}
	rest, ok := strings.CutPrefix(path, strings.TrimSuffix(folder, string(filepath.Separator)))
	return ok && (rest == "" || rest[0] == filepath.Separator)
}

// IsCheckout reports whether the folder p is the root of a git repository, a linked work tree or a submodule.
func (p Path) IsCheckout() bool {
	_, err := os.Lstat(filepath.Join(p.Real, ".git"))
	return err == nil
}

// IsFolder reports whether there is a folder at p.
func (p Path) IsFolder() bool {
	info, err := os.Stat(p.Real)
	return err == nil && info.IsDir()
}

// IsFile reports whether there is a regular file at p.
func (p Path) IsFile() bool { return isFile(p.Real) }

// Parent returns the folder that p is in.
func (p Path) Parent() Path { return p.Join("..") }

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// Read returns a file's content. It refuses pipes and devices, on which a read could wait for ever.
func (p Path) Read() ([]byte, error) {
	info, err := os.Stat(p.Real)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errNotRegular
	case info.Size() > maxFileBytes:
		return nil, errTooLarge
	}
	return os.ReadFile(p.Real)
}

// readStream reads a pipe. Neither opening nor reading one can be interrupted, so they are
// left behind when ctx ends.
func readStream(ctx context.Context, open func() (io.ReadCloser, error)) ([]byte, error) {
	var data bytes.Buffer
	done := make(chan error, 1)
	go func() {
		stream, err := open()
		if err == nil {
			_, err = data.ReadFrom(io.LimitReader(stream, maxFileBytes+1))
			err = errors.Join(err, stream.Close())
		}
		done <- err
	}()
	select {
	case err := <-done:
		// The buffer may be twice the size of its content, which is kept for good.
		return bytes.Clone(data.Bytes()), err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Unreadable explains an error from opening or reading a path.
func Unreadable(name string, err error) *yamldoc.Problem {
	at := yamldoc.Location{File: name}
	switch {
	case errors.Is(err, errTooLarge):
		return yamldoc.Problemf(at, "%v", err)
	case strings.Contains(name, "://"):
		return yamldoc.Problemf(at, "is a URL, and nothing is downloaded; pipe its content into `usher check -`")
	case errors.Is(err, fs.ErrNotExist):
		return yamldoc.Problemf(at, "no such file or folder; check the path")
	}
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	return yamldoc.Problemf(at, "cannot be read (%v); make it readable, or pass it to --exclude", err)
}
