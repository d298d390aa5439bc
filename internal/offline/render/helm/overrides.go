package helm

import (
	"cmp"
	"encoding/json"
	"slices"

	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/strvals"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
)

// maxValuesDocuments bounds the merging, which copies what came before for each.
const maxValuesDocuments = 100

// ParseValues returns the values of each document in a text, which Helm lays over each other. With a problem come
// those before it. Without one there is at least one, which has no Node if it is empty.
func ParseValues(name string, data []byte) (all []Values, _ *yamldoc.Problem) {
	if len(data) > maxSettingsBytes {
		return nil, problemIn(name, "the values are larger than %d MiB; split them", maxSettingsBytes>>20)
	}
	for d := range yamldoc.All(name, data) {
		switch root, _, problem := d.Parse(); {
		case problem != nil:
			return all, problem
		case len(all) == maxValuesDocuments:
			return all, yamldoc.Problemf(d.Start, "the values are in more than %d documents; join them", maxValuesDocuments)
		case root.IsNull():
			all = append(all, Values{})
		default:
			all = append(all, Values{Node: root})
		}
	}
	if len(all) == 0 {
		return []Values{{}}, nil
	}
	return all, nil
}

// overrides returns the values that are laid over the chart's. With ReplaceDefaults it changes the chart's too.
func (r *rendering) overrides(root *chartv2.Chart) (map[string]any, *yamldoc.Problem) {
	merged := map[string]any{}
	for _, node := range r.Release.Values {
		if !node.Exists() {
			continue
		}
		encoded, problem := node.JSON()
		if problem != nil {
			return nil, problem
		}
		var values map[string]any
		if json.Unmarshal(encoded, &values) != nil {
			at, _ := value{node.Node, valueSource{root: func() yamldoc.Node { return node.Node }, locate: node.Locate}}.show()
			return nil, r.refusal(at, "a chart's values must be a mapping", "write them as keys and values")
		}
		merged = loader.MergeMaps(merged, values)
	}
	for _, setting := range r.Set {
		if setting.apply(merged) != nil {
			return nil, r.refusal(cmp.Or(setting.At, r.At), "Helm cannot set this value", "write its name as for --set, such as a.b[0].c")
		}
	}
	if !r.ReplaceDefaults {
		return merged, nil
	}
	// The subcharts keep their defaults, and only an override can remove one of those with a null.
	root.Values = merged
	forSubcharts := map[string]any{}
	for _, d := range root.Metadata.Dependencies {
		if values, ok := merged[cmp.Or(d.Alias, d.Name)]; ok {
			forSubcharts[cmp.Or(d.Alias, d.Name)] = values
		}
	}
	return forSubcharts, nil
}

func (s Setting) apply(values map[string]any) error {
	switch {
	case s.Literal:
		return strvals.ParseLiteralInto(s.Assignment, values)
	case s.AsString:
		return strvals.ParseIntoString(s.Assignment, values)
	}
	return strvals.ParseInto(s.Assignment, values)
}

// givenSources returns where the release's own values are written.
func (r *rendering) givenSources() (sources valueSources) {
	for _, setting := range slices.Backward(r.Set) {
		locate := func(fieldpath.Path) (yamldoc.Location, string) { return cmp.Or(setting.At, r.At), "" }
		sources = append(sources, valueSource{root: setting.node, locate: locate})
	}
	for _, given := range slices.Backward(r.Release.Values) {
		sources = append(sources, valueSource{root: func() yamldoc.Node { return given.Node }, locate: given.Locate, isGiven: true})
	}
	return sources
}

// node returns the values that a setting gives by itself.
func (s Setting) node() yamldoc.Node {
	values := map[string]any{}
	_ = s.apply(values)                // It has been applied once.
	encoded, _ := json.Marshal(values) // It holds only what JSON can.
	return yamldoc.First("--set", encoded).Root()
}
