package flux

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/offline/render"
	"github.com/usher-k8s/usher/internal/offline/render/kustomize"
)

const (
	maxArtifactFiles = 100000
	maxArtifactBytes = 256 << 20
)

var (
	errArtifactTooLarge = fmt.Errorf("the artifact has more than %d files or %d MiB; copy less", maxArtifactFiles, maxArtifactBytes>>20)
	errNoMatch          = errors.New("the source has no such file or folder; correct from")
	errExtract          = errors.New("archives are not extracted; check their content by itself, and pass this file to --exclude")
)

// copier fills the temporary folder of an artifact, as source-watcher does.
type copier struct {
	*files
	count, bytes int
}

func (d *Deployer) newCopier(name string) (*copier, error) {
	folder, err := os.MkdirTemp("", "usher-artifact-")
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.temporary = append(d.temporary, folder)
	f := &files{root: manifest.Path{Name: "@" + name, Real: folder}.Resolved(), copied: map[string]manifest.Path{}}
	f.builder, f.ignorer = kustomize.NewRepository(f.root, f.rename), newIgnorer(f.root, "")
	return &copier{files: f}, nil
}

func (c *copier) apply(operation copyOperation, from *files) error {
	_, pattern := operation.origin()
	pattern, to := path.Clean(pattern), strings.TrimPrefix(operation.To, "@artifact/")
	if operation.Strategy == "Extract" {
		return errExtract
	}
	matches, _ := fs.Glob(os.DirFS(from.root.Real), pattern) // A bad pattern matches nothing.
	if len(matches) == 0 {
		return errNoMatch
	}
	for _, match := range matches {
		original, inside := render.Inside(from.root, match)
		into, _ := render.Inside(c.root, to)
		name := path.Base(match)
		switch folder, isContent := strings.CutSuffix(pattern, "/**"); {
		case !inside || operation.excludes(match) || name == ".git":
			continue
		case isContent && strings.HasPrefix(match, folder+"/"):
			c.copied[into.Real] = original.Parent()
		case strings.ContainsAny(pattern, "*?[]"):
			name = match
		case original.IsFile() && !strings.HasSuffix(operation.To, "/") && !into.IsFolder():
			name = ""
		}
		if err := c.copy(operation, from, original, into.Join(name)); err != nil {
			return err
		}
	}
	return nil
}

// copy merges only a file that the operation names itself.
func (c *copier) copy(operation copyOperation, from *files, original, into manifest.Path) error {
	return filepath.WalkDir(original.Real, func(walked string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		relative, _ := filepath.Rel(original.Real, walked) // It is below the original.
		file, copied := original.Join(relative), into.Join(relative)
		excluded := relative != "." && (operation.excludes(filepath.ToSlash(relative)) || entry.Name() == ".git")
		switch {
		case entry.IsDir() && excluded:
			return fs.SkipDir
		case entry.IsDir():
			c.copied[copied.Real] = file
			return c.add(0, os.MkdirAll(copied.Real, 0o700))
		case excluded || !entry.Type().IsRegular() || from.matches(file, from.defaults):
			return nil
		}
		data, err := file.Read()
		if err == nil && relative == "." && operation.Strategy == "Merge" && copied.IsFile() {
			data, err = merged(copied, data)
		}
		if err != nil {
			return fmt.Errorf("%s cannot be copied: %w", file.Name, err)
		}
		c.copied[copied.Real] = file
		return c.add(len(data), errors.Join(os.MkdirAll(copied.Parent().Real, 0o700), os.WriteFile(copied.Real, data, 0o600)))
	})
}

func (c *copier) add(bytes int, err error) error {
	if c.count, c.bytes = c.count+1, c.bytes+bytes; c.count > maxArtifactFiles || c.bytes > maxArtifactBytes {
		return errArtifactTooLarge
	}
	return err
}

// merged lays YAML over that of a file, as Helm merges values.
func merged(file manifest.Path, data []byte) ([]byte, error) {
	old, err := file.Read()
	if err != nil {
		return nil, err
	}
	var below, above map[string]any
	if yamldoc.CheckLimits("", old) != nil || yamldoc.CheckLimits("", data) != nil || yaml.Unmarshal(old, &below) != nil || yaml.Unmarshal(data, &above) != nil {
		return nil, errors.New("only YAML mappings can be merged; correct it, or the file that it is merged into")
	}
	return yaml.Marshal(loader.MergeMaps(below, above))
}
