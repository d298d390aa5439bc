package argocd

import (
	"bytes"
	"cmp"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/gobwas/glob"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/offline/render/kustomize"
)

const skipMarker = "+argocd:skip-file-rendering"

type directoryOptions struct {
	Recurse bool   `json:"recurse"`
	Include string `json:"include"`
	Exclude string `json:"exclude"`
}

// matcher matches as Argo CD does: * takes in slashes too, and a bad pattern matches nothing.
func matcher(pattern string) func(string) bool {
	const longest = 1000 // Compiling takes more than linear time.
	if len(pattern) <= longest {
		if compiled, err := glob.Compile(pattern); err == nil {
			return compiled.Match
		}
	}
	return func(string) bool { return false }
}

func (r *rendering) renderDirectory() *yamldoc.Problem {
	options := cmp.Or(r.Directory, &directoryOptions{})
	include, exclude := matcher(cmp.Or(options.Include, "*")), matcher(options.Exclude)
	err := filepath.WalkDir(r.folder.Real, func(walked string, entry fs.DirEntry, err error) error {
		relative, _ := filepath.Rel(r.folder.Real, walked) // It is below the folder.
		name := filepath.ToSlash(relative)
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (!options.Recurse || entry.Name() == ".git"):
			return fs.SkipDir
		case entry.IsDir() || !slices.Contains([]string{".yaml", ".yml", ".json", ".jsonnet"}, filepath.Ext(name)) || !include(name) || exclude(name):
		default:
			if file, ok := r.fileIn(r.root, r.Path+"/"+name); ok {
				r.out.Add(readManifest(file))
			}
		}
		return nil
	})
	if err != nil {
		return manifest.Unreadable(r.folder.Name, err)
	}
	return nil
}

func readManifest(file manifest.Path) *manifest.Input {
	at := yamldoc.Location{File: file.Name, Line: 1, Column: 1}
	data, err := file.Read()
	switch {
	case err != nil:
		return manifest.Failed(manifest.Unreadable(file.Name, err))
	case bytes.Contains(data, []byte(skipMarker)):
		return manifest.Skipped(file.Name, "has "+skipMarker)
	case filepath.Ext(file.Name) == ".jsonnet":
		return manifest.Failed(yamldoc.Problemf(at, "Jsonnet is not evaluated; pipe its output into `usher check -`, and pass the Application's file to --exclude"))
	case kustomize.Renderer{}.Recognizes(filepath.Base(file.Name)) && bytes.Contains(data, []byte("kind:")):
		return manifest.Failed(yamldoc.Denialf(at, "an Application reads this folder as a directory, and so would apply the kustomization as an object; exclude it, or remove directory"))
	}
	return manifest.ParseFound(file.Name, data)
}
