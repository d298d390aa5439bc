package argocd

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/offline/render"
)

const (
	maxParameterSets = 50000
	// maxNesting is how deep Argo CD lets generators combine others.
	maxNesting = 2
)

// parameters are those of one Application. Without Go templates they are strings, with dots in their names.
type parameters map[string]any

type generator struct {
	List *struct {
		Elements     []parameters   `json:"elements"`
		ElementsYAML string         `json:"elementsYaml"`
		Template     map[string]any `json:"template"`
	} `json:"list"`
	Git      *gitGenerator         `json:"git"`
	Matrix   *combination          `json:"matrix"`
	Merge    *combination          `json:"merge"`
	Selector *metav1.LabelSelector `json:"selector"`
}

type combination struct {
	Generators []map[string]any `json:"generators"`
	MergeKeys  []string         `json:"mergeKeys"`
	Template   map[string]any   `json:"template"`
}

func generatorHints(specs []map[string]any) (hints []render.Hint) {
	for _, spec := range specs {
		var g generator
		switch {
		case convert(spec, &g) != nil:
		case g.Git != nil:
			for _, item := range slices.Concat(g.Git.Directories, g.Git.Files) {
				hints = append(hints, render.Hint{URL: g.Git.RepoURL, Path: fixedPart(item.Path)})
			}
		case g.Matrix != nil:
			hints = append(hints, generatorHints(g.Matrix.Generators)...)
		case g.Merge != nil:
			hints = append(hints, generatorHints(g.Merge.Generators)...)
		}
	}
	return hints
}

// generate returns a generator's parameter sets, and its part of the template. outer are those that a matrix gives it.
func (x *expansion) generate(spec map[string]any, outer parameters, depth int) (sets []parameters, template map[string]any, err error) {
	var g generator
	switch {
	case convert(spec, &g) != nil:
		err = errors.New("the generator has a field of the wrong type; correct it")
	case depth > maxNesting:
		err = errors.New("generators are nested more deeply than Argo CD allows; flatten them")
	case g.List != nil:
		sets, err = x.list(g.List.Elements, g.List.ElementsYAML)
		template = g.List.Template
	case g.Git != nil:
		sets, err = x.git(g.Git, outer)
		template = g.Git.Template
	case g.Matrix != nil:
		sets, err = x.matrix(g.Matrix.Generators, outer, depth)
		template = g.Matrix.Template
	case g.Merge != nil:
		sets, err = x.merge(g.Merge, outer, depth)
		template = g.Merge.Template
	default:
		kinds := slices.DeleteFunc(slices.Sorted(maps.Keys(spec)), func(key string) bool { return key == "selector" })
		err = undecidedError{fmt.Errorf("what the generator %q makes is known only to Argo CD; check the output of `argocd appset generate -o yaml`, and pass this file to --exclude", kinds)}
	}
	if x.count += len(sets); err == nil && x.count > maxParameterSets {
		err = undecidedError{fmt.Errorf("the generators make more than %d sets of parameters; split the ApplicationSet", maxParameterSets)}
	}
	if err != nil || g.Selector == nil {
		return sets, template, err
	}
	selector, err := metav1.LabelSelectorAsSelector(g.Selector)
	if err != nil {
		return nil, nil, undecidedError{errors.New("the selector is not one for labels; use matchLabels or matchExpressions with plain values")}
	}
	return slices.DeleteFunc(sets, func(set parameters) bool { return !selector.Matches(labels.Set(flatten(set))) }), template, nil
}

func (x *expansion) list(elements []parameters, text string) ([]parameters, error) {
	var more []parameters
	if yamldoc.CheckLimits("", []byte(text)) != nil || yaml.Unmarshal([]byte(text), &more) != nil {
		return nil, errors.New("elementsYaml is not a list of mappings; correct it")
	}
	for i, element := range elements {
		if x.Spec.GoTemplate {
			continue
		}
		for key, value := range element {
			if _, isText := value.(string); !isText && key != "values" {
				return nil, fmt.Errorf("the element's %q is not a string; put it in quotes, or set goTemplate", key)
			}
		}
		elements[i] = x.shaped(element)
	}
	return append(elements, more...), nil
}

// matrix gives each set of the first generator to the second, and joins it with each that this then makes.
func (x *expansion) matrix(specs []map[string]any, outer parameters, depth int) (sets []parameters, _ error) {
	if len(specs) != 2 {
		return nil, errors.New("a matrix combines exactly two generators; nest another matrix for a third")
	}
	firsts, _, err := x.generate(specs[0], outer, depth+1)
	if err != nil {
		return nil, err
	}
	// A git generator's values may use its own parameters too, so they wait for those.
	second := runtime.DeepCopyJSON(specs[1])
	values, hasValues, _ := unstructured.NestedFieldNoCopy(second, "git", "values")
	unstructured.RemoveNestedField(second, "git", "values")
	for _, first := range firsts {
		spec, err := x.substituteAll(second, first)
		if err != nil {
			return nil, err
		}
		if hasValues {
			_ = unstructured.SetNestedField(spec.(map[string]any), values, "git", "values") // They were there.
		}
		seconds, _, err := x.generate(spec.(map[string]any), filled(first, outer), depth+1)
		if err != nil {
			return nil, err
		}
		for _, set := range seconds {
			for key, value := range set {
				if earlier, ok := first[key]; ok && !x.Spec.GoTemplate && fmt.Sprint(earlier) != fmt.Sprint(value) {
					return nil, fmt.Errorf("both generators of the matrix set %q; rename one, as with pathParamPrefix", key)
				}
			}
			sets = append(sets, filled(first, set))
		}
	}
	return sets, nil
}

// merge lays the sets of the later generators over those of the first that have the same keys.
func (x *expansion) merge(c *combination, outer parameters, depth int) (sets []parameters, _ error) {
	if len(c.Generators) < 2 || len(c.MergeKeys) == 0 {
		return nil, errors.New("a merge needs two generators or more, and mergeKeys; add them")
	}
	byKey := map[string]int{}
	for i, spec := range c.Generators {
		more, _, err := x.generate(spec, outer, depth+1)
		if err != nil {
			return nil, err
		}
		for _, set := range more {
			flat, key := flatten(set), ""
			for _, name := range c.MergeKeys {
				key += flat[name] + "\x00"
			}
			if n, ok := byKey[key]; i == 0 && ok {
				return nil, errors.New("two sets of the first generator have the same mergeKeys; add a key that tells them apart")
			} else if i == 0 {
				byKey[key], sets = len(sets), append(sets, set)
			} else if ok {
				sets[n] = filled(set, sets[n])
			}
		}
	}
	return sets, nil
}

// shaped returns parameters in the form that the ApplicationSet's kind of template reads.
func (x *expansion) shaped(set parameters) parameters {
	if x.Spec.GoTemplate {
		return set
	}
	flat := parameters{}
	for name, value := range flatten(set) {
		flat[name] = value
	}
	return flat
}

// flatten names each value by its path, with dots.
func flatten(set parameters) map[string]string {
	flat := map[string]string{}
	var add func(name string, value any)
	add = func(name string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, field := range value {
				add(name+"."+key, field)
			}
		case []any:
			for i, element := range value {
				add(fmt.Sprint(name, ".", i), element)
			}
		default:
			flat[name] = fmt.Sprint(value)
		}
	}
	for name, value := range set {
		add(name, value)
	}
	return flat
}
