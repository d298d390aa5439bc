package yamldoc

import (
	"bytes"
	"fmt"

	"go.yaml.in/yaml/v3"
)

const (
	maxDocumentBytes = 64 << 20
	maxDepth         = 1000
	maxSourceLine    = 240

	// Aliases may grow a document by a fixed allowance, so that a small one can use them
	// freely, plus a multiple of its size.
	aliasAllowance   = 64 << 10
	aliasFactor      = 100
	maxExpandedBytes = 2 * maxDocumentBytes
)

var tooDeep = fmt.Sprintf("is nested more than %d levels deep; flatten it", maxDepth)

// CheckLimits refuses YAML that is too large, too deep or expands too far, before it is given to
// a library that has no limits. Other mistakes are left for that library to find.
func CheckLimits(file string, data []byte) *Problem {
	whole := Document{Start: Location{file, 1, 1}}
	if len(data) > maxDocumentBytes {
		return Problemf(whole.Start, "is larger than the %d MiB that a kustomization may use; split it", maxDocumentBytes>>20)
	}
	m := newMeter(len(data))
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var root yaml.Node
		if decoder.Decode(&root) != nil {
			return nil
		}
		if p := m.visit(&root, -1); p != nil {
			return whole.report(p)
		}
	}
}

func newMeter(sourceBytes int) *meter {
	return &meter{left: min(aliasAllowance+aliasFactor*sourceBytes, maxExpandedBytes)}
}

// meter refuses a tree that is too deep or too large once its aliases are followed, or that
// contains itself. Whatever walks a tree relies on its having passed.
type meter struct {
	left int
	// alias is the outermost alias being followed, which is the one to blame.
	alias *yaml.Node
}

func (m *meter) visit(n *yaml.Node, depth int) *nodeProblem {
	m.left -= len(n.Value) + 2
	if m.left < 0 || depth > maxDepth {
		if m.alias == nil && depth > maxDepth {
			return &nodeProblem{n, tooDeep}
		}
		if m.alias != nil {
			n = m.alias
		}
		return &nodeProblem{n, "aliases expand too far, or an anchor contains itself; write the values out"}
	}
	if n.Kind == yaml.AliasNode {
		if m.alias == nil {
			m.alias = n
			defer func() { m.alias = nil }()
		}
		return m.visit(n.Alias, depth)
	}
	for _, child := range n.Content {
		if problem := m.visit(child, depth+1); problem != nil {
			return problem
		}
	}
	return nil
}
