package kustomize

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
)

// trace leads from an object that kustomize built back to what people wrote.
type trace struct {
	// tree has the kustomizations of the build, the innermost first.
	tree []*kustomization
	// file is where the object was written or generated, if that is known.
	file *inputFile
	// name is the object's name there.
	name string
	// generated is set if the object's source is an entry that does not have its fields.
	generated bool
}

// addTrace replaces the source of an entry from kustomize's output with the written one.
func (k *kustomization) addTrace(tree []*kustomization, entry manifest.Entry, origin *resource.Origin) manifest.Entry {
	t := &trace{tree: tree, generated: true}
	var candidates []*inputFile
	if origin != nil {
		t.file = k.findInput(tree, cmp.Or(origin.Path, origin.ConfiguredIn))
	}
	if t.file != nil {
		candidates = append(candidates, t.file)
	} else {
		for _, below := range tree {
			candidates = append(candidates, below.resources...)
		}
	}
	o := entry.Object
	if o == nil {
		at := k.start()
		if t.file != nil {
			at = yamldoc.Location{File: t.file.Name}
		}
		return manifest.Entry{Problem: &yamldoc.Problem{Location: at, Message: entry.Problem.Message}}
	}
	o.Source = manifest.Source{Document: k.document}
	o.Trace = func(path fieldpath.Path) (yamldoc.Location, string) { return t.locate(o, path) }
	if !t.findGenerator(o) {
		t.findOriginal(o, candidates)
	}
	if t.generated {
		o.Location = o.Source.Node().Location()
	}
	return entry
}

func (k *kustomization) findInput(tree []*kustomization, name string) *inputFile {
	path := k.dir.Join(name).Resolved().Real
	for _, below := range tree {
		if i := slices.IndexFunc(below.inputs, func(f *inputFile) bool { return f.Real == path }); i >= 0 {
			return below.inputs[i]
		}
	}
	return nil
}

// findGenerator finds the object's entry, if it comes from a kustomization file.
func (t *trace) findGenerator(o *manifest.Object) bool {
	i := slices.IndexFunc(t.tree, func(k *kustomization) bool { return k.file == t.file })
	if i < 0 {
		return false
	}
	k := t.tree[i]
	o.Source = manifest.Source{Document: k.document}
	list := "configMapGenerator"
	if o.Kind == "Secret" {
		list = "secretGenerator"
	}
	for i, entry := range k.document.Root().Get(list).Elements() {
		if name := entry.Get("name").Text(); len(name) > len(t.name) && strings.Contains(o.Name, name) {
			t.name, o.Source.Path = name, fieldpath.Path{}.Child(list).At(i)
		}
	}
	return true
}

// findOriginal picks the written object of that kind with the most of o's name, which has
// since gained prefixes and suffixes. The namespace breaks a tie.
func (t *trace) findOriginal(o *manifest.Object, files []*inputFile) {
	best := -1
	for _, f := range files {
		for _, entry := range f.parsed().Entries {
			written := entry.Object
			if written == nil || written.Kind != o.Kind && written.Kind != o.Kind+"Generator" {
				continue
			}
			score := 0
			if strings.Contains(o.Name, written.Name) {
				score = 2 * len(written.Name)
			}
			if written.Namespace == o.Namespace {
				score++
			}
			if score > best {
				best, t.file, t.name, t.generated = score, f, written.Name, written.Kind != o.Kind
				o.Location, o.Source = written.Location, written.Source
			}
		}
	}
}

// locate points at the source, unless a patch or a kustomization accounts better for the field.
func (t *trace) locate(o *manifest.Object, path fieldpath.Path) (yamldoc.Location, string) {
	var built any
	_ = json.Unmarshal(o.JSON, &built) // It was encoded here.
	for len(path) > 0 && (path.HasWildcard() || path.Get(built) == nil) {
		path = path[:len(path)-1]
	}
	if at, ok := t.generatorFile(built, path); ok {
		return at, ""
	}
	best := match{node: o.Source.Node()}
	if !t.generated {
		best = align(best, built, path, true)
	}
	show := yamldoc.Node.Show
	for _, k := range slices.Backward(t.tree) {
		if best.exact || !t.mayBeChangedBy(k) {
			continue
		}
		if k.edits != nil {
			if entry := entryFor(&k.edits.Spec, path, path.Get(built), o.Name); entry != nil {
				return k.edits.locate(entry)
			}
		}
		if entry := entryFor(&k.spec, path, path.Get(built), o.Name); entry != nil {
			return k.document.Root().Follow(entry).Show()
		}
		for _, p := range slices.Backward(k.patches) {
			if !p.appliesTo(o, t.name) {
				continue
			}
			// Every merge patch has metadata, so that alone says nothing about a generated object.
			if m := p.search(built, path); m.beats(best) && (m.exact || !t.generated || m.depth == len(path)) {
				best, show = m, p.show
			}
		}
	}
	return show(best.node)
}

