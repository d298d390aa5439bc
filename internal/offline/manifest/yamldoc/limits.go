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

	// Aliases may add a multiple of its size to a document. On top of that, the documents of a file
	// share an allowance, so that a small file can use aliases freely.
	aliasFactor       = 10
	allowanceFactor   = 100
	maxAliasAllowance = 256 << 10
	// maxAliasBytes is the most that they may add to one document. An API server takes no larger request.
	maxAliasBytes = 3 << 20
)

var tooDeep = fmt.Sprintf("is nested more than %d levels deep; flatten it", maxDepth)

// CheckLimits refuses YAML that is too large, too deep or expands too far, before it is given to
// a library that has no limits. Other mistakes are left for that library to find.
func CheckLimits(file string, data []byte) *Problem {
	whole := Document{Start: Location{file, 1, 1}}
	if len(data) > maxDocumentBytes {
		return Problemf(whole.Start, "is larger than the %d MiB that a kustomization may use; split it", maxDocumentBytes>>20)
	}
	m := newMeter(len(data), 0)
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

// newMeter returns the meter for size bytes of text, which shares its allowance with other text of its file.
func newMeter(size, otherBytes int) *meter {
	total := int64(max(size+otherBytes, 1))
	allowance := int(min(allowanceFactor*total, maxAliasAllowance) * int64(size) / total)
	return &meter{left: min(aliasFactor*size+allowance, maxAliasBytes)}
}

// shareAllowance keeps a file from gaining allowance for its aliases by being cut into many documents.
func shareAllowance(documents []*Document) {
	var sharing []*Document
	total := 0
	for _, d := range documents {
		if bytes.IndexByte(d.Text, '&') >= 0 && bytes.IndexByte(d.Text, '*') >= 0 {
			sharing, total = append(sharing, d), total+len(d.Text)
		}
	}
	for _, d := range sharing {
		d.otherAliasingBytes = total - len(d.Text)
	}
}

// meter refuses a tree that is too deep or too large once its aliases are followed, or that
// contains itself. Whatever walks a tree relies on its having passed.
type meter struct {
	// left is how many bytes aliases may still add.
	left int
	// alias is the outermost alias being followed, which is the one to blame.
	alias *yaml.Node
}

func (m *meter) visit(n *yaml.Node, depth int) *nodeProblem {
	if m.alias != nil {
		m.left -= len(n.Value) + 2
	}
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
