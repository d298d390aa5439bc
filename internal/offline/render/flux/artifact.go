package flux

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/offline/render"
)

// generator is an ArtifactGenerator.
type generator struct {
	Spec struct {
		Sources []struct {
			Alias     string `json:"alias"`
			reference `json:",inline"`
		} `json:"sources"`
		Artifacts []struct {
			Name string          `json:"name"`
			Copy []copyOperation `json:"copy"`
		} `json:"artifacts"`
	} `json:"spec"`
}

type copyOperation struct {
	From     string   `json:"from"`
	To       string   `json:"to"`
	Exclude  []string `json:"exclude"`
	Strategy string   `json:"strategy"`
}

// origin splits @alias/pattern.
func (c copyOperation) origin() (alias, pattern string) {
	alias, pattern, _ = strings.Cut(strings.TrimPrefix(c.From, "@"), "/")
	return alias, pattern
}

func (c copyOperation) excludes(name string) bool {
	return slices.ContainsFunc(c.Exclude, func(pattern string) bool {
		whole, _ := doublestar.Match(pattern, name) // A bad pattern matches nothing.
		base, _ := doublestar.Match(pattern, path.Base(name))
		return whole || base && !strings.Contains(pattern, "/")
	})
}

func (g *generator) sourceOf(alias string) (reference, bool) {
	for _, s := range g.Spec.Sources {
		if s.Alias == alias {
			return s.reference, true
		}
	}
	return reference{}, false
}

func (g *generator) hints() []render.Hint {
	hints := []render.Hint{{}}
	for _, artifact := range g.Spec.Artifacts {
		for _, operation := range artifact.Copy {
			alias, pattern := operation.origin()
			if s, ok := g.sourceOf(alias); ok {
				folder, _ := doublestar.SplitPattern(pattern)
				hints = append(hints, render.Hint{Source: s.Name, Path: strings.TrimPrefix(folder, ".")})
			}
		}
	}
	return hints
}

// artifact finds the ArtifactGenerator that makes an ExternalArtifact, and puts that together.
func (d *Deployer) artifact(env *render.Environment, ref render.Ref, at yamldoc.Location) (*source, *yamldoc.Problem) {
	for _, name := range env.Names(generatorKind, ref.Namespace) {
		var g generator
		o, err := env.Get(render.Ref{GroupKind: generatorKind, Namespace: ref.Namespace, Name: name})
		if err != nil {
			return nil, yamldoc.Problemf(at, "%v", err)
		} else if o == nil || render.Decode(o, &g) != nil {
			continue
		}
		for i := range g.Spec.Artifacts {
			if g.Spec.Artifacts[i].Name == ref.Name {
				return d.generate(env, o, &g, i, ref.Namespace)
			}
		}
	}
	return nil, yamldoc.Problemf(at, "no ArtifactGenerator in the input makes %s; correct the reference, or add the generator", ref)
}

func (d *Deployer) generate(env *render.Environment, o *manifest.Object, g *generator, index int, namespace string) (*source, *yamldoc.Problem) {
	artifact, result := g.Spec.Artifacts[index], &source{}
	at := func(i int) yamldoc.Location {
		return render.At(o, fmt.Sprintf("spec.artifacts[%d].copy[%d]", index, i))
	}
	key, sources := fmt.Sprint(o.Location, artifact), make([]*source, len(artifact.Copy))
	for i, operation := range artifact.Copy {
		alias, _ := operation.origin()
		ref, ok := g.sourceOf(alias)
		var problem *yamldoc.Problem
		switch {
		case !ok || !strings.HasPrefix(operation.From, "@") || !strings.HasPrefix(operation.To, "@artifact/"):
			problem = yamldoc.Denialf(at(i), "a copy goes from @ALIAS/PATH, with the alias of one of the sources, to @artifact/PATH; correct it")
		case ref.Kind == externalArtifact:
			problem = yamldoc.Problemf(at(i), "an artifact that is made of another is not put together; copy from that one's source")
		default:
			sources[i], problem = d.source(env, ref.in(sourceGroup, namespace), at(i))
		}
		if problem != nil {
			return nil, problem
		}
		key, result.revision = key+"\x00"+sources[i].root.Real, cmp.Or(result.revision, sources[i].revision)
		result.isPartial = result.isPartial || sources[i].isPartial
	}
	load, _ := d.sources.LoadOrStore(key, sync.OnceValues(func() (*files, *yamldoc.Problem) {
		c, err := d.newCopier(artifact.Name)
		if err != nil {
			return nil, yamldoc.Problemf(o.Location, "the artifact cannot be put together: %v; set TMPDIR to a folder that can be written", err)
		}
		for i, operation := range artifact.Copy {
			if err := c.apply(operation, sources[i].files); err != nil {
				return nil, &yamldoc.Problem{Location: at(i), Message: err.Error(), Denied: errors.Is(err, errNoMatch) && result.revision == "" && !result.isPartial}
			}
		}
		return c.files, nil
	}))
	var problem *yamldoc.Problem
	result.files, problem = load.(func() (*files, *yamldoc.Problem))()
	return result, problem
}
