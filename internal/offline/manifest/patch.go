package manifest

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// patch is one document of a strategic merge patch or a JSON patch.
type patch struct {
	document *document
	target   *types.Selector
	// within is set for an inline patch whose lines are not those of the file, as in quotes.
	within Location
}

func filePatches(f *inputFile, target *types.Selector) (patches []patch) {
	for _, d := range split(f.name, f.data) {
		patches = append(patches, patch{document: d, target: target})
	}
	return patches
}

// inlinePatches reads a patch that is a string in host. One from elsewhere is not traced.
func inlinePatches(host *document, text string, target *types.Selector) (patches []patch) {
	o := host.outline()
	n := findScalar(o.root, text)
	if n == nil {
		return nil
	}
	within := host.place(n)
	last := n.Line + strings.Count(strings.TrimRight(text, "\n"), "\n") + 1
	if n.Style == yaml.LiteralStyle && last <= len(o.lines) && !strings.Contains(text, "---") {
		// The indented lines of the block are YAML as they stand, with their true columns.
		d := &document{start: Location{within.File, within.Line + 1, 1}, text: bytes.Join(o.lines[n.Line:last], newline)}
		return []patch{{document: d, target: target}}
	}
	for _, d := range split(within.File, []byte(text)) {
		patches = append(patches, patch{d, target, within})
	}
	return patches
}

func (p patch) problem() *Problem {
	root, _, problem := p.document.parse()
	if root != nil {
		if f := new(encoder).value(root); f != nil {
			problem = p.document.report(f)
		}
	}
	if problem != nil && p.within.Line > 0 {
		return &Problem{p.within, problem.Message}
	}
	return problem
}

// appliesTo guesses from kind and name, since an object's name changes during a build.
func (p patch) appliesTo(o *Object, originalName string) bool {
	if p.target != nil {
		return selects(p.target.Kind, o.Kind) &&
			(selects(p.target.Name, o.Name) || selects(p.target.Name, originalName) || between(originalName, p.target.Name, o.Name))
	}
	fs := fieldsOf(p.document.outline().root)
	name := stringOf(fieldsOf(fs.get("metadata")).get("name"))
	return stringOf(fs.get("kind")) == o.Kind && (name == originalName || between(originalName, name, o.Name))
}

// between reports whether name is a stage on the way from first to last.
func between(first, name, last string) bool {
	return strings.Contains(name, first) && strings.Contains(last, name)
}

func selects(pattern, text string) bool {
	matched, _ := regexp.MatchString("^(?:"+pattern+")$", text) // A bad pattern fails the build.
	return pattern == "" || matched
}

// search finds the part of the patch that comes closest to a field of the built object.
func (p patch) search(built any, path fieldpath.Path) (best match) {
	root := p.document.outline().root
	if root.Kind == yaml.MappingNode {
		return align(position{mark: firstKey(root), value: root}, built, path, false)
	}
	for _, operation := range root.Content {
		fs := fieldsOf(unalias(operation))
		i, op := fs.find("value"), stringOf(fs.get("op"))
		if i < 0 || op != "add" && op != "replace" {
			continue
		}
		depth, ok := pointsInto(stringOf(fs.get("path")), fs[i].value, built, path)
		if !ok {
			continue
		}
		if m := align(position{fs[i].key, fs[i].value, depth}, built, path, false); !best.beats(m) {
			best = m
		}
	}
	return best
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// pointsInto reports whether a JSON pointer at which value is set leads along path, and how far.
func pointsInto(pointer string, value *yaml.Node, built any, path fieldpath.Path) (depth int, ok bool) {
	segments := strings.Split(pointer, "/")[1:]
	if len(segments) > len(path) {
		return 0, false
	}
	for i, segment := range segments {
		name, isKey := path[i].Key()
		index, _ := path[i].Index()
		switch {
		case isKey && name == pointerEscapes.Replace(segment):
		case !isKey && segment == strconv.Itoa(index):
		case !isKey && segment == "-" && equal(value, path[:i+1].Get(built)):
		default:
			return 0, false
		}
	}
	return len(segments), true
}

func (p patch) show(n *yaml.Node) (Location, string) {
	if p.within.Line > 0 {
		return p.within, ""
	}
	return p.document.outline().show(n)
}
