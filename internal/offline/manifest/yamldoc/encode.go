package yamldoc

import (
	"bytes"
	"sync"

	"go.yaml.in/yaml/v3"
)

// encoder writes a tree straight to JSON, with no maps in between.
type encoder struct{ out []byte }

var encoders = sync.Pool{New: func() any { return &encoder{} }}

// JSON returns the compact form of what kubectl would make of n, which must exist.
func (n Node) JSON() ([]byte, *Problem) {
	e := encoders.Get().(*encoder)
	defer encoders.Put(e)
	e.out = e.out[:0]
	problem := n.badKey
	if !n.IsMapping() {
		problem = e.value(n.value)
	} else if problem == nil {
		problem = e.object(n.fields)
	}
	if problem != nil {
		return nil, n.document.report(problem)
	}
	return bytes.Clone(e.out), nil
}

func (e *encoder) value(n *yaml.Node) *nodeProblem {
	switch n.Kind {
	case yaml.MappingNode:
		fs, problem := readFields(n)
		if problem != nil {
			return problem
		}
		return e.object(fs)
	case yaml.SequenceNode:
		return e.array(n.Content)
	}
	s, problem := readScalar(n)
	switch s.kind {
	case stringScalar:
		e.quote(s.text)
	case infiniteScalar:
		return &nodeProblem{n, "JSON has no infinity or NaN; quote the value"}
	default:
		e.out = append(e.out, s.text...)
	}
	return problem
}

func (e *encoder) object(fs fields) *nodeProblem {
	e.out = append(e.out, '{')
	for i, entry := range fs {
		if i > 0 {
			e.out = append(e.out, ',')
		}
		e.quote(entry.name)
		e.out = append(e.out, ':')
		if problem := e.value(entry.value); problem != nil {
			return problem
		}
	}
	e.out = append(e.out, '}')
	return nil
}

func (e *encoder) array(elements []*yaml.Node) *nodeProblem {
	e.out = append(e.out, '[')
	for i, element := range elements {
		if i > 0 {
			e.out = append(e.out, ',')
		}
		if problem := e.value(unalias(element)); problem != nil {
			return problem
		}
	}
	e.out = append(e.out, ']')
	return nil
}

// quote writes text, which is valid UTF-8, as a JSON string.
func (e *encoder) quote(text string) {
	const hex = "0123456789abcdef"
	out := append(e.out, '"')
	for i := range len(text) {
		switch c := text[i]; {
		case c == '"' || c == '\\':
			out = append(out, '\\', c)
		case c == '\n':
			out = append(out, '\\', 'n')
		case c < ' ':
			out = append(out, '\\', 'u', '0', '0', hex[c>>4], hex[c&0xf])
		default:
			out = append(out, c)
		}
	}
	e.out = append(out, '"')
}
