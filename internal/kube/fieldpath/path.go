// Package fieldpath reads and follows paths into JSON objects: a.b, a['b.c'], a[0] and a[*].
package fieldpath

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

const (
	keyStep  = -1
	eachStep = -2
)

// Step is one move along a path: to a key, to a list index, or to each element of a list.
type Step struct {
	key   string
	index int
}

// Key returns the key that the step leads to, if it is that kind of step.
func (s Step) Key() (string, bool) { return s.key, s.index == keyStep }

// Index returns the list index that the step leads to, if it is that kind of step.
func (s Step) Index() (int, bool) { return s.index, s.index >= 0 }

// Path leads from an object to a value in it. The empty path is the object itself.
type Path []Step

// Child returns the path to a key below p.
func (p Path) Child(key string) Path { return append(slices.Clip(p), Step{key, keyStep}) }

// At returns the path to an element of the list at p.
func (p Path) At(index int) Path { return append(slices.Clip(p), Step{index: index}) }

// Each returns the path to every element of the list at p.
func (p Path) Each() Path { return p.At(eachStep) }

// HasWildcard reports whether p has a [*].
func (p Path) HasWildcard() bool {
	return slices.Contains(p, Step{index: eachStep})
}

// Keys returns the names in p, or false if it goes into a list.
func (p Path) Keys() (keys []string, ok bool) {
	for _, step := range p {
		if step.index != keyStep {
			return nil, false
		}
		keys = append(keys, step.key)
	}
	return keys, true
}

// CutWildcard splits p after its last [*]. If it has none, before is empty.
func (p Path) CutWildcard() (before, after Path) {
	end := len(p)
	for end > 0 && p[end-1].index != eachStep {
		end--
	}
	return p[:end], p[end:]
}

// String gives the text that Parse reads as p.
func (p Path) String() string {
	var text strings.Builder
	for i, step := range p {
		switch {
		case step.index == eachStep:
			text.WriteString("[*]")
		case step.index >= 0:
			fmt.Fprintf(&text, "[%d]", step.index)
		case step.key == "" || plainLength(step.key) < len(step.key):
			fmt.Fprintf(&text, "['%s']", escaper.Replace(step.key))
		case i > 0:
			text.WriteString("." + step.key)
		default:
			text.WriteString(step.key)
		}
	}
	return text.String()
}

var escaper = strings.NewReplacer(`\`, `\\`, `'`, `\'`)

// MustParse is Parse for paths in the source code.
func MustParse(text string) Path {
	path, err := Parse(text)
	if err != nil {
		panic(err)
	}
	return path
}

// Parse reads a path. A leading dot, as in the fieldPath of a CRD rule, is accepted.
func Parse(text string) (Path, error) {
	var path Path
	rest := text
	if !strings.HasPrefix(rest, ".") && !strings.HasPrefix(rest, "[") {
		rest = "." + rest
	}
	for rest != "" {
		step, length, err := parseStep(rest)
		if err != nil {
			return nil, fmt.Errorf("%q is not a path: at character %d, %w", text, max(1, len(text)-len(rest)+1), err)
		}
		path, rest = append(path, step), rest[length:]
	}
	return path, nil
}

func parseStep(text string) (step Step, length int, err error) {
	switch {
	case text[0] == '.':
		n := plainLength(text[1:])
		if n == 0 {
			return step, 0, errors.New("expected a field name, as in spec.port")
		}
		return Step{text[1 : 1+n], keyStep}, 1 + n, nil
	case strings.HasPrefix(text, "[*]"):
		return Step{index: eachStep}, len("[*]"), nil
	case strings.HasPrefix(text, "['"), strings.HasPrefix(text, `["`):
		return parseQuoted(text)
	case text[0] == '[':
		digits, _, closed := strings.Cut(text[1:], "]")
		index, err := strconv.ParseUint(digits, 10, 31)
		if !closed || err != nil {
			return step, 0, errors.New("expected [0], [*] or ['key']")
		}
		return Step{index: int(index)}, len(digits) + len("[]"), nil
	}
	return step, 0, errors.New("expected . or [; quote a key with other characters, as in labels['example.com/team']")
}

func parseQuoted(text string) (step Step, length int, err error) {
	closing := text[1:2] + "]"
	var key strings.Builder
	for i := 2; i < len(text); i++ {
		if strings.HasPrefix(text[i:], closing) {
			return Step{key.String(), keyStep}, i + len(closing), nil
		}
		if text[i] == '\\' && i+1 < len(text) {
			i++
		}
		key.WriteByte(text[i])
	}
	return step, 0, fmt.Errorf("the key is not closed with %s", closing)
}

// plainLength is the length of the prefix of text that needs no quotes.
func plainLength(text string) int {
	end := strings.IndexFunc(text, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '_' && r != '-'
	})
	if end < 0 {
		return len(text)
	}
	return end
}

// Describe gives "path: message" for each of errs, whose Detail is a whole message.
func Describe(errs field.ErrorList) []string {
	lines := make([]string, len(errs))
	for i, err := range errs {
		lines[i] = err.Field + ": " + err.Detail
	}
	return lines
}
