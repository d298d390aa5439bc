package argocd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/offline/render"
)

type gitGenerator struct {
	RepoURL         string            `json:"repoURL"`
	Directories     []gitItem         `json:"directories"`
	Files           []gitItem         `json:"files"`
	PathParamPrefix string            `json:"pathParamPrefix"`
	Values          map[string]string `json:"values"`
	Template        map[string]any    `json:"template"`
}

type gitItem struct {
	Path    string `json:"path"`
	Exclude bool   `json:"exclude"`
}

func (x *expansion) git(g *gitGenerator, outer parameters) (sets []parameters, _ error) {
	root, ok := x.env.Checkout("", g.RepoURL)
	if !ok {
		return nil, undecidedError{errors.New(render.NotCheckedOut(g.RepoURL))}
	}
	if len(g.Directories) > 0 {
		for _, folder := range selected(root, g.Directories, folders) {
			sets = append(sets, x.withPath(parameters{}, g, folder, ""))
		}
	} else {
		for _, name := range selected(root, g.Files, files) {
			inFile, err := x.readParameters(root, name)
			if err != nil {
				return nil, err
			}
			for _, set := range inFile {
				sets = append(sets, x.withPath(x.shaped(set), g, path.Dir(name), path.Base(name)))
			}
		}
	}
	for i, set := range sets {
		values := map[string]any{}
		for key, text := range g.Values {
			var err error
			if values[key], err = x.substitute(text, filled(set, outer)); err != nil {
				return nil, err
			}
		}
		if len(values) > 0 {
			sets[i] = filled(x.shaped(parameters{"values": values}), set)
		}
	}
	return sets, nil
}

// selected returns, in order, the paths that some item includes and none excludes.
func selected(root manifest.Path, items []gitItem, find func(fs.FS, string) []string) (names []string) {
	excluded := map[string]bool{}
	for _, item := range items {
		for _, name := range find(os.DirFS(root.Real), item.Path) {
			names, excluded[name] = append(names, name), excluded[name] || item.Exclude
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return excluded[name] })
}

// folders leaves out hidden ones, as Argo CD does.
func folders(repository fs.FS, pattern string) []string {
	names, _ := fs.Glob(repository, pattern) // A bad pattern matches nothing.
	return slices.DeleteFunc(names, func(name string) bool {
		info, err := fs.Lstat(repository, name)
		return err != nil || !info.IsDir() || strings.Contains("/"+name, "/.")
	})
}

// files takes what either of Argo CD's two ways of matching does. By default, * takes in slashes too.
func files(repository fs.FS, pattern string) (names []string) {
	pattern = path.Clean(pattern)
	matches := matcher(pattern)
	_ = fs.WalkDir(repository, path.Clean(fixedPart(pattern)), func(name string, entry fs.DirEntry, err error) error { // What cannot be read matches nothing.
		if err != nil || entry.IsDir() && entry.Name() == ".git" {
			return fs.SkipDir
		}
		if strict, _ := doublestar.Match(pattern, name); !entry.IsDir() && (strict || matches(name)) {
			names = append(names, name)
		}
		return nil
	})
	return names
}

// readParameters reads a file with one set of parameters, or a list of them.
func (x *expansion) readParameters(root manifest.Path, name string) ([]parameters, error) {
	file, inside := render.Inside(root, name)
	if !inside {
		return nil, fmt.Errorf("%s is a link that leads out of the repository; move its target in", file.Name)
	}
	data, err := file.Read()
	if err != nil {
		return nil, undecidedError{errors.New(file.Name + " " + manifest.Unreadable(file.Name, err).Message)}
	}
	if problem := yamldoc.CheckLimits(file.Name, data); problem != nil {
		return nil, undecidedError{errors.New(file.Name + ": " + problem.Message)}
	}
	sets := []parameters{{}}
	if yaml.Unmarshal(data, &sets[0]) != nil && yaml.Unmarshal(data, &sets) != nil {
		return nil, fmt.Errorf("%s is neither a mapping of parameters nor a list of them; correct it", file.Name)
	}
	return sets, nil
}

// withPath adds the parameters that describe a folder, and a file in it if there is one.
func (x *expansion) withPath(set parameters, g *gitGenerator, folder, file string) parameters {
	about := map[string]any{"basename": path.Base(folder), "basenameNormalized": normalize(path.Base(folder))}
	if file != "" {
		about["filename"], about["filenameNormalized"] = file, normalize(file)
	}
	added, name := parameters{"path": about}, "path"
	if g.PathParamPrefix != "" {
		added, name = parameters{g.PathParamPrefix: map[string]any{"path": about}}, g.PathParamPrefix+".path"
	}
	segments := strings.Split(folder, "/")
	if x.Spec.GoTemplate {
		about["path"], about["segments"] = folder, segments
		return filled(added, set)
	}
	added = x.shaped(added)
	added[name] = folder
	for i, segment := range segments {
		added[fmt.Sprintf("%s[%d]", name, i)] = segment
	}
	return filled(added, set)
}
