package argocd

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/offline/render"
	"github.com/usher-k8s/usher/internal/text/clip"
)

var (
	templateField   = fieldpath.MustParse("spec.template")
	generatorsField = fieldpath.MustParse("spec.generators")
)

// applicationSet keeps its template and its generators schemaless, since any string in them may have a parameter.
type applicationSet struct {
	Spec struct {
		GoTemplate        bool             `json:"goTemplate"`
		GoTemplateOptions []string         `json:"goTemplateOptions"`
		Generators        []map[string]any `json:"generators"`
		Template          map[string]any   `json:"template"`
		TemplatePatch     string           `json:"templatePatch"`
	} `json:"spec"`
}

// expansion is one ApplicationSet on its way to Applications.
type expansion struct {
	applicationSet
	*substituter
	object *manifest.Object
	env    *render.Environment
	out    *render.Deployment
	// count is that of the parameter sets that generators have made.
	count int
}

// undecidedError is for what Argo CD might do, and Usher does not. Argo CD would fail on any other error too.
type undecidedError struct{ error }

func deploySet(ctx context.Context, o *manifest.Object, env *render.Environment) *render.Deployment {
	x := &expansion{object: o, env: env, out: &render.Deployment{Namespace: env.Namespace()}}
	if problem := render.Decode(o, &x.applicationSet); problem != nil {
		return x.out.Fail(problem)
	}
	x.substituter = newSubstituter(ctx, x.Spec.GoTemplate, x.Spec.GoTemplateOptions)
	x.out.MayRead = x.mayRead()
	names := map[string]bool{}
	for i, spec := range x.Spec.Generators {
		sets, template, err := x.generate(spec, nil, 0)
		if err != nil {
			x.fail(generatorsField.At(i), err)
			continue
		}
		for _, set := range sets {
			app, err := x.application(filled(template, x.Spec.Template), set)
			if err == nil && names[app.Name] {
				err = errors.New("makes two Applications named " + app.Name + "; put a parameter that tells them apart into the name")
			}
			if err != nil {
				return x.fail(templateField, err)
			}
			names[app.Name], x.out.Entries = true, append(x.out.Entries, manifest.Entry{Object: app})
		}
	}
	if len(x.out.Entries)+len(x.out.Problems) == 0 {
		x.out.Warnings = append(x.out.Warnings, "makes no Applications; check its generators")
	}
	return x.out
}

// mayRead goes by the template and the git generators.
func (x *expansion) mayRead() (paths []manifest.Path) {
	var template application
	_ = convert(x.Spec.Template, &template) // The ApplicationSet's own result has the error.
	for _, hint := range generatorHints(x.Spec.Generators) {
		template.Spec.Sources = append(template.Spec.sources(), source{RepoURL: hint.URL, Path: "./" + hint.Path})
	}
	return template.Spec.mayRead(x.env)
}

func (x *expansion) fail(field fieldpath.Path, err error) *render.Deployment {
	at, _ := x.object.Locate(field)
	_, undecided := errors.AsType[undecidedError](err)
	return x.out.Fail(&yamldoc.Problem{Location: at, Message: err.Error(), Denied: !undecided})
}

func (x *expansion) application(template map[string]any, set parameters) (*manifest.Object, error) {
	substituted, err := x.substituteAll(template, set)
	if err != nil {
		return nil, err
	}
	app := unstructured.Unstructured{Object: substituted.(map[string]any)}
	if x.Spec.TemplatePatch != "" {
		if app.Object, err = x.patched(app.Object, set); err != nil {
			return nil, err
		}
	}
	app.SetGroupVersionKind(applicationKind.WithVersion("v1alpha1"))
	app.SetNamespace(x.env.Namespace())
	if destination, _, _ := unstructured.NestedFieldNoCopy(app.Object, "spec", "destination"); !x.Spec.GoTemplate {
		if tag := parameterTag.FindString(fmt.Sprint(destination)); tag != "" {
			return nil, fmt.Errorf("the destination has %s, which no generator sets; correct the parameter's name", clip.To(80, tag))
		}
	}
	data, err := json.Marshal(app.Object)
	return derived(x.object, data, func(path fieldpath.Path) fieldpath.Path { return slices.Concat(templateField, path) }), err
}

func (x *expansion) patched(app map[string]any, set parameters) (result map[string]any, _ error) {
	text, err := x.substitute(x.Spec.TemplatePatch, set)
	if err != nil {
		return nil, err
	}
	if problem := yamldoc.CheckLimits("", []byte(text)); problem != nil {
		return nil, undecidedError{errors.New("templatePatch: " + problem.Message)}
	}
	patch, err := yaml.YAMLToJSON([]byte(text))
	if err == nil && string(patch) == "null" {
		return app, nil
	}
	data, _ := json.Marshal(app) // It was decoded from JSON.
	if err == nil {
		data, err = jsonpatch.MergePatch(data, patch)
	}
	if err != nil || json.Unmarshal(data, &result) != nil {
		return nil, errors.New("templatePatch does not give a YAML mapping; correct its indentation")
	}
	return result, nil
}

// filled returns a mapping with what it leaves empty taken from another, at any depth.
func filled(own, other map[string]any) map[string]any {
	result := map[string]any{}
	maps.Copy(result, other)
	for key, value := range own {
		inner, isMapping := value.(map[string]any)
		if below, ok := other[key].(map[string]any); ok && isMapping {
			result[key] = filled(inner, below)
		} else if value != "" && value != nil || other[key] == nil {
			result[key] = value
		}
	}
	return result
}
