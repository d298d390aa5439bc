package yamldoc

import (
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// Node is a value in a document, with its aliases and merge keys resolved. The zero Node is a value
// that does not exist: it has no content and no location.
type Node struct {
	document *Document
	// mark is what a finding points at: the key of a field, and otherwise the value's first key.
	mark, value *yaml.Node
	// fields are a mapping's, up to badKey if there is one.
	fields fields
	badKey *nodeProblem
}

func (d *Document) node(mark, value *yaml.Node) Node {
	n := Node{document: d, mark: mark, value: unalias(value)}
	if n.IsMapping() {
		n.fields, n.badKey = readFields(n.value)
	}
	return n
}

// Exists reports whether there is a value, even a null.
func (n Node) Exists() bool { return n.value != nil }

// IsMapping reports whether n has fields.
func (n Node) IsMapping() bool { return n.Exists() && n.value.Kind == yaml.MappingNode }

// IsSequence reports whether n is a list.
func (n Node) IsSequence() bool { return n.Exists() && n.value.Kind == yaml.SequenceNode }

// IsNull reports whether n is a null, or was left empty.
func (n Node) IsNull() bool { return n.scalar().kind == nullScalar }

// Text returns the string at n, or "" if n is anything else.
func (n Node) Text() string {
	if s := n.scalar(); s.kind == stringScalar {
		return s.text
	}
	return ""
}

func (n Node) scalar() (s scalar) {
	if n.Exists() && n.value.Kind == yaml.ScalarNode {
		s, _ = readScalar(n.value) // JSON reports a bad tag.
	}
	return s
}

// Get returns a field of a mapping.
func (n Node) Get(name string) Node {
	if i := n.fields.find(name); i >= 0 {
		return n.document.node(n.fields[i].key, n.fields[i].value)
	}
	return Node{}
}

// KeyProblem returns what is wrong with a mapping's own keys. Get finds only the fields above it.
func (n Node) KeyProblem() *Problem { return n.document.report(n.badKey) }

// With returns the mapping with a string as its first field.
func (n Node) With(name, text string) Node {
	value := &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: text}
	n.fields = append(fields{{name: name, key: n.mark, value: value}}, n.fields...)
	return n
}

// Without returns the mapping without a field.
func (n Node) Without(name string) Node {
	n.fields = slices.DeleteFunc(slices.Clone(n.fields), func(f field) bool { return f.name == name })
	return n
}

// Elements returns the elements of a list.
func (n Node) Elements() (elements []Node) {
	if n.IsSequence() {
		for _, element := range n.value.Content {
			elements = append(elements, n.document.node(firstKey(element), element))
		}
	}
	return elements
}

// Follow returns the deepest part of path that n has, which may be n itself.
func (n Node) Follow(path fieldpath.Path) Node {
	for _, step := range path {
		var next Node
		if name, ok := step.Key(); ok {
			next = n.Get(name)
		} else if i, ok := step.Index(); ok && n.IsSequence() && i < len(n.value.Content) {
			next = n.document.node(firstKey(n.value.Content[i]), n.value.Content[i])
		}
		if !next.Exists() {
			break
		}
		n = next
	}
	return n
}

// PathTo returns the path from n to a value below it, or nil if there is none.
func (n Node) PathTo(inner Node) fieldpath.Path {
	var find func(Node, fieldpath.Path) fieldpath.Path
	find = func(at Node, path fieldpath.Path) (found fieldpath.Path) {
		if at.Location() == inner.Location() && at.value.Kind == inner.value.Kind && at.value.Value == inner.value.Value {
			return path
		}
		for i := 0; i < len(at.fields) && found == nil; i++ {
			found = find(at.document.node(at.fields[i].key, at.fields[i].value), path.Child(at.fields[i].name))
		}
		for i, element := range at.Elements() {
			if found == nil {
				found = find(element, path.At(i))
			}
		}
		return found
	}
	return find(n, fieldpath.Path{})
}

// FieldsNamed returns each field of a name below n.
func (n Node) FieldsNamed(name string) (found []Node) {
	if n.Exists() {
		walk(n.value, func(below *yaml.Node) {
			if below.Kind == yaml.MappingNode {
				if field := n.document.node(below, below).Get(name); field.Exists() {
					found = append(found, field)
				}
			}
		})
	}
	return found
}

// Search returns the first key or scalar below n that is written as text.
func (n Node) Search(text string) (found Node) {
	walk(n.value, func(below *yaml.Node) {
		if !found.Exists() && below.Kind == yaml.ScalarNode && below.Value == text {
			found = n.document.node(below, below)
		}
	})
	return found
}

// Definition returns n located where its value is written, not at the key or alias that leads to it.
func (n Node) Definition() Node {
	n.mark = firstKey(n.value)
	return n
}

// Location returns the place that a finding about n points at.
func (n Node) Location() Location { return n.document.place(n.mark) }
