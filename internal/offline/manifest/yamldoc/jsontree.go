package yamldoc

import (
	"bytes"
	"encoding/json"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// jsonTree turns valid JSON into the tree that YAML gets. The YAML parser cannot do it: it
// refuses some of JSON's escapes and long keys. encoding/json keeps no positions.
func jsonTree(text []byte) *yaml.Node {
	s := jsonScanner{rest: text, line: 1, column: 1}
	return s.value()
}

type jsonScanner struct {
	rest         []byte
	line, column int
}

// value returns the next value, or nil at the end of an object or array.
func (s *jsonScanner) value() *yaml.Node {
	for strings.IndexByte(" \t\r\n,:", s.rest[0]) >= 0 {
		s.column++
		if s.rest[0] == '\n' {
			s.line, s.column = s.line+1, 1
		}
		s.rest = s.rest[1:]
	}
	n := &yaml.Node{Kind: yaml.ScalarNode, Line: s.line, Column: s.column}
	switch s.rest[0] {
	case '}', ']':
		s.take(1)
		return nil
	case '{', '[':
		n.Kind = yaml.SequenceNode
		if s.take(1)[0] == '{' {
			n.Kind = yaml.MappingNode
		}
		for child := s.value(); child != nil; child = s.value() {
			n.Content = append(n.Content, child)
		}
	case '"':
		n.Style, n.Value = yaml.DoubleQuotedStyle, s.quoted()
	default:
		length := bytes.IndexAny(s.rest, " \t\r\n,]}")
		if length < 0 {
			length = len(s.rest)
		}
		n.Value = string(s.take(length))
	}
	return n
}

func (s *jsonScanner) quoted() string {
	end, escaped := 1, false
	for ; s.rest[end] != '"'; end++ {
		if s.rest[end] == '\\' {
			end, escaped = end+1, true
		}
	}
	literal := s.take(end + 1)
	if !escaped {
		return string(literal[1:end])
	}
	var text string
	_ = json.Unmarshal(literal, &text) // The literal is known to be valid.
	return text
}

func (s *jsonScanner) take(n int) []byte {
	token := s.rest[:n]
	s.rest, s.column = s.rest[n:], s.column+utf8.RuneCount(token)
	return token
}
