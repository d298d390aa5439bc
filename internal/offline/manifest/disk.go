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
)

var (
	errTooLarge   = fmt.Errorf("is larger than %d MiB; split it, or pass it to --exclude", maxFileBytes/mebibyte)
	errNotRegular = errors.New("is not a regular file")
)

// diskPath is a file or folder, as messages call it and as it is opened.
type diskPath struct {
	// name is the path as the user would type it.
	name string
	// real is absolute and free of symbolic links, so it identifies the file.
	real string
}

func resolve(name, path string) diskPath {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	// This fails for a missing file, and for the pipe behind a process substitution.
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	return diskPath{filepath.ToSlash(name), path}
}

// join returns a path relative to the folder p, without resolving links.
func (p diskPath) join(relative string) diskPath {
	if filepath.IsAbs(relative) {
		return diskPath{filepath.ToSlash(relative), relative}
	}
	return diskPath{filepath.ToSlash(filepath.Join(p.name, relative)), filepath.Join(p.real, relative)}
}

func (p diskPath) resolved() diskPath { return resolve(p.name, p.real) }

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// readRegular refuses pipes and devices, on which a read could wait for ever.
func readRegular(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errNotRegular
	case info.Size() > maxFileBytes:
		return nil, errTooLarge
	}
	return os.ReadFile(path)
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

func unreadable(name string, err error) *Problem {
	at := Location{File: name}
	switch {
	case errors.Is(err, errTooLarge):
		return &Problem{at, err.Error()}
	case strings.Contains(name, "://"):
		return &Problem{at, "is a URL, and nothing is downloaded; pipe its content into `usher check -`"}
	case errors.Is(err, fs.ErrNotExist):
		return &Problem{at, "no such file or folder; check the path"}
	}
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	return problemf(at, "cannot be read (%v); make it readable, or pass it to --exclude", err)
}
