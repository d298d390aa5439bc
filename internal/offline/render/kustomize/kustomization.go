package kustomize

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
)

const maxKustomizations = 10000

// kustomization is a folder's kustomization file with everything that it refers to. All of it
// is read and checked before kustomize runs, because kustomize cannot be told to stay offline.
type kustomization struct {
	dir  manifest.Path
	file *inputFile
	// document locates the entries of spec.
	document *yamldoc.Document
	spec     types.Kustomization

	// children are its bases, Components and folders of plugin settings.
	children []*kustomization
	// inputs are all the files that it reads itself, and resources those that hold objects.
	inputs, resources []*inputFile
	patches           []patch
	// problems forbid the build.
	problems []*yamldoc.Problem

	// edits is set where a deployer has changed the kustomization, and isGenerated where it has written it.
	edits       *Edits
	isGenerated bool

	loading bool
	// builds counts the kustomizations that a build of this one runs, repeats included.
	builds int
}

// inputFile is a file that kustomize may read.
type inputFile struct {
	manifest.Path
	data []byte
	err  error
	// parsed is the file as plain manifests, for tracing and for explaining a failed build.
	parsed func() *manifest.Input
}

// loader reads each kustomization and file once, however many others use it.
type loader struct {
	kustomizations map[string]*kustomization
	files          map[string]*inputFile
	// root and rename are those of a Repository.
	root   manifest.Path
	rename func(manifest.Path) manifest.Path
}

var errOutside = errors.New("is outside the repository")

func newLoader() loader {
	return loader{kustomizations: map[string]*kustomization{}, files: map[string]*inputFile{}}
}

// resolve follows the links of a path. It fails if they lead out of the repository.
func (l *loader) resolve(p manifest.Path) (manifest.Path, error) {
	if p = p.Resolved(); l.root.Real != "" && !l.root.Contains(p) {
		return p, errOutside
	}
	if l.rename != nil {
		p = l.rename(p)
	}
	return p, nil
}

func (l *loader) file(p manifest.Path) *inputFile {
	p, err := l.resolve(p)
	if err != nil {
		return &inputFile{Path: p, err: err}
	}
	f := l.files[p.Real]
	if f == nil {
		f = &inputFile{Path: p}
		f.data, f.err = p.Read()
		f.parsed = sync.OnceValue(func() *manifest.Input { return manifest.Parse(p.Name, f.data) })
		l.files[p.Real] = f
	}
	return f
}

func (l *loader) load(dir manifest.Path) *kustomization {
	if k := l.kustomizations[dir.Real]; k != nil {
		return k
	}
	k := &kustomization{dir: dir, loading: true, builds: 1}
	l.kustomizations[dir.Real] = k
	defer func() { k.loading = false }()
	if problem := l.readSpec(k); problem != nil {
		k.problems = append(k.problems, problem)
		return k
	}
	(&references{l, k, k.locateValue}).followSpec()
	if k.builds > maxKustomizations {
		k.builds = 1
		k.problems = append(k.problems, yamldoc.Problemf(k.start(), "includes more than %d kustomizations; split it", maxKustomizations))
	}
	return k
}

func kustomizationFiles(dir manifest.Path) (found []manifest.Path) {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		if info, err := os.Stat(filepath.Join(dir.Real, name)); err == nil && !info.IsDir() {
			found = append(found, dir.Join(name))
		}
	}
	return found
}

func (l *loader) readSpec(k *kustomization) *yamldoc.Problem {
	found := kustomizationFiles(k.dir)
	switch {
	case len(found) == 0:
		return manifest.Unreadable(k.dir.Join(konfig.DefaultKustomizationFileName()).Name, fs.ErrNotExist)
	case len(found) > 1:
		return yamldoc.Problemf(yamldoc.Location{File: found[1].Name}, "the folder has more than one kustomization file; keep one")
	}
	k.file = l.file(found[0])
	if k.file.err != nil {
		return manifest.Unreadable(k.file.Name, k.file.err)
	}
	k.inputs = append(k.inputs, k.file)
	if problem := yamldoc.CheckLimits(k.file.Name, k.file.data); problem != nil {
		return problem
	}
	if problem := k.findDocument(); problem != nil {
		return problem
	}
	if err := k.spec.Unmarshal(k.file.data); err != nil {
		if name, _ := parseError(err); name != "" {
			return yamldoc.Problemf(k.locateValue(name), "a kustomization has no field %q here; correct or remove it", name)
		}
		return yamldoc.Problemf(k.start(), "is not a valid kustomization; %s", k.detailsHint())
	}
	k.spec.FixKustomization()
	return nil
}

// findDocument finds the file's first document, the only one that kustomize reads.
func (k *kustomization) findDocument() *yamldoc.Problem {
	k.document = yamldoc.First(k.file.Name, k.file.data)
	if k.document == nil {
		return yamldoc.Problemf(yamldoc.Location{File: k.file.Name, Line: 1, Column: 1}, "the kustomization is empty; list its resources")
	}
	root, problem := parseFully(k.document)
	for _, name := range []string{"secretGenerator", "generators", "transformers", "patches", "patchesStrategicMerge", "patchesJson6902"} {
		if root.Get(name).Exists() {
			k.document.Hide(fieldpath.Path{}.Child(name))
		}
	}
	return problem
}

// parseFully also finds the problems that show only when a document is converted, such as duplicate keys.
func parseFully(d *yamldoc.Document) (yamldoc.Node, *yamldoc.Problem) {
	root, _, problem := d.Parse()
	if root.Exists() {
		_, problem = root.JSON()
	}
	return root, problem
}

func (k *kustomization) isComponent() bool { return k.spec.Kind == types.ComponentKind }

// start is where a problem of the whole build is reported: at the edits, if they may be its cause.
func (k *kustomization) start() yamldoc.Location {
	if e := k.edits; k.isGenerated || e != nil && len(e.Spec.Patches)+len(e.Spec.Components) > 0 {
		at, _ := e.locate(nil)
		return at
	}
	return k.document.Root().Location()
}

func (k *kustomization) locateValue(text string) yamldoc.Location {
	if n := k.document.Root().Search(text); n.Exists() {
		return n.Location()
	}
	return k.start()
}

// visit calls do once for k and for each kustomization below it, the innermost first.
func (k *kustomization) visit(seen map[*kustomization]bool, do func(*kustomization)) {
	if seen[k] {
		return
	}
	seen[k] = true
	for _, child := range k.children {
		child.visit(seen, do)
	}
	do(k)
}

func (k *kustomization) tree() (all []*kustomization) {
	k.visit(map[*kustomization]bool{}, func(below *kustomization) { all = append(all, below) })
	return all
}

func (k *kustomization) detailsHint() string {
	if k.edits != nil {
		return k.edits.Hint
	}
	return "run `kubectl kustomize " + k.dir.Name + "` for details"
}