// generatorFile returns the file that a generator made an entry of a ConfigMap from.
func (t *trace) generatorFile(built any, path fieldpath.Path) (yamldoc.Location, bool) {
	if text, _ := path.Get(built).(string); t.generated && text != "" && len(path) == 2 && path[:1].String() == "data" {
		for _, k := range slices.Backward(t.tree) {
			if i := slices.IndexFunc(k.inputs, func(f *inputFile) bool { return string(f.data) == text }); i >= 0 {
				return yamldoc.Location{File: k.inputs[i].Name, Line: 1, Column: 1}, true
			}
		}
	}
	return yamldoc.Location{}, false
}

// mayBeChangedBy reports whether k can have changed the object.
func (t *trace) mayBeChangedBy(k *kustomization) bool {
	return t.file == nil || k.isComponent() ||
		slices.ContainsFunc(k.tree(), func(below *kustomization) bool { return slices.Contains(below.inputs, t.file) })
}

// entryFor returns the entry of a kustomization that gives a field of the named object this value, or nil.
func entryFor(spec *types.Kustomization, path fieldpath.Path, value any, name string) fieldpath.Path {
	var root fieldpath.Path
	switch text := path.String(); {
	case text == "metadata.namespace" && value == spec.Namespace:
		return root.Child("namespace")
	case text == "spec.replicas":
		for i, entry := range spec.Replicas {
			if value == float64(entry.Count) && strings.Contains(name, entry.Name) {
				return root.Child("replicas").At(i).Child("count")
			}
		}
	case strings.HasSuffix(text, ".image"):
		image, _ := value.(string)
		for i, entry := range spec.Images {
			tag, ok := strings.CutPrefix(image, cmp.Or(entry.NewName, entry.Name))
			if ok && (tag == "" || tag[0] == ':' || tag[0] == '@') && strings.HasSuffix(tag, cmp.Or(entry.Digest, entry.NewTag)) {
				return root.Child("images").At(i)
			}
		}
	}
	return nil
}

// match is how well a source or a patch accounts for a field of a built object.
type match struct {
	// node is the deepest part of the field's path that it has, at depth steps.
	node  yamldoc.Node
	depth int
	// exact is set if it has the field, with the value that was built.
	exact bool
}

func (m match) beats(other match) bool {
	return m.depth > other.depth || m.depth == other.depth && m.exact && !other.exact
}

// mergeKeys identify the elements of a list, which a strategic merge patch may reorder.
var mergeKeys = []string{"mountPath", "devicePath", "containerPort", "port", "name", "ip"}

// align follows the rest of a path into the built object through a source or a patch. In a
// source, an element whose name kustomize rewrote is found by its index instead.
func align(m match, built any, path fieldpath.Path, isSource bool) match {
	for ; m.depth < len(path); m.depth++ {
		var next yamldoc.Node
		if name, isKey := path[m.depth].Key(); isKey {
			next = m.node.Get(name)
		} else if index, isIndex := path[m.depth].Index(); isIndex {
			list, _ := path[:m.depth].Get(built).([]any)
			next = findElement(m.node.Elements(), list, index, isSource)
		}
		if !next.Exists() {
			return m
		}
		m.node = next
	}
	m.exact = equal(m.node, path.Get(built))
	return m
}

// findElement returns the written element that became built[index], if there is one.
func findElement(written []yamldoc.Node, built []any, index int, isSource bool) yamldoc.Node {
	if index >= len(built) {
		return yamldoc.Node{}
	}
	same := func(element yamldoc.Node) bool { return equal(element, built[index]) }
	object, _ := built[index].(map[string]any)
	key := slices.IndexFunc(mergeKeys, func(key string) bool { return object[key] != nil })
	if key >= 0 {
		same = func(element yamldoc.Node) bool { return equal(element.Get(mergeKeys[key]), object[mergeKeys[key]]) }
	}
	if index < len(written) && same(written[index]) {
		return written[index]
	}
	if found := slices.IndexFunc(written, same); found >= 0 {
		return written[found]
	}
	if len(written) == len(built) && (isSource || key < 0) {
		return written[index]
	}
	return yamldoc.Node{}
}

func equal(n yamldoc.Node, built any) bool {
	if !n.Exists() {
		return false
	}
	var value any
	encoded, problem := n.JSON()
	return problem == nil && json.Unmarshal(encoded, &value) == nil && reflect.DeepEqual(value, built)
}
