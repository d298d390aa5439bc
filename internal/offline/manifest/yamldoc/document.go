package yamldoc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"
	"unicode/utf8"
	"weak"

	"go.yaml.in/yaml/v3"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// Document is the text of one YAML document or JSON value.
type Document struct {
	Start Location
	Text  []byte

	isJSON bool
	// isItem is set for an element that was cut out of a YAML list, with its dash.
	isItem bool
	// problem is set when splitting the file already showed the document to be broken.
	problem *Problem
	// sharesLine is set when another document, perhaps a Secret, is on one of its lines.
	sharesLine bool
	// otherAliasingBytes is the size of the file's other documents that may have aliases.
	otherAliasingBytes int
	// confidential leads to the parts whose lines must not be shown.
	confidential []fieldpath.Path

	mu sync.Mutex
	// cached lets a run of findings share one parse, without holding every tree in memory.
	cached weak.Pointer[listing]
}

// nodeProblem is a Problem whose place in the file is not worked out yet.
type nodeProblem struct {
	node    *yaml.Node
	message string
}

func (d *Document) report(p *nodeProblem) *Problem {
	if p == nil {
		return nil
	}
	return &Problem{Location: d.place(p.node), Message: p.message}
}

// place returns where in the file a node of the document is.
func (d *Document) place(n *yaml.Node) Location { return d.position(n.Line, n.Column) }

func (d *Document) position(line, column int) Location {
	at := Location{d.Start.File, d.Start.Line + line - 1, column}
	if line == 1 {
		at.Column += d.Start.Column - 1
	}
	return at
}

// Parse returns the document's root, which does not exist if there are only comments. surplus
// reports text after the end of the root, which kubectl ignores.
func (d *Document) Parse() (root Node, surplus bool, problem *Problem) {
	var tree *yaml.Node
	switch {
	case d.problem != nil:
		problem = d.problem
	case len(d.Text) > maxDocumentBytes:
		problem = Problemf(d.Start, "the document is larger than %d MiB; split it into several", maxDocumentBytes>>20)
	case d.isJSON:
		tree = jsonTree(d.Text)
	default:
		tree, surplus, problem = d.parseYAML()
	}
	if tree == nil {
		return Node{}, false, problem
	}
	if p := newMeter(len(d.Text), d.otherAliasingBytes).visit(tree, 0); p != nil {
		return Node{}, false, d.report(p)
	}
	if d.isItem {
		if len(tree.Content) != 1 {
			return Node{}, false, nil
		}
		tree = tree.Content[0]
	}
	return d.node(firstKey(tree), tree), surplus, nil
}

func (d *Document) parseYAML() (root *yaml.Node, surplus bool, problem *Problem) {
	text := d.Text
	if !bytes.HasSuffix(text, newline) {
		// kubectl ends the last line, which shows in a block scalar.
		text = append(text[:len(text):len(text)], '\n')
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	var tree yaml.Node
	if err := decoder.Decode(&tree); errors.Is(err, io.EOF) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, d.syntaxProblem(parseSyntaxError(err))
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

// Problem is input that could not be read. Message names the cause and the fix. It never
// quotes a value from the file, which could be a Secret's.
type Problem struct {
	Location
	Message string
	// Denied is set if whatever deploys the input would refuse it too. Otherwise it is undecided.
	Denied bool
}

// Location is a place in a file. Line and Column count from 1, in characters; both are 0 when
// a whole path is meant. File is "-" for standard input, and has forward slashes.
type Location struct {
	File         string
	Line, Column int
}

// Problemf returns a Problem with a formatted message.
func Problemf(at Location, format string, args ...any) *Problem {
	return &Problem{Location: at, Message: fmt.Sprintf(format, args...)}
}

// Denialf returns a Problem for which the deployer would refuse the input.
func Denialf(at Location, format string, args ...any) *Problem {
	return &Problem{Location: at, Message: fmt.Sprintf(format, args...), Denied: true}
}

// Undecided returns the problem without its denial.
func (p *Problem) Undecided() *Problem { return &Problem{Location: p.Location, Message: p.Message} }

// after returns where text ends if it starts at l.
func (l Location) after(text []byte) Location {
	if last := bytes.LastIndexByte(text, '\n'); last >= 0 {
		l.Line, l.Column = l.Line+bytes.Count(text, newline), 1
		text = text[last+1:]
	}
	l.Column += utf8.RuneCount(text)
	return l
}
