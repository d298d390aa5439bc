package manifest

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

const (
	mebibyte = 1 << 20

	maxFileBytes      = 256 * mebibyte
	maxDocumentBytes  = 64 * mebibyte
	maxDepth          = 1000
	maxKustomizations = 10000
	maxSourceLine     = 240

	// Aliases may grow a document by a fixed allowance, so that a small one can use them
	// freely, plus a multiple of its size.
	aliasAllowance   = 64 << 10
	aliasFactor      = 100
	maxExpandedBytes = 2 * maxDocumentBytes
)

var tooDeep = fmt.Sprintf("is nested more than %d levels deep; flatten it", maxDepth)

// checkExpansion refuses a tree that is too deep or too large once its aliases are followed,
// or that contains itself. Whatever walks a tree relies on this having passed.
func checkExpansion(root *yaml.Node, sourceBytes int) *flaw {
	return newMeter(sourceBytes).visit(root, 0)
}

func newMeter(sourceBytes int) *meter {
	return &meter{left: min(aliasAllowance+aliasFactor*sourceBytes, maxExpandedBytes)}
}

type meter struct {
	left int
	// alias is the outermost alias being followed, which is the one to blame.
	alias *yaml.Node
}

func (m *meter) visit(n *yaml.Node, depth int) *flaw {
	m.left -= len(n.Value) + 2
	if m.left < 0 || depth > maxDepth {
		if m.alias == nil && depth > maxDepth {
			return &flaw{n, tooDeep}
		}
		if m.alias != nil {
			n = m.alias
		}
		return &flaw{n, "aliases expand too far, or an anchor contains itself; write the values out"}
	}
	if n.Kind == yaml.AliasNode {
		if m.alias == nil {
			m.alias = n
			defer func() { m.alias = nil }()
		}
		return m.visit(n.Alias, depth)
	}
	for _, child := range n.Content {
		if f := m.visit(child, depth+1); f != nil {
			return f
		}
	}
	return nil
}
