package kustomize

import (
	"regexp"
	"strconv"
	"strings"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
)

// patch is one document of a strategic merge patch or a JSON patch.
type patch struct {
	document *yamldoc.Document
	target   *types.Selector
	// within is set for an inline patch whose lines are not those of the file, as in quotes.
	within yamldoc.Location
}

func filePatches(f *inputFile, target *types.Selector) (patches []patch) {
	for _, d := range yamldoc.Split(f.Name, f.data) {
		patches = append(patches, patch{document: d, target: target})
	}
	return patches
}

// inlinePatches reads a patch that is a string in host. One from elsewhere is not traced.
func inlinePatches(host *yamldoc.Document, text string, target *types.Selector) (patches []patch) {
	n := host.Root().Search(text)
	if !n.Exists() {
		return nil
	}
	if d := n.Block(); d != nil {
		return []patch{{document: d, target: target}}
	}
	for _, d := range yamldoc.Split("", []byte(text)) {
		patches = append(patches, patch{d, target, n.Location()})
	}
	return patches
}

func (p patch) problem() *yamldoc.Problem {
	_, problem := parseFully(p.document)
	if problem != nil && p.within.Line > 0 {
		return &yamldoc.Problem{Location: p.within, Message: problem.Message}
	}
	return problem
}

// appliesTo guesses from kind and name, since an object's name changes during a build.
func (p patch) appliesTo(o *manifest.Object, originalName string) bool {
	if p.target != nil {
		return selects(p.target.Kind, o.Kind) &&
			(selects(p.target.Name, o.Name) || selects(p.target.Name, originalName) || isIntermediateName(originalName, p.target.Name, o.Name))
	}
	root := p.document.Root()
	name := root.Get("metadata").Get("name").Text()
	return root.Get("kind").Text() == o.Kind && (name == originalName || isIntermediateName(originalName, name, o.Name))
}

// isIntermediateName reports whether prefixes and suffixes can turn first into name, and name into last.
func isIntermediateName(first, name, last string) bool {
	return strings.Contains(name, first) && strings.Contains(last, name)
}

func selects(pattern, text string) bool {
	matched, _ := regexp.MatchString("^(?:"+pattern+")$", text) // A bad pattern fails the build.
	return pattern == "" || matched
}

// search finds the part of the patch that comes closest to a field of the built object.
func (p patch) search(built any, path fieldpath.Path) (best match) {
	root := p.document.Root()
	if root.IsMapping() {
		return align(match{node: root}, built, path, false)
	}
	for _, operation := range root.Elements() {
		value, op := operation.Get("value"), operation.Get("op").Text()
		if !value.Exists() || op != "add" && op != "replace" {
			continue
		}
		depth, ok := pointsInto(operation.Get("path").Text(), value, built, path)
		if !ok {
			continue
		}
		if m := align(match{node: value, depth: depth}, built, path, false); !best.beats(m) {
			best = m
		}
	}
	return best
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// pointsInto reports whether a JSON pointer at which value is set leads along path, and how far.
func pointsInto(pointer string, value yamldoc.Node, built any, path fieldpath.Path) (depth int, ok bool) {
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

func (p patch) show(n yamldoc.Node) (yamldoc.Location, string) {
	if p.within.Line > 0 {
		return p.within, ""
	}
	return n.Show()
}
