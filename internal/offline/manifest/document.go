package manifest

import (
	"bytes"
	"errors"
	"io"
	"sync"
	"unicode/utf8"
	"weak"

	"go.yaml.in/yaml/v3"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// document is the text of one YAML document or JSON value.
type document struct {
	start  Location
	text   []byte
	isJSON bool
	// problem is set when splitting the file already showed the document to be broken.
	problem *Problem
	// sharesLine is set when another document, perhaps a Secret, is on one of its lines.
	sharesLine bool
	// confidential leads to the parts whose lines must not be shown.
	confidential []fieldpath.Path

	mu sync.Mutex
	// cached lets a run of findings share one parse, without holding every tree in memory.
	cached weak.Pointer[outline]
}

// flaw is a problem at a node of a document.
type flaw struct {
	node    *yaml.Node
	message string
}

func (d *document) report(f *flaw) *Problem { return &Problem{d.place(f.node), f.message} }

// place returns where in the file a node of the document is.
func (d *document) place(n *yaml.Node) Location { return d.position(n.Line, n.Column) }

func (d *document) position(line, column int) Location {
	at := Location{d.start.File, d.start.Line + line - 1, column}
	if line == 1 {
		at.Column += d.start.Column - 1
	}
	return at
}

// parse returns the document's tree, which is nil if it holds only comments. surplus reports
// text after the end of the tree, which kubectl ignores.
func (d *document) parse() (root *yaml.Node, surplus bool, problem *Problem) {
	switch {
	case d.problem != nil:
		return nil, false, d.problem
	case len(d.text) > maxDocumentBytes:
		return nil, false, problemf(d.start, "the document is larger than %d MiB; split it into several", maxDocumentBytes/mebibyte)
	case d.isJSON:
		root = jsonTree(d.text)
	default:
		if root, surplus, problem = d.parseYAML(); root == nil {
			return nil, false, problem
		}
	}
	if f := checkExpansion(root, len(d.text)); f != nil {
		return nil, false, d.report(f)
	}
	return root, surplus, nil
}

func (d *document) parseYAML() (root *yaml.Node, surplus bool, problem *Problem) {
	text := d.text
	if !bytes.HasSuffix(text, newline) {
		// kubectl ends the last line, which shows in a block scalar.
		text = append(text[:len(text):len(text)], '\n')
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	var tree yaml.Node
	if err := decoder.Decode(&tree); errors.Is(err, io.EOF) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, d.syntaxProblem(err)
	}
	root = tree.Content[0]
	if starts := parserLines(text); starts != nil {
		renumber(root, starts)
	}
	return root, !errors.Is(decoder.Decode(&yaml.Node{}), io.EOF), nil
}

// parserLines returns where each of the parser's lines starts, or nil if they are the lines
// of an editor. They differ because YAML also breaks lines at CR, NEL, LS and PS.
func parserLines(text []byte) []Location {
	if bytes.Count(text, []byte("\r")) == bytes.Count(text, []byte("\r\n")) &&
		!bytes.ContainsRune(text, '\u0085') && !bytes.ContainsRune(text, '\u2028') && !bytes.ContainsRune(text, '\u2029') {
		return nil
	}
	starts := []Location{{Line: 1, Column: 1}}
	from := 0
	for i, r := range string(text) {
		end := i + utf8.RuneLen(r)
		if r == '\n' || r == '\u0085' || r == '\u2028' || r == '\u2029' || r == '\r' && !bytes.HasPrefix(text[end:], newline) {
			starts = append(starts, starts[len(starts)-1].after(text[from:end]))
			from = end
		}
	}
	return starts
}

func renumber(n *yaml.Node, starts []Location) {
	start := starts[min(n.Line, len(starts))-1]
	n.Line, n.Column = start.Line, start.Column+n.Column-1
	for _, child := range n.Content {
		renumber(child, starts)
	}
}
