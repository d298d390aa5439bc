package manifest

import (
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
)

const (
	stdinName = "-"
	chartFile = "Chart.yaml"
)

// target is something to read.
type target struct {
	diskPath
	kind  targetKind
	named bool
	// kustomized marks a file in or below the folder of a kustomization.
	kustomized bool
	// result is set early if the outcome is known without reading.
	result *Input
}

type targetKind int

const (
	regularFile targetKind = iota
	stream
	// kustomizeFolder is a target whose path is a folder to build.
	kustomizeFolder
)

// walker turns the user's paths into targets, each of them once.
type walker struct {
	excludes excludes
	targets  []*target
	byPath   map[string]*target
	walked   map[string]bool
}

func findTargets(ctx context.Context, paths []string, e excludes) []*target {
	w := walker{excludes: e, byPath: map[string]*target{}, walked: map[string]bool{}}
	for _, name := range paths {
		w.argument(ctx, name)
	}
	return w.targets
}

func (w *walker) add(t target) {
	if known := w.byPath[t.real]; known != nil {
		known.named = known.named || t.named
		known.kustomized = known.kustomized && t.kustomized
		return
	}
	w.byPath[t.real] = &t
	w.targets = append(w.targets, &t)
}

func (w *walker) argument(ctx context.Context, name string) {
	if name == stdinName {
		w.add(target{diskPath: diskPath{name, name}, kind: stream, named: true})
		return
	}
	p := resolve(name, name)
	info, err := os.Stat(name)
	switch {
	case w.excludes.matchNamed(p.name):
		w.targets = append(w.targets, &target{result: skipped(p.name, "matches --exclude")})
	case err != nil:
		w.add(target{diskPath: p, result: failed(unreadable(p.name, err))})
	case isKustomizationFile(filepath.Base(name)) && !info.IsDir():
		w.add(target{diskPath: resolve(filepath.Dir(name), filepath.Dir(name)), kind: kustomizeFolder})
	case chartOf(name) != "":
		w.chart(resolve(chartOf(name), chartOf(name)))
	case info.IsDir():
		w.folder(ctx, p, "", false)
	case info.Mode().IsRegular():
		w.add(target{diskPath: p, named: true})
	default:
		w.add(target{diskPath: p, kind: stream, named: true})
	}
}

// folder walks dir, which is at the path below from the folder that the user named.
func (w *walker) folder(ctx context.Context, dir diskPath, below string, kustomized bool) {
	if w.walked[dir.real] || ctx.Err() != nil {
		return
	}
	w.walked[dir.real] = true
	entries, err := os.ReadDir(dir.real)
	if err != nil {
		w.add(target{diskPath: dir, result: failed(unreadable(dir.name, err))})
		return
	}
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool {
		return e.Name() == ".git" || len(w.excludes) > 0 &&
			(w.excludes.match(path.Join(below, e.Name())) || w.excludes.match(dir.join(e.Name()).name))
	})
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return isKustomizationFile(e.Name()) && !e.IsDir() }) {
		kustomized = true
		w.add(target{diskPath: dir, kind: kustomizeFolder})
	} else if isFile(filepath.Join(dir.real, chartFile)) {
		w.chart(dir)
		return
	}
	for _, entry := range entries {
		p, mode, err := inspect(dir, entry)
		switch {
		case mode.IsDir() && contains(p.real, dir.real):
			// A link to a parent is a loop, which would also lead out of the named folder.
		case mode.IsDir():
			w.folder(ctx, p, path.Join(below, entry.Name()), kustomized)
		case entry.Name() == chartFile:
			w.chart(dir)
		case !hasManifestExtension(entry.Name()) || isKustomizationFile(entry.Name()):
		case err != nil:
			w.add(target{diskPath: p, result: failed(unreadable(p.name, err))})
		case !mode.IsRegular():
			w.targets = append(w.targets, &target{result: skipped(p.name, errNotRegular.Error())})
		default:
			w.add(target{diskPath: p, kustomized: kustomized})
		}
	}
}

func contains(dir, inner string) bool {
	relative, err := filepath.Rel(dir, inner)
	return err == nil && filepath.IsLocal(relative)
}

// inspect follows an entry if it is a symbolic link.
func inspect(dir diskPath, entry fs.DirEntry) (diskPath, fs.FileMode, error) {
	p := dir.join(entry.Name())
	if entry.Type()&fs.ModeSymlink == 0 {
		return p, entry.Type(), nil
	}
	info, err := os.Stat(p.real)
	if err != nil {
		return p, 0, err
	}
	return p.resolved(), info.Mode(), nil
}

func (w *walker) chart(dir diskPath) {
	name := path.Clean(dir.name)
	reason := "is an unrendered Helm chart; run `helm template " + name + " | usher check -`"
	w.add(target{diskPath: dir.join(chartFile), result: skipped(name, reason)})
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

func isKustomizationFile(name string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), name)
}
