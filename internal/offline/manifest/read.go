package manifest

import (
	"context"
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"sync"

	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/offline/parallel"
)

// Options adjust Read.
type Options struct {
	// Stdin is what the path "-" reads.
	Stdin io.Reader
	// Exclude holds globs, with **, for files and folders to leave out. A pattern without a
	// slash matches a base name at any depth.
	Exclude []string
	// Renderers build the folders that they recognize. The first to recognize a file has its folder.
	Renderers []Renderer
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
	w := walker{excludes: globs, byPath: map[string]*target{}, walked: map[string]bool{}}
	for _, renderer := range o.Renderers {
		w.renderings = append(w.renderings, &rendering{renderer: renderer})
	}
	for _, name := range paths {
		w.addArgument(ctx, name)
	}
	for _, r := range w.renderings {
		r.plan = r.renderer.Plan(ctx, r.folders)
	}

	var progress sync.Mutex
	files := 0
	parallel.ForEach(ctx, len(w.targets), func(i int) {
		t := w.targets[i]
		switch {
		case t.result != nil:
		case t.kind == renderedFolder:
			t.result = t.rendering.plan.Render(ctx, t.Path)
			name := path.Clean(t.Name)
			t.result.SetTarget(Target{Name: name, Scope: name})
		case t.kind == regularFile && slices.ContainsFunc(w.renderings, func(r *rendering) bool { return r.plan.Uses(t.Path) }):
			t.result = &Input{}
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
	return collect(w.targets), nil
}

func (t *target) read(ctx context.Context, stdin io.Reader) *Input {
	data, err := t.content(ctx, stdin)
	if err != nil {
		return Failed(Unreadable(t.Name, err))
	}
	in := parseFile(ctx, t.Name, data, t.Named)
	if t.rendering != nil && !t.Named && len(in.Entries) > 0 {
		return Skipped(t.Name, t.rendering.plan.UnusedReason())
	}
	return in
}

func (t *target) content(ctx context.Context, stdin io.Reader) ([]byte, error) {
	switch {
	case t.kind == regularFile:
		return t.Read()
	case t.Real != stdinName:
		return readStream(ctx, func() (io.ReadCloser, error) { return os.Open(t.Name) })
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
	seen := map[yamldoc.Problem]bool{}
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

// Renderer builds objects from folders whose files are not applied as they are.
type Renderer interface {
	// Recognizes reports whether a file of this name makes its folder one to render.
	Recognizes(fileName string) bool
	// Plan is given all such folders at once, because one may be only a part of another.
	Plan(ctx context.Context, folders []Path) Plan
}

// Plan is what a Renderer found in its folders. Its methods are called concurrently.
type Plan interface {
	// Render returns what one of the folders yields, which is nothing if it is only a part of another.
	// An entry that is given no Target gets the folder's, with a scope of its own.
	Render(ctx context.Context, folder Path) *Input
	// Uses reports whether a file goes into a rendering, and so is not to be judged by itself.
	Uses(file Path) bool
	// UnusedReason says why a manifest is skipped that is below one of the folders but not used.
	UnusedReason() string
}

// rendering is a Renderer's part in one Read.
type rendering struct {
	renderer Renderer
	folders  []Path
	plan     Plan
}
