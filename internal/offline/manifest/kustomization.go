package manifest

import (
	"bytes"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"sync"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// kustomization is a folder's kustomization file with everything that it refers to. All of it
// is read and vetted before kustomize runs, because kustomize cannot be told to stay offline.
type kustomization struct {
	dir  diskPath
	file *inputFile
	// document locates the entries of spec.
	document *document
	spec     types.Kustomization

	// children are its bases, Components and folders of plugin settings.
	children []*kustomization
	// inputs are all the files that it reads itself, and resources those that hold objects.
	inputs, resources []*inputFile
	patches           []patch
	// problems forbid the build.
	problems []*Problem

	loading bool
	// builds counts the kustomizations that a build of this one runs, repeats included.
	builds int
}

// inputFile is a file that kustomize may read.
type inputFile struct {
	diskPath
	data []byte
	err  error
	// parsed is the file as plain manifests, for tracing and for explaining a failed build.
	parsed func() *Input
}

// loader reads each kustomization and file once, however many others use it.
type loader struct {
	kustomizations map[string]*kustomization
	files          map[string]*inputFile
}

func (l *loader) file(p diskPath) *inputFile {
	p = p.resolved()
	f := l.files[p.real]
	if f == nil {
		f = &inputFile{diskPath: p}
		f.data, f.err = readRegular(p.real)
		f.parsed = sync.OnceValue(func() *Input { return parseFile(context.Background(), p.name, f.data, true) })
		l.files[p.real] = f
	}
	return f
}

func (l *loader) load(dir diskPath) *kustomization {
	if k := l.kustomizations[dir.real]; k != nil {
		return k
	}
	k := &kustomization{dir: dir, loading: true, builds: 1}
	l.kustomizations[dir.real] = k
	defer func() { k.loading = false }()
	if problem := l.readSpec(k); problem != nil {
		k.problems = append(k.problems, problem)
		return k
	}
	(&references{l, k, k.locateValue}).followSpec()
	if k.builds > maxKustomizations {
		k.builds = 1
		k.problems = append(k.problems, problemf(k.start(), "includes more than %d kustomizations; split it", maxKustomizations))
	}
	return k
}

func kustomizationFiles(dir diskPath) (found []diskPath) {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		if info, err := os.Stat(filepath.Join(dir.real, name)); err == nil && !info.IsDir() {
			found = append(found, dir.join(name))
		}
	}
	return found
}

var unknownField = regexp.MustCompile(`unknown field "([\w./-]{1,63})"`)

func (l *loader) readSpec(k *kustomization) *Problem {
	found := kustomizationFiles(k.dir)
	switch {
	case len(found) == 0:
		return unreadable(k.dir.join(konfig.DefaultKustomizationFileName()).name, fs.ErrNotExist)
	case len(found) > 1:
		return problemf(Location{File: found[1].name}, "the folder has more than one kustomization file; keep one")
	}
	if k.file = l.file(found[0]); k.file.err != nil {
		return unreadable(k.file.name, k.file.err)
	}
	k.inputs = append(k.inputs, k.file)
	if problem := checkLimits(k.file.name, k.file.data); problem != nil {
		return problem
	}
	if problem := k.findDocument(); problem != nil {
		return problem
	}
	if err := k.spec.Unmarshal(k.file.data); err != nil {
		if name := unknownField.FindStringSubmatch(err.Error()); name != nil {
			return problemf(k.locateValue(name[1]), "a kustomization has no field %q here; correct or remove it", name[1])
		}
		return problemf(k.start(), "is not a valid kustomization; %s", k.askKustomize())
	}
	k.spec.FixKustomization()
	return nil
}

// findDocument finds the file's first document, the only one that kustomize reads.
func (k *kustomization) findDocument() *Problem {
	for _, d := range split(k.file.name, k.file.data) {
		if directives.Match(d.text) {
			continue
		}
		d.problem = nil // kustomize is not bound by how kubectl splits files.
		root, _, problem := d.parse()
		if problem != nil {
			return problem
		}
		if root == nil {
			continue
		}
		if f := new(encoder).value(root); f != nil {
			return d.report(f)
		}
		for _, name := range []string{"secretGenerator", "generators", "transformers", "patches", "patchesStrategicMerge", "patchesJson6902"} {
			if fieldsOf(root).get(name) != nil {
				d.confidential = append(d.confidential, fieldpath.Path{}.Child(name))
			}
		}
		k.document = d
		return nil
	}
	return problemf(Location{k.file.name, 1, 1}, "the kustomization is empty; list its resources")
}

var directives = regexp.MustCompile(`\A(?:\s*#.*\n)*\s*%`)

func (k *kustomization) isComponent() bool { return k.spec.Kind == types.ComponentKind }

func (k *kustomization) start() Location {
	at, _ := source{document: k.document}.locate(nil)
	return at
}

func (k *kustomization) locateValue(text string) Location {
	if n := findScalar(k.document.outline().root, text); n != nil {
		return k.document.place(n)
	}
	return k.start()
}

func findScalar(root *yaml.Node, text string) (found *yaml.Node) {
	walk(root, func(n *yaml.Node) {
		if found == nil && n.Kind == yaml.ScalarNode && n.Value == text {
			found = n
		}
	})
	return found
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

func (k *kustomization) askKustomize() string {
	return "run `kubectl kustomize " + k.dir.name + "` for details"
}

// checkLimits applies the limits to YAML that kustomize, which has none, is going to expand.
// Other mistakes are left for kustomize to find.
func checkLimits(name string, data []byte) *Problem {
	whole := document{start: Location{name, 1, 1}}
	if len(data) > maxDocumentBytes {
		return problemf(whole.start, "is larger than the %d MiB that a kustomization may use; split it", maxDocumentBytes/mebibyte)
	}
	m := newMeter(len(data))
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var root yaml.Node
		if decoder.Decode(&root) != nil {
			return nil
		}
		if f := m.visit(&root, -1); f != nil {
			return whole.report(f)
		}
	}
}
