package manifest

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

const (
	stdinName = "-"
	chartFile = "Chart.yaml"
)

// walker turns the user's paths into parts, each of them once.
type walker struct {
	excludes   Excludes
	renderings []*rendering
	parts      []*Part
	byPath     map[string]*Part
	// walked says of each folder whether it was reached outside every rendered folder.
	walked map[string]bool
}

func (w *walker) add(t Part) {
	key := t.Real
	if t.kind == renderedFolder {
		// A folder can be both a chart and a kustomization.
		key += "\x00" + strconv.Itoa(slices.Index(w.renderings, t.rendering))
	}
	if known := w.byPath[key]; known != nil {
		known.Named = known.Named || t.Named
		if t.rendering == nil && known.kind != renderedFolder {
			known.rendering = nil
		}
		return
	}
	if t.kind == renderedFolder {
		t.rendering.folders = append(t.rendering.folders, t.Path)
	}
	w.byPath[key] = &t
	w.parts = append(w.parts, &t)
}

func (w *walker) addArgument(ctx context.Context, name string) {
	if name == stdinName {
		w.add(Part{Path: Path{Name: name, Real: name, Named: true}, kind: stream})
		return
	}
	p := Named(name)
	info, err := os.Stat(name)
	switch r := w.renderingOf(filepath.Base(name)); {
	case w.excludes.Match(p.Name):
		w.parts = append(w.parts, &Part{result: Skipped(p.Name, "matches --exclude")})
	case err != nil:
		w.add(Part{Path: p, result: Failed(Unreadable(p.Name, err))})
	case chartOf(name) != "" && w.renderingOf(chartFile) != nil:
		w.add(Part{Path: Named(chartOf(name)), kind: renderedFolder, rendering: w.renderingOf(chartFile)})
	case r != nil && !info.IsDir():
		w.add(Part{Path: Named(filepath.Dir(name)), kind: renderedFolder, rendering: r})
	case info.IsDir():
		w.addFolder(ctx, p, "", nil)
	case info.Mode().IsRegular():
		w.add(Part{Path: p})
	default:
		w.add(Part{Path: p, kind: stream})
	}
}

// addFolder walks dir, which is at the path below from the folder that the user named.
func (w *walker) addFolder(ctx context.Context, dir Path, below string, r *rendering) {
	// What is named is judged, even if it was passed over as a part of something else.
	if alone, walked := w.walked[dir.Real]; walked && !dir.Named && (alone || r != nil) || ctx.Err() != nil {
		return
	}
	w.walked[dir.Real] = r == nil
	entries, err := os.ReadDir(dir.Real)
	if err != nil {
		w.add(Part{Path: dir, result: Failed(Unreadable(dir.Name, err))})
		return
	}
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool {
		return e.Name() == ".git" || len(w.excludes) > 0 &&
			(w.excludes.match(path.Join(below, e.Name())) || w.excludes.match(dir.Join(e.Name()).Name))
	})
	for _, entry := range entries {
		if found := w.renderingOf(entry.Name()); found != nil && !entry.IsDir() {
			r = found
			w.add(Part{Path: dir, kind: renderedFolder, rendering: r})
		}
	}
	entries = withoutChartParts(dir, entries)
	for _, entry := range entries {
		p, mode, err := followLink(dir, entry)
		switch {
		case mode.IsDir() && p.Contains(dir):
			// A link to a parent is a loop, which would also lead out of the named folder.
		case mode.IsDir():
			w.addFolder(ctx, p, path.Join(below, entry.Name()), r)
		case !hasManifestExtension(entry.Name()) || w.renderingOf(entry.Name()) != nil:
		case err != nil:
			w.add(Part{Path: p, result: Failed(Unreadable(p.Name, err))})
		case !mode.IsRegular():
			w.parts = append(w.parts, &Part{result: Skipped(p.Name, errNotRegular.Error())})
		default:
			w.add(Part{Path: p, rendering: r})
		}
	}
}

// followLink returns the path and type of an entry, or of its target if it is a symbolic link.
func followLink(dir Path, entry fs.DirEntry) (Path, fs.FileMode, error) {
	p := dir.Join(entry.Name())
	if entry.Type()&fs.ModeSymlink == 0 {
		return p, entry.Type(), nil
	}
	info, err := os.Stat(p.Real)
	if err != nil {
		return p, 0, err
	}
	return p.Resolved(), info.Mode(), nil
}

// withoutChartParts leaves out what only Helm can read, if dir is a chart.
func withoutChartParts(dir Path, entries []fs.DirEntry) []fs.DirEntry {
	if !isFile(filepath.Join(dir.Real, chartFile)) {
		return entries
	}
	parts := []string{"values.yaml", "values.schema.json", "requirements.yaml", "templates", "crds", "charts"}
	return slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return slices.Contains(parts, e.Name()) })
}

// chartOf returns the folder of the Helm chart whose Chart.yaml, values.yaml or template is at
// name, or "".
func chartOf(name string) string {
	for p := filepath.Clean(name); p != filepath.Dir(p); p = filepath.Dir(p) {
		base := filepath.Base(p)
		if (base == chartFile || base == "values.yaml" || base == "templates") && isFile(filepath.Join(filepath.Dir(p), chartFile)) {
			return filepath.Dir(p)
		}
	}
	return ""
}

func hasManifestExtension(name string) bool {
	extension := strings.ToLower(filepath.Ext(name))
	return extension == ".yaml" || extension == ".yml" || extension == ".json"
}

// renderingOf returns the rendering that a file of this name asks for, or nil.
func (w *walker) renderingOf(fileName string) *rendering {
	for _, r := range w.renderings {
		if r.renderer.Recognizes(fileName) {
			return r
		}
	}
	return nil
}

// Excludes are valid globs.
type Excludes []string

// NewExcludes checks the patterns of Options.Exclude.
func NewExcludes(patterns []string) (Excludes, error) {
	var globs Excludes
	for _, pattern := range patterns {
		glob := path.Clean(filepath.ToSlash(pattern))
		if !doublestar.ValidatePattern(glob) {
			return nil, fmt.Errorf("cannot exclude %q: %w", pattern, doublestar.ErrBadPattern)
		}
		if !strings.Contains(strings.TrimSuffix(filepath.ToSlash(pattern), "/"), "/") {
			glob = "**/" + glob
		}
		globs = append(globs, glob)
	}
	return globs, nil
}

func (e Excludes) match(name string) bool {
	return slices.ContainsFunc(e, func(glob string) bool { return doublestar.MatchUnvalidated(glob, name) })
}

// Match also looks at the folders of a relative path, so that a hook which names each
// changed file leaves out what a walk would.
func (e Excludes) Match(name string) bool {
	name = path.Clean(name)
	if filepath.IsAbs(name) {
		return e.match(name)
	}
	for ; name != "." && name != "/" && path.Base(name) != ".."; name = path.Dir(name) {
		if e.match(name) {
			return true
		}
	}
	return false
}
