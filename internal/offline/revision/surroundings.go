package revision

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"

	"github.com/usher-k8s/usher/internal/offline/manifest"
)

// maxNeighbours bounds the links to the folders beside the repository.
const maxNeighbours = 1000

// addSurroundings gives the copy what its files may refer to and no commit has: other checkouts, and the
// dependencies of charts. Nothing that is to be checked comes along, or it would seem not to have changed.
func (t *Tree) addSurroundings(names []string) error {
	if err := os.MkdirAll(t.mirror(t.dir), 0o700); err != nil {
		return err
	}
	for _, foreign := range t.foreign {
		isChecked := slices.ContainsFunc(names, func(name string) bool {
			inner, _ := t.inRepository(name)
			return manifest.Contains(inner, foreign) || manifest.Contains(foreign, inner)
		})
		if path := filepath.Join(t.root, foreign); !isChecked && (manifest.Path{Real: path}).IsCheckout() {
			t.link(path)
		}
		t.addDependencies(foreign)
	}
	parent := filepath.Dir(t.root)
	neighbours, _ := os.ReadDir(parent) // What cannot be listed is missing at the base, and so new.
	for _, entry := range neighbours[:min(len(neighbours), maxNeighbours)] {
		if path := filepath.Join(parent, entry.Name()); entry.IsDir() && !manifest.Contains(path, t.temp) {
			t.link(path)
		}
	}
	return nil
}

// link does nothing where the copy has something already.
func (t *Tree) link(path string) {
	into, err := os.OpenRoot(t.temp)
	if err != nil {
		return
	}
	defer into.Close()
	if inner, _ := below(t.temp, t.mirror(path)); into.MkdirAll(filepath.Dir(inner), 0o700) == nil {
		_ = into.Symlink(path, inner)
	}
}

// addDependencies copies what `helm dependency build` has put in an ignored folder or file, if the base asks for the
// same. An archive that was made from another folder of the repository has that folder's change in it.
func (t *Tree) addDependencies(ignored string) {
	archives, folder := []string{filepath.Base(ignored)}, filepath.Dir(ignored)
	if filepath.Base(ignored) == "charts" {
		entries, _ := os.ReadDir(filepath.Join(t.root, ignored))
		archives, folder = nil, ignored
		for _, entry := range entries {
			archives = append(archives, entry.Name())
		}
	}
	chart := filepath.Dir(folder)
	if filepath.Base(folder) != "charts" || !t.isSame(filepath.Join(chart, "Chart.yaml")) || slices.Contains(t.changed, filepath.Join(chart, "Chart.lock")) {
		return
	}
	if definition, err := read(t.copy, filepath.Join(chart, "Chart.yaml")); err != nil || bytes.Contains(definition, []byte("file://")) {
		return
	}
	into, err := os.OpenRoot(t.copy)
	if err != nil {
		return
	}
	defer into.Close()
	for _, name := range archives {
		if data, err := read(t.root, filepath.Join(folder, name)); err == nil && filepath.Ext(name) == ".tgz" && into.MkdirAll(folder, 0o700) == nil {
			_ = into.WriteFile(filepath.Join(folder, name), data, 0o600) // Without it, the chart's objects are new.
		}
	}
}

func read(root, inner string) ([]byte, error) {
	return manifest.Path{Real: filepath.Join(root, inner)}.Read()
}
