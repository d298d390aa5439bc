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
	parserError   = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
	// grammarError matches the causes whose line the library counts from 0.
	grammarError = regexp.MustCompile(`^did not find expected (key|node content|'-'|',' or|<document start>)|^found undefined tag handle`)
	flowVariable = regexp.MustCompile(`(?:^|[\s,\[{])[^\s,\[{"']*\$\{`)
	goTemplate   = regexp.MustCompile(`(?m)(?:^|[:-] )[ \t]*\{\{`)
)

// syntaxProblem explains an error of the YAML parser. Its causes are fixed texts, except for
// the name of an unknown anchor, which could be a password that starts with a star.
func (d *Document) syntaxProblem(err error) *Problem {
	line, cause := d.errorLine(err)
	lines := bytes.SplitN(d.Text, newline, line+1)
	line = min(line, len(lines))
	if line > 1 && line == len(lines) && len(lines[line-1]) == 0 {
		line--
	}
	text := lines[line-1]
	indent := text[:len(text)-len(bytes.TrimLeft(text, " \t"))]
	at := d.position(line, len(indent)+1)

	if anchor := unknownAnchor.FindStringSubmatch(cause); anchor != nil {
		return Problemf(d.offset(bytes.Index(d.Text, []byte("*"+anchor[1]))),
			"an alias has no anchor above it in this document; define the anchor, or quote a value that starts with *")
	}
	switch {
	case strings.HasPrefix(cause, "control characters"):
		return Problemf(d.offset(bytes.IndexFunc(d.Text, isForbidden)), "has a control character; remove it, and save the file as UTF-8")
	case strings.HasPrefix(cause, "exceeded max depth"):
		return &Problem{at, tooDeep}
	case strings.HasPrefix(cause, "did not find expected ',' or") && flowVariable.Match(text):
		return Problemf(at, "a ${…} variable inside {…} or […] is not valid YAML; quote it, or substitute the variables first, as with envsubst")
	case goTemplate.Match(d.Text):
		return Problemf(at, "invalid YAML (%s), with what looks like a {{ template }}; render it and pipe the result into `usher check -`", cause)
	case bytes.ContainsRune(indent, '\t'):
		return Problemf(at, "is indented with a tab, which YAML forbids; use spaces")
	case bytes.HasPrefix(text, []byte("```")):
		return Problemf(at, "has a Markdown code fence; remove this line")
	case bytes.ContainsRune(bytes.Join(lines[max(line-2, 0):line], nil), '\u00a0'):
		return Problemf(at, "has a no-break space (U+00A0) on this line or the one above; replace it with a plain space")
	case bytes.HasPrefix(text, []byte("%")):
		return Problemf(at, "kubectl does not read %% directives; remove this line")
	}
	return Problemf(at, "invalid YAML (%s); check the indentation, colons and quotes here", cause)
}

// errorLine returns the line to fix. The parser names the line where the enclosing construct
// starts, which suits only an unfinished one; its older version names where it got stuck.
func (d *Document) errorLine(err error) (line int, cause string) {
	line, cause = splitError(err)
	if cause != "could not find expected ':'" && cause != "found unexpected end of stream" {
		if older := yaml11.Unmarshal(d.Text, &struct{}{}); older != nil {
			if stuck, same := splitError(older); same == cause {
				line = stuck
			}
		}
	}
	if grammarError.MatchString(cause) {
		line++
	}
	line = max(line, 1)
	if starts := parserLines(d.Text); starts != nil {
		line = starts[min(line, len(starts))-1].Line
	}
	return line, cause
}

func splitError(err error) (line int, cause string) {
	parts := parserError.FindStringSubmatch(err.Error())
	if parts == nil {
		return 0, "unreadable"
	}
	line, _ = strconv.Atoi(parts[1]) // No line means the first.
	return line, parts[2]
}

func (d *Document) offset(i int) Location { return d.Start.after(d.Text[:max(i, 0)]) }

func isForbidden(r rune) bool {
	return unicode.IsControl(r) && !strings.ContainsRune("\t\r\n\u0085", r)
}
