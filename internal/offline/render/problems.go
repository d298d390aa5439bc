package render

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
)

// takeProblems makes what could not be rendered a problem of the object that asks for it.
func (d *Deployment) takeProblems(o *manifest.Object) {
	d.Entries = slices.DeleteFunc(d.Entries, func(e manifest.Entry) bool {
		if e.Problem != nil {
			d.Fail(e.Problem)
		}
		return e.Problem != nil
	})
	for i, p := range d.Problems {
		// Only a denial is reported at a place of its own.
		if !p.Denied && p.File != o.File {
			d.Problems[i] = yamldoc.Problemf(p.Location, "%s:%d:%d: %s", p.File, max(p.Line, 1), max(p.Column, 1), p.Message)
		}
	}
}

// unrenderedInputs returns a digest of the objects and files that a failed deployment has read.
func (n *node) unrenderedInputs() (digest [sha256.Size]byte) {
	if len(n.deployment.Problems) == 0 {
		return digest
	}
	hash := sha256.New()
	add := func(data []byte) { _, _ = fmt.Fprintf(hash, "%d:%s", len(data), data) } // A hash takes every write.
	for _, o := range n.env.read {
		add(o.JSON)
	}
	// The files of a kustomization are listed one by one, and a chart only by its folder.
	paths := slices.DeleteFunc(slices.Clone(n.deployment.Used), func(p manifest.Path) bool { return p.IsFolder() && !p.Join("Chart.yaml").IsFile() })
	for _, used := range append(paths, n.deployment.MayRead...) {
		_ = filepath.WalkDir(used.Real, func(path string, entry fs.DirEntry, err error) error { // What cannot be read adds nothing.
			if err == nil && entry.Name() == ".git" && entry.IsDir() {
				return fs.SkipDir
			}
			if data, err := (manifest.Path{Real: path}).Read(); err == nil {
				add(data)
			}
			return nil
		})
	}
	return [sha256.Size]byte(hash.Sum(nil))
}
