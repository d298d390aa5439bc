package yamldoc

import (
	"bytes"

	"go.yaml.in/yaml/v3"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// Hide keeps Show from giving any line of the value at path. It must be called before Root or Show.
func (d *Document) Hide(path fieldpath.Path) { d.confidential = append(d.confidential, path) }

// confidentialLines returns the lines that hold any part of a hidden value, including what it
// takes from an anchor, or of a Secret that another object embeds.
func (l *listing) confidentialLines() map[int]bool {
	secret := nodeSet{}
	for _, path := range l.root.document.confidential {
		secret.add(l.root.Follow(path).value)
	}
	walk(l.root.value, func(n *yaml.Node) {
		if n.Kind != yaml.MappingNode {
			return
		}
		// A reference to a Secret has its kind too, but no data.
		if v := l.root.document.node(n, n); v.Get("kind").Text() == "Secret" && (v.Get("data").Exists() || v.Get("stringData").Exists()) {
			secret.add(n)
		}
	})
	if len(secret) == 0 {
		return nil
	}
	hidden := map[int]bool{}
	previous := l.root.value
	walk(l.root.value, func(n *yaml.Node) {
		// Nodes have no end, but a value may run on into the line where the next node starts.
		runsOn := secret[previous] && previous.Line < n.Line && !l.startsLine(n)
		if secret[n] || runsOn {
			hidden[n.Line] = true
		}
		previous = n
	})
	return hidden
}

func (l *listing) startsLine(n *yaml.Node) bool {
	if n.Line > len(l.lines) {
		return false
	}
	line := l.lines[n.Line-1]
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
