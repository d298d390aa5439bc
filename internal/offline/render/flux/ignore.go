package flux

import (
	"bytes"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/fluxcd/pkg/sourceignore"
	"github.com/fluxcd/pkg/sourceignore/gitignore"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/render/kustomize"
)

// ignorer tells which files source-controller leaves out of a source.
type ignorer struct {
	root manifest.Path
	// defaults are Flux's own patterns, and own those of the source's spec.
	defaults, own []gitignore.Pattern
	// byFolder maps a folder to the patterns of the .sourceignore files in and above it.
	byFolder sync.Map
}

func newIgnorer(root manifest.Path, patterns string) *ignorer {
	return &ignorer{
		root: root, own: sourceignore.ReadPatterns(strings.NewReader(patterns), nil),
		defaults: slices.Concat(sourceignore.VCSPatterns(nil), sourceignore.DefaultPatterns(nil)),
	}
}

func (i *ignorer) patternsIn(folder []string) []gitignore.Pattern {
	name := filepath.Join(folder...)
	if known, ok := i.byFolder.Load(name); ok {
		return known.([]gitignore.Pattern)
	}
	data, _ := i.root.Join(name).Join(sourceignore.IgnoreFile).Read() // Most folders have none.
	patterns := sourceignore.ReadPatterns(bytes.NewReader(data), folder)
	if len(folder) > 0 {
		patterns = slices.Concat(i.patternsIn(folder[:len(folder)-1]), patterns)
	}
	i.byFolder.Store(name, patterns)
	return patterns
}

func (i *ignorer) matches(file manifest.Path, first []gitignore.Pattern) bool {
	relative, _ := filepath.Rel(i.root.Real, file.Real) // Both are absolute.
	parts := strings.Split(filepath.ToSlash(relative), "/")
	return gitignore.NewMatcher(slices.Concat(first, i.patternsIn(parts[:len(parts)-1]), i.own)).Match(parts, false)
}

// leavesOut reports whether the user's own patterns match a file.
func (i *ignorer) leavesOut(p manifest.Path) bool { return i.matches(p, nil) && p.IsFile() }

// scan lists the resources of the kustomization that Flux generates for a folder: each YAML file in and below it,
// but each folder that has a kustomization as a whole.
func (i *ignorer) scan(folder manifest.Path) (resources []string, err error) {
	err = filepath.WalkDir(folder.Real, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == folder.Real {
			return err
		}
		relative, _ := filepath.Rel(folder.Real, path) // It is below the folder.
		p, extension := folder.Join(relative), filepath.Ext(path)
		switch {
		case entry.IsDir() && entry.Name() == ".git":
			return fs.SkipDir
		case entry.IsDir() && kustomize.HasKustomization(p) && !i.matches(p.Join("kustomization.yaml"), i.defaults):
			resources = append(resources, filepath.ToSlash(relative))
			return fs.SkipDir
		case !entry.IsDir() && (extension == ".yaml" || extension == ".yml") && !i.matches(p, i.defaults):
			resources = append(resources, filepath.ToSlash(relative))
		}
		return nil
	})
	// A name such as github.com/x must not be taken for a repository.
	for n := range resources {
		resources[n] = "./" + resources[n]
	}
	return resources, err
}
