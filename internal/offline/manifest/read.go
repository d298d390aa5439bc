package manifest

import (
	"context"
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"sync"

	"github.com/usher-k8s/usher/internal/kube/parallel"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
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

// Part is a file, a stream or a folder to render.
type Part struct {
	Path
	kind partKind
	// rendering builds a renderedFolder. A file has that of the nearest such folder above it.
	rendering *rendering
	// result is set early if the outcome is known without reading.
	result *Input
}

type partKind int

const (
	regularFile partKind = iota
	stream
	renderedFolder
)

// IsFile reports whether the part is a regular file, which can be read more than once.
func (p *Part) IsFile() bool { return p.kind == regularFile && p.Real != "" }

// Renderer returns what builds the part, or nil if it is not a folder.
func (p *Part) Renderer() Renderer {
	if p.kind != renderedFolder {
		return nil
	}
	return p.rendering.renderer
}

// Input returns what the part holds, or nil until it is read.
func (p *Part) Input() *Input { return p.result }

// Reader reads the parts that some paths hold, in any order.
type Reader struct {
	// Parts are in input order, and those of a folder in sorted order.
	Parts []*Part

	options    Options
	renderings []*rendering
	progress   sync.Mutex
	files      int
}

// Read reads files, folders and "-". It fails only on a bad glob or when ctx ends; a path that
// is missing or unreadable is a Problem.
func Read(ctx context.Context, paths []string, o Options) (*Input, error) {
	r, err := NewReader(ctx, paths, o)
	if err != nil {
		return nil, err
	}
	r.Read(ctx, r.Parts)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	inputs := make([]*Input, len(r.Parts))
	for i, part := range r.Parts {
		inputs[i] = part.result
	}
	return Join(inputs...), nil
}

// NewReader finds the parts. It fails only on a bad glob.
func NewReader(ctx context.Context, paths []string, o Options) (*Reader, error) {
	globs, err := NewExcludes(o.Exclude)
	if err != nil {
		return nil, err
	}
	w := walker{excludes: globs, byPath: map[string]*Part{}, walked: map[string]bool{}}
	for _, renderer := range o.Renderers {
		w.renderings = append(w.renderings, &rendering{renderer: renderer})
	}
	for _, name := range paths {
		w.addArgument(ctx, name)
	}
	for _, r := range w.renderings {
		r.plan = r.renderer.Plan(ctx, r.folders)
	}
	return &Reader{Parts: w.parts, options: o, renderings: w.renderings}, nil
}

// Read gives each of parts its Input, unless ctx ends first.
func (r *Reader) Read(ctx context.Context, parts []*Part) {
	parallel.ForEach(ctx, len(parts), func(i int) {
		if p := parts[i]; p.result == nil {
			p.result = r.read(ctx, p)
		}
		if r.options.Progress != nil {
			r.progress.Lock()
			defer r.progress.Unlock()
			r.files++
			r.options.Progress(r.files)
		}
	})
}

// IsRendered reports whether a file goes into the rendering of some folder, and so holds nothing by itself.
func (r *Reader) IsRendered(p *Part) bool {
	return p.kind == regularFile && slices.ContainsFunc(r.renderings, func(r *rendering) bool { return r.plan.Uses(p.Path) })
}

// IsUnused reports whether a file is in a rendered folder, and yet goes into no rendering.
func (r *Reader) IsUnused(p *Part) bool {
	return p.kind == regularFile && p.rendering != nil && !p.Named && !r.IsRendered(p)
}

func (r *Reader) read(ctx context.Context, p *Part) *Input {
	switch {
	case p.kind == renderedFolder:
		in, name := p.rendering.plan.Render(ctx, p.Path), path.Clean(p.Name)
		in.SetTarget(Target{Name: name, Scope: name, Cluster: name})
		return in
	case r.IsRendered(p):
		return &Input{}
	}
	data, err := p.content(ctx, r.options.Stdin)
	if err != nil {
		return Failed(Unreadable(p.Name, err))
	}
	in := parseFile(ctx, p.Name, data, p.Named)
	if r.IsUnused(p) && len(in.Entries) > 0 {
		return &Input{Skipped: []Skip{{File: p.Name, Reason: p.rendering.plan.UnusedReason(), IsUnused: true}}}
	}
	return in
}

func (p *Part) content(ctx context.Context, stdin io.Reader) ([]byte, error) {
	switch {
	case p.kind == regularFile:
		return p.Read()
	case p.Real != stdinName:
		return readStream(ctx, func() (io.ReadCloser, error) { return os.Open(p.Name) })
	case stdin == nil:
		return nil, errors.New("there is no standard input")
	}
	return readStream(ctx, func() (io.ReadCloser, error) { return io.NopCloser(stdin), nil })
}

// Join joins inputs. The problem of a base is kept once, however many overlays met it.
func Join(inputs ...*Input) *Input {
	in := &Input{}
	for _, other := range inputs {
		in.Add(other)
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
