package kustomize

import (
	"context"
	"encoding/json"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"sync"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
)

// Repository builds folders as a deployer does: a kustomization may read any file of the repository, and none outside.
// It is safe for concurrent use.
type Repository struct {
	loading sync.Mutex
	loader  loader
	// builds maps a folder and its edited kustomization to a function that builds it once.
	builds sync.Map
}

// NewRepository returns the Repository at root. rename, if set, gives each path the Name that messages use.
func NewRepository(root manifest.Path, rename func(manifest.Path) manifest.Path) *Repository {
	r := &Repository{loader: newLoader()}
	r.loader.root, r.loader.rename = root, rename
	return r
}

// HasKustomization reports whether a folder has a kustomization file.
func HasKustomization(folder manifest.Path) bool { return len(kustomizationFiles(folder)) > 0 }

// Build builds a folder with edits. It also returns the files and folders that went into that.
func (r *Repository) Build(ctx context.Context, folder manifest.Path, e Edits) (in *manifest.Input, used []manifest.Path) {
	k := r.load(folder, &e)
	tree := k.tree()
	for _, below := range tree {
		used = append(used, below.dir)
		for _, f := range below.inputs {
			used = append(used, f.Path)
		}
	}
	if problems := problemsOf(tree); len(problems) > 0 {
		return manifest.Failed(problems...), used
	}
	if !makesObjects(k.spec) {
		return &manifest.Input{}, used
	}
	build, _ := r.builds.LoadOrStore(folder.Real+"\x00"+string(k.file.data), sync.OnceValues(func() ([]builtObject, error) { return k.buildWithOrigins(ctx, tree) }))
	objects, err := build.(func() ([]builtObject, error))()
	if err != nil {
		return manifest.Failed(k.explain(tree, err)...), used
	}
	return k.entries(tree, objects), used
}

func makesObjects(spec types.Kustomization) bool {
	return len(spec.Resources)+len(spec.Components)+len(spec.ConfigMapGenerator)+len(spec.SecretGenerator)+len(spec.Generators) > 0
}

func (r *Repository) load(folder manifest.Path, e *Edits) *kustomization {
	r.loading.Lock()
	defer r.loading.Unlock()
	if !HasKustomization(folder) {
		k := generated(folder, e)
		resources := &references{&r.loader, k, func(string) yamldoc.Location { return k.start() }}
		k.spec.Resources = e.Spec.Resources
		resources.followSpec()
		return r.loader.edit(*k, e)
	}
	k := r.loader.load(folder)
	if len(k.problems) > 0 {
		return k
	}
	return r.loader.edit(*k, e)
}

// generated returns the empty kustomization that a deployer writes into a folder that has none.
func generated(folder manifest.Path, e *Edits) *kustomization {
	file := &inputFile{Path: folder.Join(konfig.DefaultKustomizationFileName()), parsed: func() *manifest.Input { return &manifest.Input{} }}
	k := &kustomization{dir: folder, file: file, inputs: []*inputFile{file}, document: e.Object.Source.Document, builds: 1, edits: e, isGenerated: true}
	k.spec.FixKustomization()
	return k
}

// Patch applies edits to objects that something else has rendered.
func Patch(ctx context.Context, objects []*manifest.Object, e Edits) *manifest.Input {
	// Kustomize wants a folder that exists, and is given no file of it.
	l, k := newLoader(), generated(manifest.Named("."), &e)
	l.root = k.dir
	const extension = ".rendered"
	for i, o := range objects {
		name := strconv.Itoa(i) + extension
		k.spec.Resources, k.inputs = append(k.spec.Resources, name), append(k.inputs, &inputFile{Path: k.dir.Join(name), data: o.JSON})
	}
	k = l.edit(*k, &e)
	if len(objects) == 0 || len(k.problems) > 0 {
		return manifest.Failed(k.problems...)
	}
	built, err := k.buildWithOrigins(ctx, k.tree())
	if err != nil {
		return manifest.Failed(k.explain(k.tree(), err)...)
	}
	in := &manifest.Input{}
	for _, b := range built {
		original := e.Object
		if b.Origin != nil {
			if i, err := strconv.Atoi(strings.TrimSuffix(filepath.Base(b.Origin.Path), extension)); err == nil && i >= 0 && i < len(objects) {
				original = objects[i]
			}
		}
		in.Entries = append(in.Entries, manifest.Entry{Object: k.patched(original, b.JSON)})
	}
	return in
}

// patched traces a field to the edits if they changed it, and otherwise to where the original has it from.
func (k *kustomization) patched(original *manifest.Object, data []byte) *manifest.Object {
	o := original.WithJSON(data)
	o.Trace = func(path fieldpath.Path) (yamldoc.Location, string) {
		var before, after any
		_, _ = json.Unmarshal(original.JSON, &before), json.Unmarshal(data, &after) // Both were encoded here.
		if reflect.DeepEqual(path.Get(before), path.Get(after)) {
			return original.Locate(path)
		}
		edited := *o
		edited.Source = k.edits.Object.Source
		return (&trace{tree: []*kustomization{k}, name: original.Name, generated: true}).locate(&edited, path)
	}
	return o
}
