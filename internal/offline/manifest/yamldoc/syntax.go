package yamldoc

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	yaml11 "go.yaml.in/yaml/v2"
)

var (
	errorText     = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
	// countedFromZero matches the causes whose line the library counts from 0.
	countedFromZero = regexp.MustCompile(`^did not find expected (key|node content|'-'|',' or|<document start>)|^found undefined tag handle`)

	flowVariable = regexp.MustCompile(`(?:^|[\s,\[{])[^\s,\[{"']*\$\{`)
	goTemplate   = regexp.MustCompile(`(?m)(?:^|[:-] )[ \t]*\{\{`)
)

// syntaxError is an error of the YAML parser, taken apart.
type syntaxError struct {
	line int
	// cause is a fixed text, except that it quotes anchor, which could be a password that starts with a star.
	cause, anchor string

	controlCharacter, tooDeep, inFlow, unfinished bool
}

// parseSyntaxError is the one place that reads the parser's error text. The library has no error
// type, and gives the line and the cause in no other form.
func parseSyntaxError(err error) syntaxError {
	parts := errorText.FindStringSubmatch(err.Error())
	if parts == nil {
		return syntaxError{cause: "unreadable"}
	}
	cause := parts[2]
	e := syntaxError{
		cause:            cause,
		controlCharacter: strings.HasPrefix(cause, "control characters"),
		tooDeep:          strings.HasPrefix(cause, "exceeded max depth"),
		inFlow:           strings.HasPrefix(cause, "did not find expected ',' or"),
		unfinished:       cause == "could not find expected ':'" || cause == "found unexpected end of stream",
	}
	e.line, _ = strconv.Atoi(parts[1]) // No line means the first.
	if countedFromZero.MatchString(cause) {
		e.line++
	}
	if anchor := unknownAnchor.FindStringSubmatch(cause); anchor != nil {
		e.anchor = anchor[1]
	}
	return e
}

// syntaxProblem says where the mistake is, and how to fix it.
func (d *Document) syntaxProblem(e syntaxError) *Problem {
	line := d.errorLine(e)
	lines := bytes.SplitN(d.Text, newline, line+1)
	line = min(line, len(lines))
	if line > 1 && line == len(lines) && len(lines[line-1]) == 0 {
		line--
	}
	text := lines[line-1]
	indent := text[:len(text)-len(bytes.TrimLeft(text, " \t"))]
	at := d.position(line, len(indent)+1)

	switch {
	case e.anchor != "":
		return Problemf(d.offset(bytes.Index(d.Text, []byte("*"+e.anchor))),
			"an alias has no anchor above it in this document; define the anchor, or quote a value that starts with *")
	case e.controlCharacter:
		return Problemf(d.offset(bytes.IndexFunc(d.Text, isForbidden)), "has a control character; remove it, and save the file as UTF-8")
	case e.tooDeep:
		return &Problem{Location: at, Message: tooDeep}
	case e.inFlow && flowVariable.Match(text):
		return Problemf(at, "a ${…} variable inside {…} or […] is not valid YAML; quote it, or substitute the variables first, as with envsubst")
	case goTemplate.Match(d.Text):
		return Problemf(at, "invalid YAML (%s), with what looks like a {{ template }}; render it and pipe the result into `usher check -`", e.cause)
	case bytes.ContainsRune(indent, '\t'):
		return Problemf(at, "is indented with a tab, which YAML forbids; use spaces")
	case bytes.HasPrefix(text, []byte("```")):
		return Problemf(at, "has a Markdown code fence; remove this line")
	case bytes.ContainsRune(bytes.Join(lines[max(line-2, 0):line], nil), '\u00a0'):
		return Problemf(at, "has a no-break space (U+00A0) on this line or the one above; replace it with a plain space")
	case bytes.HasPrefix(text, []byte("%")):
		return Problemf(at, "kubectl does not read %% directives; remove this line")
	}
	return Problemf(at, "invalid YAML (%s); check the indentation, colons and quotes here", e.cause)
}

// errorLine returns the line to fix. The parser names the line where the enclosing construct
// starts, which suits only an unfinished one; its older version names where it got stuck.
func (d *Document) errorLine(e syntaxError) int {
	if !e.unfinished {
		if err := yaml11.Unmarshal(d.Text, &struct{}{}); err != nil && parseSyntaxError(err).cause == e.cause {
			e = parseSyntaxError(err)
		}
	}
	line := max(e.line, 1)
	if starts := parserLines(d.Text); starts != nil {
		return starts[min(line, len(starts))-1].Line
	}
	return line
}

func (d *Document) offset(i int) Location { return d.Start.after(d.Text[:max(i, 0)]) }

func isForbidden(r rune) bool {
	return unicode.IsControl(r) && !strings.ContainsRune("\t\r\n\u0085", r)
}
