package yamldoc

import (
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"
)

// field is an entry of a mapping. Its value is never an alias.
type field struct {
	name       string
	key, value *yaml.Node
	// written is set once the mapping itself, and not a merge, has given the name.
	written bool
}

// fields are a mapping's entries after merging, with each name once.
type fields []field

func (fs fields) find(name string) int {
	return slices.IndexFunc(fs, func(f field) bool { return f.name == name })
}

// readFields resolves a mapping as kubectl does. Unlike in the YAML specification, a merge key
// overrides the keys above it. With a problem come the fields before it.
func readFields(n *yaml.Node) (fields, *nodeProblem) {
	set := fieldSet{fields: make(fields, 0, len(n.Content)/2)}
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, value := n.Content[i], unalias(n.Content[i+1])
		if key.Kind == yaml.ScalarNode && key.Value == "<<" && key.Tag == "!!merge" {
			if problem := set.merge(key, value); problem != nil {
				return set.fields, problem
			}
			continue
		}
		name, problem := readKey(key)
		if problem != nil {
			return set.fields, problem
		}
		if !set.put(field{name, key, value, true}) {
			return set.fields, duplicate(key, name)
		}
	}
	return set.fields, nil
}

var plainName = regexp.MustCompile(`^[\w./-]{1,63}$`)

func duplicate(key *yaml.Node, name string) *nodeProblem {
	if !plainName.MatchString(name) {
		// Odd text may be a value that lost its indentation.
		return &nodeProblem{key, "duplicate key; remove one of the two"}
	}
	if name == "apiVersion" || name == "kind" {
		return &nodeProblem{key, `duplicate key "` + name + `"; put --- between objects, or remove one of the two`}
	}
	return &nodeProblem{key, `duplicate key "` + name + `"; remove one of the two`}
}

type fieldSet struct {
	fields fields
	// index exists only for large mappings; a search is faster in the usual ones.
	index map[string]int
}

const indexFrom = 16

// put adds or overrides a field. It refuses one that the mapping writes for the second time.
func (s *fieldSet) put(f field) bool {
	i := -1
	if s.index == nil {
		i = s.fields.find(f.name)
	} else if known, ok := s.index[f.name]; ok {
		i = known
	}
	if i >= 0 {
		if f.written && s.fields[i].written {
			return false
		}
		f.written = f.written || s.fields[i].written
		s.fields[i] = f
		return true
	}
	s.fields = append(s.fields, f)
	if s.index != nil {
		s.index[f.name] = len(s.fields) - 1
	} else if len(s.fields) == indexFrom {
		s.index = make(map[string]int, cap(s.fields))
		for i := range s.fields {
			s.index[s.fields[i].name] = i
		}
	}
	return true
}

func (s *fieldSet) merge(key, value *yaml.Node) *nodeProblem {
	sources := []*yaml.Node{value}
	if value.Kind == yaml.SequenceNode {
		sources = value.Content
	}
	for _, source := range slices.Backward(sources) {
		source = unalias(source)
		if source.Kind != yaml.MappingNode {
			return &nodeProblem{key, "<< merges only mappings; give it an alias of one, or a list of such aliases"}
		}
		merged, problem := readFields(source)
		if problem != nil {
			return problem
		}
		for _, entry := range merged {
			entry.written = false
			s.put(entry)
		}
	}
	return nil
}

func unalias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// firstKey returns the node that a finding about n points at.
func firstKey(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.MappingNode && len(n.Content) > 0 {
		return n.Content[0]
	}
	return n
}
