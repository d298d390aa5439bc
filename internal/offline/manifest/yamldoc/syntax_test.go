package yamldoc

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	yaml11 "go.yaml.in/yaml/v2"
	"go.yaml.in/yaml/v3"
)

// An upgrade of either parser that rewords or renumbers one of its errors fails here.
func TestParsersStillWordTheirErrorsSo(t *testing.T) {
	for name, tt := range map[string]struct {
		text      string
		want      syntaxError
		olderLine int
	}{
		"scanner":        {"a: 1\nb: c: d\n", syntaxError{line: 2, cause: "mapping values are not allowed in this context"}, 2},
		"key":            {"x: 1\na:\n  b:\n    c: 1\n   d: 2\n", syntaxError{line: 3, cause: "did not find expected key"}, 5},
		"dash":           {"x: 1\na:\n  - b\n  c: 1\n", syntaxError{line: 3, cause: "did not find expected '-' indicator"}, 4},
		"content":        {"a: 1\nb: ]\n", syntaxError{line: 2, cause: "did not find expected node content"}, 2},
		"tag handle":     {"a: 1\nb: !c!d e\n", syntaxError{line: 2, cause: "found undefined tag handle"}, 2},
		"document start": {"%YAML 1.1\n[a]\n", syntaxError{line: 2, cause: "did not find expected <document start>"}, 2},
		"flow":           {"a: 1\nb: [${C}]\n", syntaxError{line: 2, cause: "did not find expected ',' or ']'", inFlow: true}, 2},
		"colon":          {"a: 1\nb\n\nc: 1\n", syntaxError{line: 2, cause: "could not find expected ':'", unfinished: true}, 4},
		"quote":          {"a: 1\nb: 'c\n", syntaxError{line: 2, cause: "found unexpected end of stream", unfinished: true}, 3},
		"anchor":         {"a: *b\n", syntaxError{cause: "unknown anchor 'b' referenced", anchor: "b"}, 0},
		"control":        {"a: \x1b\n", syntaxError{cause: "control characters are not allowed", controlCharacter: true}, 0},
		"depth":          {strings.Repeat("[", 20000), syntaxError{cause: "exceeded max depth of 10000", tooDeep: true}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			older := tt.want
			older.line = tt.olderLine
			got := []syntaxError{
				parseSyntaxError(yaml.Unmarshal([]byte(tt.text), &yaml.Node{})),
				parseSyntaxError(yaml11.Unmarshal([]byte(tt.text), &struct{}{})),
			}
			if diff := cmp.Diff([]syntaxError{tt.want, older}, got, cmp.AllowUnexported(syntaxError{})); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestOnlyDepthIsBlamedOnDepth(t *testing.T) {
	const start = `{"a":`
	atLimit := start + strings.Repeat("[", 9999)
	for name, tt := range map[string]struct {
		text string
		want bool
	}{
		"one array too many":          {atLimit + "[", true},
		"one object too many":         {atLimit + "1, {", true},
		"a letter at the limit":       {atLimit + "x", false},
		"no comma at the limit":       {atLimit + "1 [", false},
		"a bracket for a key":         {start + `1, {`, false},
		"a bracket in a number":       {start + `-[`, false},
		"a bracket in a word":         {start + `n{`, false},
		"a bracket after a backslash": {start + `"\[`, false},
	} {
		t.Run(name, func(t *testing.T) {
			_, _, problem := Split("a", []byte(tt.text))[0].Parse()
			if problem == nil || (problem.Message == tooDeep) != tt.want {
				t.Errorf("got %v", problem)
			}
		})
	}
}
