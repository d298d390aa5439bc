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
	// isGiven is set for the values of the release, and not of a chart.
	isGiven bool
	// locate is as for Values.
	locate func(fieldpath.Path) (yamldoc.Location, string)
}

// value is a place in a valueSource.
type value struct {
	yamldoc.Node
	source valueSource
}

// show returns the value's place, and its line if that can reveal no secret.
func (v value) show() (yamldoc.Location, string) {
	at, line := v.Show()
	if v.source.locate != nil {
		at, line = v.source.locate(v.source.root().PathTo(v.Node))
	}
	// Values do not say which of them are secret, so a line with several is not shown.
	if strings.ContainsAny(line, "{[") && strings.Count(line, ":")+strings.Count(line, ",") > 1 {
		line = ""
	}
	return at, line
}

// scopes lists a chart and then its subcharts. above are the sources that override its own values.
func (r *rendering) scopes(chart *chartv2.Chart, values map[string]any, above valueSources) []scope {
	sources := above
	if !chart.IsRoot() || !r.ReplaceDefaults {
		sources = append(slices.Clip(above), valueSource{root: r.defaults(chart)})
	}
	all := []scope{{chart, values, sources}}
	for _, sub := range chart.Dependencies() {
		inherited := slices.Clone(sources)
		for i := range inherited {
			inherited[i].prefix = inherited[i].prefix.Child(sub.Name())
		}
		subValues, _ := values[sub.Name()].(map[string]any)
		all = append(all, r.scopes(sub, subValues, inherited)...)
	}
	return all
}

// defaults returns a function that gives the root of a chart's values.yaml, parsed when it is first needed.
func (r *rendering) defaults(chart *chartv2.Chart) func() yamldoc.Node {
	for _, f := range chart.Raw {
		if f.Name == valuesFile {
			return sync.OnceValue(func() yamldoc.Node { return r.parse(f.Data) })
		}
	}
	return func() yamldoc.Node { return yamldoc.Node{} }
}

// find returns where the value at path is written. Each source that has it gives a node, or with a
// [*] one for each element.
func (sources valueSources) find(path fieldpath.Path) (found []value) {
	for _, source := range sources {
		root, shortest := source.root(), len(source.prefix)
		if len(path) > 0 && path[:1].String() == "global" {
			shortest = 0
		}
		for length := shortest; length <= len(source.prefix); length++ {
			for _, node := range descend(root, slices.Concat(source.prefix[:length], path)) {
				found = append(found, value{node, source})
			}
		}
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
func (sources valueSources) setter(references []fieldpath.Path, path fieldpath.Path, field yamldoc.Node) value {
	want := canonical(field)
	if want == "" {
		return value{}
	}
	var parts []value
	for _, reference := range references {
		for i, node := range sources.find(reference) {
			if found := holder(node.Node, path, want); found.Exists() {
				return value{found, node.source}
			}
			isNew := !slices.ContainsFunc(parts, func(part value) bool { return part.Location() == node.Location() })
			if text := node.Text(); i == 0 && isNew && text != "" && strings.Contains(field.Text(), text) {
				parts = append(parts, node)
			}
		}
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return value{}
}

// namesake returns the only one of the release's own values that has a field's name and content. It is for a chart whose
// helpers pass values on so that their path is lost.
func (sources valueSources) namesake(path fieldpath.Path, field yamldoc.Node) value {
	var found []value
	if len(path) == 0 || field.IsMapping() {
		return value{}
	}
	name, _ := path[len(path)-1].Key()
	for _, source := range sources {
		if source.isGiven {
			for _, node := range source.root().FieldsNamed(name) {
				if canonical(node) == canonical(field) {
					found = append(found, value{node, source})
				}
			}
		}
	}
	if len(found) != 1 {
		return value{}
	}
	return found[0]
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
