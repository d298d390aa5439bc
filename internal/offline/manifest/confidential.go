package manifest

import (
	"bytes"

	"go.yaml.in/yaml/v3"
)

// confidentialLines returns the lines that hold any part of a Secret or of an encrypted object,
// including what it takes from an anchor, and a Secret that another object embeds.
func (o *outline) confidentialLines() map[int]bool {
	secret := nodeSet{}
	for _, route := range o.document.confidential {
		secret.add(follow(o.root, route).value)
	}
	walk(o.root, func(n *yaml.Node) {
		if stringOf(fieldsOf(n).get("kind")) == "Secret" && holdsData(n) {
			secret.add(n)
		}
	})
	if len(secret) == 0 {
		return nil
	}
	hidden := map[int]bool{}
	previous := o.root
	walk(o.root, func(n *yaml.Node) {
		// Nodes have no end, but a value may run on into the line where the next node starts.
		runsOn := secret[previous] && previous.Line < n.Line && !o.startsLine(n)
		if secret[n] || runsOn {
			hidden[n.Line] = true
		}
		previous = n
	})
	return hidden
}

// holdsData tells a Secret from a reference to one.
func holdsData(n *yaml.Node) bool {
	fs := fieldsOf(n)
	return fs.get("data") != nil || fs.get("stringData") != nil
}

func (o *outline) startsLine(n *yaml.Node) bool {
	if n.Line > len(o.lines) {
		return false
	}
	line := o.lines[n.Line-1]
	return len(line)-len(bytes.TrimLeft(line, " \t-")) >= n.Column-1
}

type nodeSet map[*yaml.Node]bool

// add puts in n and all that it contains or refers to.
func (s nodeSet) add(n *yaml.Node) {
	if n == nil || s[n] {
		return
	}
	s[n] = true
	s.add(n.Alias)
	for _, child := range n.Content {
		s.add(child)
	}
}

// walk visits the nodes in the order of the text. It does not follow aliases.
func walk(n *yaml.Node, visit func(*yaml.Node)) {
	visit(n)
	for _, child := range n.Content {
		walk(child, visit)
	}
}
