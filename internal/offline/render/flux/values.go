package flux

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/offline/render"
	"github.com/usher-k8s/usher/internal/offline/render/helm"
)

// unknownValue is the variable that stands for a single value which only the cluster has.
const unknownValue = "VALUES_FROM"

type valuesReference struct {
	reference  `json:",inline"`
	ValuesKey  string `json:"valuesKey"`
	TargetPath string `json:"targetPath"`
	Optional   bool   `json:"optional"`
	Literal    bool   `json:"literal"`
}

// addValues gives a release its values. It returns the variables that stay in them.
func (r *helmRelease) addValues(o *manifest.Object, env *render.Environment, out *render.Deployment, release *helm.Release) (unresolved []string) {
	unresolved = slices.Clone(o.Unresolved)
	for i, from := range r.Spec.ValuesFrom {
		ref, key, at := from.in("", env.Namespace()), cmp.Or(from.ValuesKey, "values.yaml"), render.At(o, fmt.Sprintf("spec.valuesFrom[%d]", i))
		d, problem := readData(env, ref, at)
		switch isKnown := d != nil && !d.unknown.Has(key); {
		case problem != nil:
		case from.Optional && (d == nil || !d.has(key)):
		case d != nil && !d.has(key):
			problem = yamldoc.Denialf(at, "%s has no key %q; correct valuesKey", ref, key)
		case !isKnown && from.TargetPath != "":
			release.Set = append(release.Set, helm.Setting{Assignment: from.TargetPath + "=${" + unknownValue + "}", Literal: true, At: at})
			if unresolved = append(unresolved, unknownValue); d == nil {
				out.Warnings = append(out.Warnings, fmt.Sprintf("%s is not in the input, so %s is not known", ref, from.TargetPath))
			}
		case d == nil:
			problem = yamldoc.Problemf(at, "%s is not in the input, and may set any value; add it, or one with sample values, with --policies", ref)
		case !isKnown:
			problem = yamldoc.Problemf(at, "%s is encrypted, and may set any value; add one of that name with sample values with --policies", ref)
		default:
			unresolved = append(unresolved, d.object.Unresolved...)
			problem = from.add(d, key, at, out, release)
		}
		if problem != nil {
			out.Fail(problem)
		}
	}
	release.Values = append(release.Values, render.InlineValues(o, fieldpath.MustParse("spec.values"), r.Spec.Values))
	return unresolved
}

func (v valuesReference) add(d *data, key string, at yamldoc.Location, out *render.Deployment, release *helm.Release) *yamldoc.Problem {
	text := d.values[key]
	if v.TargetPath != "" {
		setting := helm.Setting{Literal: v.Literal, At: at}
		if len(text) >= 2 && text[0] == text[len(text)-1] && strings.ContainsAny(text[:1], `"'`) && !v.Literal {
			text, setting.AsString = strings.Trim(text, `"'`), true
		}
		setting.Assignment = v.TargetPath + "=" + text
		release.Set = append(release.Set, setting)
		if d.isSecret() {
			out.Secrets = append(out.Secrets, text)
		}
		return nil
	}
	values, problem := render.FirstValues(render.TextValues(d.object, d.field(key), text))
	release.Values = append(release.Values, values)
	if d.isSecret() && values.Exists() {
		var decoded any
		encoded, _ := values.JSON() // The rendering reports it.
		_ = json.Unmarshal(encoded, &decoded)
		out.Secrets = appendTexts(out.Secrets, decoded)
	}
	return problem
}

// appendTexts adds the strings and numbers in a value. A template prints a large number with an exponent.
func appendTexts(all []string, value any) []string {
	switch value := value.(type) {
	case string:
		return append(all, value)
	case float64:
		return append(all, strconv.FormatFloat(value, 'f', -1, 64), fmt.Sprint(value))
	case []any:
		for _, element := range value {
			all = appendTexts(all, element)
		}
	case map[string]any:
		for _, field := range value {
			all = appendTexts(all, field)
		}
	}
	return all
}
