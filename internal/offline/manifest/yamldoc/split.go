package yamldoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"regexp"
	"slices"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var (
	newline       = []byte("\n")
	separator     = []byte("---")
	byteOrderMark = []byte("\uFEFF")
	directives    = regexp.MustCompile(`\A(?:\s*#.*\n)*\s*%`)
	jsonOpening   = regexp.MustCompile(`^\s*\{\s*(?:"|/[/*])`)
)

// decodeText gives UTF-8 without a byte-order mark, by the decoder that kubectl uses.
func decodeText(data []byte) []byte {
	if !utf8.Valid(data) {
		// The decoders replace what they cannot read, so there is no error to handle.
		data, _, _ = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	}
	if !bytes.Contains(data, newline) && bytes.ContainsRune(data, '\r') {
		data = bytes.ReplaceAll(data, []byte("\r"), newline)
	}
	return bytes.TrimPrefix(data, byteOrderMark)
}

// splitter cuts a file into documents where kubectl does. That takes no YAML parser, so the
// documents can be parsed in parallel, and a broken one leaves the others readable.
type splitter struct {
	rest      []byte
	at        Location
	documents []*Document
}

// Split returns the documents of a file, in any encoding that kubectl reads.
func Split(file string, data []byte) []*Document {
	s := splitter{rest: decodeText(data), at: Location{file, 1, 1}}
	if bytes.HasPrefix(bytes.TrimSpace(s.rest), []byte("{")) {
		s.splitJSON()
	}
	s.splitYAML()
	shareAllowance(s.documents)
	return s.documents
}

// All yields the documents of a file for a tool that, unlike kubectl, leaves the splitting to a YAML parser.
// It passes over those that have only comments or directives.
func All(file string, data []byte) iter.Seq[*Document] {
	return func(yield func(*Document) bool) {
		for _, d := range Split(file, data) {
			d.problem = nil
			if root, _, problem := d.Parse(); !directives.Match(d.Text) && (root.Exists() || problem != nil) && !yield(d) {
				return
			}
		}
	}
}

// First returns the first of All, or nil if there is none.
func First(file string, data []byte) *Document {
	for d := range All(file, data) {
		return d
	}
	return nil
}

// take makes a document of the next n bytes.
func (s *splitter) take(n int) *Document {
	d := &Document{Start: s.at, Text: s.rest[:n:n]}
	s.documents = append(s.documents, d)
	s.advance(n)
	return d
}

func (s *splitter) advance(n int) {
	s.at = s.at.after(s.rest[:n])
	s.rest = s.rest[n:]
}

func (s *splitter) splitYAML() {
	for len(s.rest) > 0 {
		s.rest = bytes.TrimPrefix(s.rest, byteOrderMark)
		var problem *Problem
		if bytes.HasPrefix(s.rest, separator) {
			line, _, _ := bytes.Cut(s.rest, newline)
			if tail := bytes.TrimSpace(line[len(separator):]); len(tail) == 0 || tail[0] == '#' {
				s.advance(min(len(line)+1, len(s.rest)))
				continue
			}
			problem = Problemf(s.at, "kubectl allows only a comment after ---; move the rest to the next line, or indent it if it is text")
		}
		s.take(lengthUntil(s.rest, "\n---")).problem = problem
	}
}

// lengthUntil measures text up to and including the newline that marker starts with.
func lengthUntil(text []byte, marker string) int {
	if i := bytes.Index(text, []byte(marker)); i >= 0 {
		return i + 1
	}
	return len(text)
}

// splitJSON takes JSON values for as long as they last. Like kubectl, it leaves the rest to
// YAML unless two values have shown the file to be a JSON stream.
func (s *splitter) splitJSON() {
	for {
		blank := s.rest[:len(s.rest)-len(bytes.TrimLeft(s.rest, " \t\r\n"))]
		s.advance(bytes.LastIndexByte(blank, '\n') + 1)
		decoder := json.NewDecoder(bytes.NewReader(s.rest))
		err := decoder.Decode(&ignored{})
		switch {
		case errors.Is(err, io.EOF):
			s.rest = nil
			return
		case err == nil:
			s.takeJSON(int(decoder.InputOffset()))
		case len(s.documents) <= 1 && mayBeYAML(s.rest):
			return
		default:
			s.takeBrokenJSON(err)
		}
	}
}

func (s *splitter) takeJSON(length int) {
	d := s.take(length)
	d.isJSON = true
	if n := len(s.documents); n > 1 && d.Start.Column > 1 {
		d.sharesLine, s.documents[n-2].sharesLine = true, true
	}
}

// ignored lets a decoder check a value and find its end, without building it.
type ignored struct{}

func (*ignored) UnmarshalJSON([]byte) error { return nil }

// mayBeYAML is false for JSON with a mistake that YAML does not forgive either.
func mayBeYAML(text []byte) bool {
	if !jsonOpening.Match(text) || bytes.Contains(text, []byte("\n---")) {
		return true
	}
	return len(text) <= maxDocumentBytes && yaml.Unmarshal(text, &yaml.Node{}) == nil
}

// takeBrokenJSON gives up on the text before the next line that opens an object.
func (s *splitter) takeBrokenJSON(err error) {
	at, length := s.at, len(s.rest)
	message := "invalid JSON: the value that starts here is never closed; add the missing bracket or quote"
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset := min(max(int(syntax.Offset)-1, 0), len(s.rest)-1)
		at = at.after(s.rest[:offset])
		from := max(offset-1, 0)
		length = from + lengthUntil(s.rest[from:], "\n{")
		message = "invalid JSON; look for a comment, or a missing or extra comma, quote or bracket here"
		if refusedForDepth(s.rest, offset) {
			message = tooDeep
		}
	}
	s.take(length).problem = &Problem{Location: at, Message: message}
}

// refusedForDepth reports whether the decoder stopped at a bracket where any other value would do.
func refusedForDepth(text []byte, offset int) bool {
	err := json.NewDecoder(bytes.NewReader(slices.Concat(text[:offset], []byte(" 0")))).Decode(&ignored{})
	return (text[offset] == '[' || text[offset] == '{') && errors.Is(err, io.ErrUnexpectedEOF)
}
