package flux

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/offline/render"
	"github.com/usher-k8s/usher/internal/text/clip"
)

var variableName = regexp.MustCompile(`^[_A-Za-z]\w*$`)

type postBuild struct {
	Substitute     map[string]string `json:"substitute"`
	SubstituteFrom []struct {
		reference `json:",inline"`
		Optional  bool `json:"optional"`
	} `json:"substituteFrom"`
	SubstituteStrategy string `json:"substituteStrategy"`
}

// variables are those of a Kustomization.
type variables struct {
	values map[string]string
	// unknown are set, to a value that only the cluster has. secret are those from a Secret.
	unknown, secret sets.Set[string]
	// missing are the objects that may hold any other, and are not in the input.
	missing []missingSource
	// used are the variables that some object refers to, and those without a default are also in needed.
	used, needed sets.Set[string]
	// derived are the texts that were made of secret ones, as by ${NAME/./-}.
	derived []string
}

type missingSource struct {
	render.Ref
	at       yamldoc.Location
	optional bool
}

func (p *postBuild) load(o *manifest.Object, env *render.Environment) (*variables, *yamldoc.Problem) {
	v := &variables{values: map[string]string{}, unknown: sets.New[string](), secret: sets.New[string](), used: sets.New[string](), needed: sets.New[string]()}
	for i, from := range p.SubstituteFrom {
		ref, at := from.in("", env.Namespace()), render.At(o, fmt.Sprintf("spec.postBuild.substituteFrom[%d]", i))
		switch d, problem := readData(env, ref, at); {
		case problem != nil:
			return nil, problem
		case d == nil:
			v.missing = append(v.missing, missingSource{ref, at, from.Optional})
		default:
			for name, value := range d.values {
				v.set(name, value, d.unknown.Has(name) || len(d.object.Unresolved) > 0 && hasVariable(value), d.isSecret())
			}
		}
	}
	for name, value := range p.Substitute {
		v.set(name, value, len(o.Unresolved) > 0 && hasVariable(value), false)
	}
	for _, name := range slices.Sorted(maps.Keys(v.values)) {
		if !variableName.MatchString(name) {
			return nil, yamldoc.Denialf(render.At(o, "spec.postBuild"), "%q cannot be a variable's name; use letters, digits and _", clip.To(63, name))
		}
	}
	return v, nil
}

func (v *variables) set(name, value string, unknown, secret bool) {
	v.values[name] = strings.ReplaceAll(value, "\n", "")
	v.unknown.Delete(name)
	v.secret.Delete(name)
	if unknown {
		v.unknown.Insert(name)
	} else if secret {
		v.secret.Insert(name)
	}
}

// substitute replaces the variables in what a Kustomization deploys. One whose value is not known stays as it is.
func (p *postBuild) substitute(o *manifest.Object, env *render.Environment, out *render.Deployment) {
	v, problem := p.load(o, env)
	if problem != nil {
		out.Fail(problem)
		return
	}
	if len(v.values)+len(v.missing) == 0 && p.SubstituteStrategy != "Always" {
		return
	}
	out.Edit(v.substituteIn)
	out.Secrets = append(out.Secrets, v.derived...)
	for name := range v.secret.Intersection(v.used) {
		out.Secrets = append(out.Secrets, v.values[name])
	}
	for _, m := range v.missing {
		// An optional object is taken to be absent, unless something cannot do without it.
		open := v.used
		if m.optional {
			open = v.needed
		}
		if names := sets.List(open.Difference(sets.KeySet(v.values))); len(names) > 0 {
			out.Fail(yamldoc.Problemf(m.at, "%s is not in the input, and may set %s; add it, or one with sample values, with --policies", m.Ref, clip.To(200, strings.Join(names, ", "))))
		} else if !m.optional {
			out.Warnings = append(out.Warnings, fmt.Sprintf("%s is not in the input, so any value that it overrides is judged as it is here", m.Ref))
		}
	}
}
