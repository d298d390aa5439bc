package helm

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"sync"

	chartv2 "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
)

// scope is the chart or a subchart in a release, with the values that its templates see.
type scope struct {
	chart   *chartv2.Chart
	values  map[string]any
	sources valueSources
}

// valueSources are the places where a chart's values are written, the one that wins first.
type valueSources []valueSource

type valueSource struct {
	root func() yamldoc.Node
	// prefix leads to a subchart's values in those of a chart above it.
	prefix fieldpath.Path
}

func givenSources(nodes []yamldoc.Node) (sources valueSources) {
	for _, node := range slices.Backward(nodes) {
		sources = append(sources, valueSource{root: func() yamldoc.Node { return node }})
	}
	return sources
}

// scopes lists a chart and then its subcharts. above are the sources that override its own values.
func (c *Chart) scopes(chart *chartv2.Chart, values map[string]any, above valueSources) []scope {
	sources := append(slices.Clip(above), valueSource{root: c.document(chart, valuesFile)})
	all := []scope{{chart, values, sources}}
	for _, sub := range chart.Dependencies() {
		inherited := slices.Clone(sources)
		for i := range inherited {
			inherited[i].prefix = inherited[i].prefix.Child(sub.Name())
		}
		subValues, _ := values[sub.Name()].(map[string]any)
		all = append(all, c.scopes(sub, subValues, inherited)...)
	}
	return all
}

// document returns a function that gives the root of one of a chart's files, parsed when it is first needed.
func (c *Chart) document(chart *chartv2.Chart, file string) func() yamldoc.Node {
	for _, f := range chart.Raw {
		if f.Name == file {
			name, data := c.nameOf(f.Data), f.Data
			return sync.OnceValue(func() yamldoc.Node {
				if d := yamldoc.First(name, data); d != nil {
					return d.Root()
				}
				return yamldoc.Node{}
			})
		}
	}
	return func() yamldoc.Node { return yamldoc.Node{} }
}

// find returns where the value at path is written. Each source that has it gives a node, or with a
// [*] one for each element.
func (sources valueSources) find(path fieldpath.Path) (found []yamldoc.Node) {
	for _, source := range sources {
		if len(path) > 0 && path[:1].String() == "global" {
			for length := range len(source.prefix) {
				found = append(found, descend(source.root(), slices.Concat(source.prefix[:length], path))...)
			}
		}
		found = append(found, descend(source.root(), slices.Concat(source.prefix, path))...)
	}
	return found
}

// descend returns the nodes that are at the end of path.
func descend(node yamldoc.Node, path fieldpath.Path) (found []yamldoc.Node) {
	if !node.Exists() {
		return nil
	}
	if len(path) == 0 {
		return []yamldoc.Node{node}
	}
	if key, ok := path[0].Key(); ok {
		return descend(node.Get(key), path[1:])
	}
	index, isIndex := path[0].Index()
	for i, element := range node.Elements() {
		if !isIndex || i == index {
			found = append(found, descend(element, path[1:])...)
		}
	}
	return found
}

// setter returns the value that set a field, among those that the references lead to. It goes by
// content: a value that is the field or holds it, or else the only one that is a part of its text.
func (sources valueSources) setter(references []fieldpath.Path, path fieldpath.Path, field yamldoc.Node) yamldoc.Node {
	want := canonical(field)
	if want == "" {
		return yamldoc.Node{}
	}
	var parts []yamldoc.Node
	for _, reference := range references {
		for i, node := range sources.find(reference) {
			if found := holder(node, path, want); found.Exists() {
				return found
			}
			isNew := !slices.ContainsFunc(parts, func(part yamldoc.Node) bool { return part.Location() == node.Location() })
			if text := node.Text(); i == 0 && isNew && text != "" && strings.Contains(field.Text(), text) {
				parts = append(parts, node)
			}
		}
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return yamldoc.Node{}
}

// holder returns the part of a value that is at an end of path and has the wanted content.
func holder(value yamldoc.Node, path fieldpath.Path, want string) yamldoc.Node {
	for from := range len(path) + 1 {
		rest := slices.Clone(path[from:])
		candidates := descend(value, rest)
		if len(rest) > 0 && value.IsSequence() {
			// A template may have put elements of its own before those of the value.
			if _, isIndex := rest[0].Index(); isIndex {
				candidates = append(candidates, descend(value, slices.Concat(fieldpath.Path{}.Each(), rest[1:]))...)
			}
		}
		for _, candidate := range candidates {
			if canonical(candidate) == want {
				return candidate
			}
		}
	}
	return yamldoc.Node{}
}

// canonical returns a node's content with sorted keys, and a scalar's without quotes.
func canonical(node yamldoc.Node) string {
	var value any
	if encoded, problem := node.JSON(); problem != nil || json.Unmarshal(encoded, &value) != nil {
		return ""
	}
	encoded, _ := json.Marshal(value) // It was decoded from JSON.
	return string(bytes.Trim(encoded, `"`))
}
