package flux

import (
	"bytes"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/envsubst"
	"github.com/fluxcd/pkg/envsubst/parse"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/offline/render"
	"github.com/usher-k8s/usher/internal/text/clip"
	"github.com/usher-k8s/usher/internal/text/suggest"
)

const (
	substituteKey = "kustomize.toolkit.fluxcd.io/substitute"
	// maxSubstitutedBytes is more than an API server takes. The parser goes a level deeper for each of maxReferences.
	maxSubstitutedBytes = 8 << 20
	maxReferences       = 100000
	// maxUnset is how many of an object's unset variables are reported.
	maxUnset = 10
)

// derivation is a variable with an operator.
var derivation = regexp.MustCompile(`\$\{(\w+)[^\w}][^}]*\}`)

// substituteIn works on YAML as Flux does, so that a value of 2 or true is no string.
func (v *variables) substituteIn(o *manifest.Object) *manifest.Object {
	if !bytes.Contains(o.JSON, []byte("$")) {
		return o
	}
	if own := render.MetadataOf(o); own.Labels[substituteKey] == "disabled" || own.Annotations[substituteKey] == "disabled" {
		return o
	}
	failed := func(problem *yamldoc.Problem) *manifest.Object {
		changed := *o
		changed.Problems = append(slices.Clip(o.Problems), problem)
		return &changed
	}
	const escape = "write $${…} for a program's own, or annotate the object with " + substituteKey + ": disabled"
	text, _ := yaml.JSONToYAML(o.JSON) // It is valid JSON.
	if bytes.Count(text, []byte("$")) > maxReferences {
		return failed(yamldoc.Problemf(o.Location, "has more than %d variables; split it", maxReferences))
	}
	tree, err := parse.Parse(string(text))
	if err != nil {
		return failed(yamldoc.Denialf(locateText(o, "${"), "has a ${ that Flux cannot read; %s", escape))
	}
	u := usage{variables: v, unresolved: sets.New[string](), unset: sets.New[string]()}
	if u.size(tree.Root) > maxSubstitutedBytes {
		return failed(yamldoc.Problemf(o.Location, "may grow past %d MiB when its variables are substituted; shorten their values", maxSubstitutedBytes>>20))
	}
	substituted, _ := envsubst.Eval(string(text), u.value) // It parses, and value has every variable.
	if problem := yamldoc.CheckLimits("", []byte(substituted)); problem != nil {
		return failed(yamldoc.Problemf(o.Location, "once its variables are substituted: %s", problem.Message))
	}
	data, err := yaml.YAMLToJSON([]byte(substituted))
	if err != nil || !bytes.HasPrefix(data, []byte("{")) {
		return failed(yamldoc.Denialf(locateText(o, "${"), "is no longer valid YAML once its variables are substituted; put quotes into the value that has a special character"))
	}
	for _, reference := range derivation.FindAllSubmatch(text, -1) {
		if v.secret.Has(string(reference[1])) {
			value, _ := envsubst.Eval(string(reference[0]), u.value) // One that has others in it gives nothing.
			v.derived = append(v.derived, value)
		}
	}
	changed := o.WithJSON(data)
	changed.Unresolved = sets.List(u.unresolved.Difference(u.unset))
	for _, name := range sets.List(u.unset)[:min(len(u.unset), maxUnset)] {
		fix := "set it under postBuild, or give it a default; " + escape
		if nearest, ok := suggest.Nearest(name, slices.Sorted(maps.Keys(v.values))); ok {
			fix = "did you mean " + nearest + "?"
		}
		changed.Problems = append(slices.Clip(changed.Problems), yamldoc.Denialf(locateText(o, "${"+name), "the variable %s is not set; %s", clip.To(63, name), fix))
	}
	return changed
}

// usage is what one object makes of the variables.
type usage struct {
	*variables
	// unresolved stay in the object. Those that are unset are known to have no value in the cluster either.
	unresolved, unset sets.Set[string]
}

func (u usage) value(name string) (string, bool) {
	if u.unresolved.Has(name) {
		return "${" + name + "}", true
	}
	return u.values[name], true
}

// size notes the variables below a node, and returns a bound on the text that it makes and the work of making it.
func (u usage) size(node parse.Node) (size int) {
	switch node := node.(type) {
	case *parse.TextNode:
		return len(node.Value)
	case *parse.ListNode:
		for _, child := range node.Nodes {
			size += u.size(child)
		}
	case *parse.FuncNode:
		for _, argument := range node.Args {
			size += u.size(argument)
		}
		u.note(node)
		value, _ := u.value(node.Param)
		switch {
		case node.Name == "//":
			size *= len(value) + 1
		case strings.ContainsAny(node.Name, "#%") && len(node.Args) > 0:
			// Each prefix is tried in turn.
			size += len(value) * len(value) / 64
		}
		size += len(value)
	}
	return min(size, maxSubstitutedBytes+1)
}

func (u usage) note(f *parse.FuncNode) {
	_, isSet := u.values[f.Param]
	hasDefault := slices.Contains([]string{"-", "+", "=", "?"}, strings.TrimPrefix(f.Name, ":"))
	if u.used.Insert(f.Param); !hasDefault {
		u.needed.Insert(f.Param)
	}
	if u.unknown.Has(f.Param) || !isSet && !hasDefault {
		u.unresolved.Insert(f.Param)
	}
	if !isSet && !hasDefault && len(u.missing) == 0 {
		u.unset.Insert(f.Param)
	}
}

// locateText returns where the first field is that has some text.
func locateText(o *manifest.Object, text string) yamldoc.Location {
	var object any
	_ = json.Unmarshal(o.JSON, &object) // It is valid JSON.
	path, _ := findText(object, text, nil)
	at, _ := o.Locate(path)
	return at
}

func findText(value any, text string, at fieldpath.Path) (fieldpath.Path, bool) {
	switch value := value.(type) {
	case string:
		if strings.Contains(value, text) {
			return at, true
		}
	case []any:
		for i, element := range value {
			if found, ok := findText(element, text, at.At(i)); ok {
				return found, true
			}
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if found, ok := findText(value[key], text, at.Child(key)); ok {
				return found, true
			}
		}
	}
	return nil, false
}
