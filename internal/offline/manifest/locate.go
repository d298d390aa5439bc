package manifest

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"
	"weak"

	"go.yaml.in/yaml/v3"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// source is where in a document something was written.
type source struct {
	document *document
	// route leads from the document's root to it, as through the items of a List.
	route fieldpath.Path
}

func (s source) locate(path fieldpath.Path) (Location, string) {
	o, start := s.open()
	return o.show(follow(start, path).mark)
}

// open returns the parsed document and the source's node in it.
func (s source) open() (*outline, *yaml.Node) {
	o := s.document.outline()
	return o, follow(o.root, s.route).value
}

// position is how far a path could be followed.
type position struct {
	// mark is the node to point at, such as the key of value.
	mark, value *yaml.Node
	depth       int
}

func follow(n *yaml.Node, path fieldpath.Path) position {
	at := position{mark: firstKey(n), value: n}
	for _, step := range path {
		if !at.step(step) {
			break
		}
	}
	return at
}

func (p *position) step(step fieldpath.Step) bool {
	if name, ok := step.Key(); ok {
		fs := fieldsOf(p.value)
		i := fs.find(name)
		if i >= 0 {
			*p = position{fs[i].key, fs[i].value, p.depth + 1}
		}
		return i >= 0
	}
	i, ok := step.Index()
	if !ok || p.value.Kind != yaml.SequenceNode || i >= len(p.value.Content) {
		return false
	}
	element := p.value.Content[i]
	*p = position{firstKey(element), unalias(element), p.depth + 1}
	return true
}

// outline is a document that was parsed again to show its lines.
type outline struct {
	document *document
	root     *yaml.Node
	lines    [][]byte
	hidden   map[int]bool
}

func (d *document) outline() *outline {
	d.mu.Lock()
	defer d.mu.Unlock()
	if o := d.cached.Value(); o != nil {
		return o
	}
	o := &outline{document: d, lines: bytes.Split(d.text, newline)}
	if o.root, _, _ = d.parse(); o.root == nil {
		o.root = &yaml.Node{Kind: yaml.ScalarNode, Line: 1, Column: 1}
	}
	o.hidden = o.confidentialLines()
	d.cached = weak.Make(o)
	return o
}

// show returns the place of a node and the text of its line.
func (o *outline) show(n *yaml.Node) (Location, string) {
	at := o.document.place(n)
	if o.document.sharesLine || o.hidden[n.Line] || n.Line > len(o.lines) {
		return at, ""
	}
	return at, printable(bytes.TrimRight(o.lines[n.Line-1], " \t\r"))
}

// printable shortens a line and blanks what a terminal would act on. Columns stay in place.
func printable(line []byte) string {
	var text strings.Builder
	for count := 0; len(line) > 0; count++ {
		if count == maxSourceLine {
			return text.String() + "…"
		}
		r, size := utf8.DecodeRune(line)
		if r != '\t' && !unicode.IsGraphic(r) {
			r = ' '
		}
		text.WriteRune(r)
		line = line[size:]
	}
	return text.String()
}
