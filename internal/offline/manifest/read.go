package manifest

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/usher-k8s/usher/internal/offline/parallel"
)

// Options adjust Read.
type Options struct {
	// Stdin is what the path "-" reads.
	Stdin io.Reader
	// Exclude holds globs, with **, for files and folders to leave out. A pattern without a
	// slash matches a base name at any depth.
	Exclude []string
	// Progress, if set, is told how many files have been read. Calls never overlap.
	Progress func(files int)
}

// Read reads files, folders and "-". It fails only on a bad glob or when ctx ends; a path that
// is missing or unreadable is a Problem.
func Read(ctx context.Context, paths []string, o Options) (*Input, error) {
	globs, err := newExcludes(o.Exclude)
	if err != nil {
		return nil, err
	}
	targets := findTargets(ctx, paths, globs)
	builds := planBuilds(ctx, targets)

	var progress sync.Mutex
	files := 0
	parallel.ForEach(ctx, len(targets), func(i int) {
		t := targets[i]
		switch {
		case t.result != nil:
		case t.kind == kustomizeFolder:
			t.result = builds[t].build(ctx)
		default:
			t.result = t.read(ctx, o.Stdin)
		}
		if o.Progress != nil {
			progress.Lock()
			defer progress.Unlock()
			files++
			o.Progress(files)
		}
	})
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return collect(targets), nil
}

func (t *target) read(ctx context.Context, stdin io.Reader) *Input {
	data, err := t.content(ctx, stdin)
	if err != nil {
		return failed(unreadable(t.name, err))
	}
	in := parseFile(ctx, t.name, data, t.named)
	if t.kustomized && !t.named && len(in.Entries) > 0 {
		return skipped(t.name, unused)
	}
	return in
}

const unused = "is in the folder of a kustomization, but none uses it; list it under resources, or name the file"

func (t *target) content(ctx context.Context, stdin io.Reader) ([]byte, error) {
	switch {
	case t.kind == regularFile:
		return readRegular(t.real)
	case t.real != stdinName:
		return readStream(ctx, func() (io.ReadCloser, error) { return os.Open(t.name) })
	case stdin == nil:
		return nil, errors.New("there is no standard input")
	}
	return readStream(ctx, func() (io.ReadCloser, error) { return io.NopCloser(stdin), nil })
}

// collect joins the results. The problem of a base is kept once, however many overlays met it.
func collect(targets []*target) *Input {
	in := &Input{}
	for _, t := range targets {
		in.add(t.result)
	}
	seen := map[Problem]bool{}
	in.Entries = slices.DeleteFunc(in.Entries, func(e Entry) bool {
		if e.Problem == nil {
			return false
		}
		repeated := seen[*e.Problem]
		seen[*e.Problem] = true
		return repeated
	})
	return in
}
