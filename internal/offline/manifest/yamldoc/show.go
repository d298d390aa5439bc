package yamldoc

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"
	"weak"

	"go.yaml.in/yaml/v3"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// listing is a document that was parsed again to show its lines.
type listing struct {
	root   Node
	lines  [][]byte
	hidden map[int]bool
}

func (d *Document) listing() *listing {
	d.mu.Lock()
	defer d.mu.Unlock()
	if l := d.cached.Value(); l != nil {
		return l
	}
	root, _, _ := d.Parse()
	if !root.Exists() {
		empty := &yaml.Node{Kind: yaml.ScalarNode, Line: 1, Column: 1}
		root = d.node(empty, empty)
	}
	l := &listing{root: root, lines: bytes.Split(d.Text, newline)}
	l.hidden = l.confidentialLines()
	d.cached = weak.Make(l)
	return l
}

// Root is Parse for looking up where things are. It gives a null for a document that has no root,
// and is safe for concurrent use.
func (d *Document) Root() Node { return d.listing().root }

// Show returns the location of n and the text of that line, shortened if it is long. The text is
// empty where it could reveal a Secret.
func (n Node) Show() (Location, string) {
	l, line := n.document.listing(), n.mark.Line
	if n.document.sharesLine || l.hidden[line] || line > len(l.lines) {
		return n.Location(), ""
	}
	return n.Location(), Printable(bytes.TrimRight(l.lines[line-1], " \t\r"))
}

// Block returns a literal block scalar as a document whose lines and columns are those of the
// file. It returns nil for any other string, and for one that may hold several documents.
func (n Node) Block() *Document {
	lines, at, text := n.document.listing().lines, n.Location(), n.value.Value
	last := n.value.Line + strings.Count(strings.TrimRight(text, "\n"), "\n") + 1
	if n.value.Style != yaml.LiteralStyle || last > len(lines) || strings.Contains(text, "---") {
		return nil
	}
	return &Document{Start: Location{at.File, at.Line + 1, 1}, Text: bytes.Join(lines[n.value.Line:last], newline)}
}

// Printable shortens a line and blanks what a terminal would act on. Columns stay in place.
func Printable(line []byte) string {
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

// Hide keeps Show from giving any line of the value at path. It must be called before Root or Show.
func (d *Document) Hide(path fieldpath.Path) { d.confidential = append(d.confidential, path) }

// confidentialLines returns the lines that hold any part of a hidden value, including what it
// takes from an anchor, or of a Secret that another object embeds.
func (l *listing) confidentialLines() map[int]bool {
	secret := nodeSet{}
	for _, path := range l.root.document.confidential {
		secret.add(l.root.Follow(path).value)
	}
	walk(l.root.value, func(n *yaml.Node) {
		if n.Kind != yaml.MappingNode {
			return
		}
		// A reference to a Secret has its kind too, but no data.
		if v := l.root.document.node(n, n); v.Get("kind").Text() == "Secret" && (v.Get("data").Exists() || v.Get("stringData").Exists()) {
			secret.add(n)
		}
	})
	if len(secret) == 0 {
		return nil
	}
	hidden := map[int]bool{}
	previous := l.root.value
	walk(l.root.value, func(n *yaml.Node) {
		// Nodes have no end, but a value may run on into the line where the next node starts.
		runsOn := secret[previous] && previous.Line < n.Line && !l.startsLine(n)
		if secret[n] || runsOn {
			hidden[n.Line] = true
		}
		previous = n
	})
	return hidden
}

func (l *listing) startsLine(n *yaml.Node) bool {
	if n.Line > len(l.lines) {
		return false
	}
	line := l.lines[n.Line-1]
	return len(line)-len(bytes.TrimLeft(line, " \t-")) >= n.Column-1
}

type nodeSet map[*yaml.Node]bool

// add puts in n and all that it contains or refers to.
func (s nodeSet) add(n *yaml.Node) {
	if n == nil || s[n] {
		return
	}
	s[n] = true
	s.add(n.Alias)
	for _, child := range n.Content {
		s.add(child)
	}
}

// walk visits the nodes in the order of the text. It does not follow aliases.
func walk(n *yaml.Node, visit func(*yaml.Node)) {
	visit(n)
	for _, child := range n.Content {
		walk(child, visit)
	}
}
