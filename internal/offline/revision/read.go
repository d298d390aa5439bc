package revision

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
)

// Read calls read for those of names that the base has, and returns its input with the names of files and targets
// that the work tree would give. It changes the working directory for that long, so that every relative
// name and pattern means in the copy what it does outside. The patterns are those of files to leave out.
func (t *Tree) Read(names, patterns []string, read func(names, patterns []string) (*manifest.Input, error)) (*manifest.Input, error) {
	var present, pairs []string
	for _, name := range names {
		inner, _ := t.inRepository(name)
		switch {
		case !t.Has(name):
		case !filepath.IsAbs(name) && manifest.Contains(t.root, t.absolute(name)):
			present = append(present, name)
		default:
			present = append(present, t.Path(name))
			// The user's name for the root holds for what a name refers to, too.
			if root, ok := strings.CutSuffix(filepath.Clean(name), string(filepath.Separator)+inner); ok {
				pairs = append(pairs, filepath.ToSlash(t.copy), filepath.ToSlash(root))
			} else {
				pairs = append(pairs, filepath.ToSlash(t.Path(name)), filepath.ToSlash(filepath.Clean(name)))
			}
		}
	}
	if len(present) == 0 {
		return &manifest.Input{}, nil
	}
	for i := 0; i < len(pairs); i += 2 {
		for _, pattern := range patterns {
			if rest, ok := strings.CutPrefix(pattern, pairs[i+1]); ok {
				patterns = append(patterns[:len(patterns):len(patterns)], pairs[i]+rest)
			}
		}
	}

	if err := os.Chdir(t.mirror(t.dir)); err != nil {
		return nil, err
	}
	input, err := read(present, patterns)
	if err = errors.Join(err, os.Chdir(t.dir)); err != nil {
		return nil, err
	}
	if len(pairs) > 0 {
		rename(input, strings.NewReplacer(append(pairs, filepath.ToSlash(t.temp), "")...).Replace)
	}
	return input, nil
}

func rename(input *manifest.Input, outside func(string) string) {
	for i := range input.Entries {
		entry := &input.Entries[i]
		entry.Target.Name, entry.Target.Scope, entry.Target.Cluster = outside(entry.Target.Name), outside(entry.Target.Scope), outside(entry.Target.Cluster)
		if entry.Problem != nil {
			entry.Problem.File, entry.Problem.Message = outside(entry.Problem.File), outside(entry.Problem.Message)
			continue
		}
		inCopy, renamed := entry.Object, *entry.Object
		renamed.File, renamed.Target = outside(inCopy.File), entry.Target
		renamed.Problems, renamed.Warnings = nil, nil
		for _, p := range inCopy.Problems {
			renamed.Problems = append(renamed.Problems, &yamldoc.Problem{Location: p.Location, Message: outside(p.Message), Denied: p.Denied})
		}
		for _, warning := range inCopy.Warnings {
			renamed.Warnings = append(renamed.Warnings, outside(warning))
		}
		renamed.Trace = func(path fieldpath.Path) (yamldoc.Location, string) {
			at, line := inCopy.Locate(path)
			at.File = outside(at.File)
			return at, line
		}
		entry.Object = &renamed
	}
}
