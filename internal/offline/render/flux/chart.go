package flux

import (
	"cmp"
	"context"
	"slices"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/offline/render"
	"github.com/usher-k8s/usher/internal/offline/render/helm"
)

// helmChart is a HelmChart, or a HelmRelease's template for one.
type helmChart struct {
	Spec struct {
		Chart                    string    `json:"chart"`
		Version                  string    `json:"version"`
		SourceRef                reference `json:"sourceRef"`
		ValuesFiles              []string  `json:"valuesFiles"`
		ValuesFile               string    `json:"valuesFile"`
		IgnoreMissingValuesFiles bool      `json:"ignoreMissingValuesFiles"`
	} `json:"spec"`
}

func (c *helmChart) valuesFiles() []string {
	return slices.DeleteFunc(append([]string{c.Spec.ValuesFile}, c.Spec.ValuesFiles...), func(name string) bool { return name == "" })
}

// chartLoader finds the chart of one HelmRelease. Its methods return nil once they have noted a problem in out.
type chartLoader struct {
	*Deployer
	object  *manifest.Object
	env     *render.Environment
	out     *render.Deployment
	release *helm.Release
}

func (l *chartLoader) fail(problem *yamldoc.Problem) *helm.Chart {
	l.out.Fail(problem)
	return nil
}

func (l *chartLoader) load(ctx context.Context, r *helmRelease) *helm.Chart {
	if (r.Spec.Chart == nil) == (r.Spec.ChartRef == nil) {
		return l.fail(yamldoc.Denialf(render.At(l.object, "spec"), "a HelmRelease needs either chart or chartRef; give it one of them"))
	}
	if r.Spec.Chart != nil {
		return l.fromTemplate(ctx, r.Spec.Chart, l.env.Namespace(), render.At(l.object, "spec.chart.spec.chart"))
	}
	ref, at := r.Spec.ChartRef.in(sourceGroup, l.env.Namespace()), render.At(l.object, "spec.chartRef")
	switch ref.Kind {
	case "HelmChart":
		var chart helmChart
		if !l.get(ref, &chart, at) {
			return nil
		}
		return l.fromTemplate(ctx, &chart, ref.Namespace, at)
	case externalArtifact:
		return l.fromFiles(ctx, &helmChart{}, ref, at)
	}
	var oci repository
	if !l.get(ref, &oci, at) {
		return nil
	}
	pin := oci.Spec.Ref
	return l.fromRepository(ctx, &helmChart{}, helm.Reference{
		Repository: oci.Spec.URL, Version: cmp.Or(pin.SemVer, pin.Tag, "latest"), Digest: pin.Digest, PlainHTTP: oci.Spec.Insecure,
	}, at)
}

func (l *chartLoader) get(ref render.Ref, into any, at yamldoc.Location) bool {
	var problem *yamldoc.Problem
	switch o, err := l.env.Get(ref); {
	case err != nil:
		problem = yamldoc.Problemf(at, "%v", err)
	case o == nil:
		problem = notInInput(ref, at)
	default:
		problem = render.Decode(o, into)
	}
	if problem != nil {
		l.out.Fail(problem)
	}
	return problem == nil
}

func (l *chartLoader) fromTemplate(ctx context.Context, c *helmChart, namespace string, at yamldoc.Location) *helm.Chart {
	ref := c.Spec.SourceRef.in(sourceGroup, namespace)
	if ref.Kind != "HelmRepository" {
		return l.fromFiles(ctx, c, ref, at)
	}
	var r repository
	if !l.get(ref, &r, at) {
		return nil
	}
	return l.fromRepository(ctx, c, helm.Reference{Repository: r.Spec.URL, Name: c.Spec.Chart, Version: c.Spec.Version, PlainHTTP: r.Spec.Insecure}, at)
}

func (l *chartLoader) fromRepository(ctx context.Context, c *helmChart, ref helm.Reference, at yamldoc.Location) *helm.Chart {
	if hasVariable(ref.Repository + ref.Name + ref.Version) {
		return l.fail(yamldoc.Problemf(at, "the chart's address or version has a variable whose value is not known; add the object that sets it with --policies"))
	}
	chart, err := l.Charts.Get(ctx, ref)
	if err != nil {
		return l.fail(yamldoc.Problemf(at, "%v", err))
	}
	for _, name := range c.valuesFiles() {
		documents, problem, found := chart.Values(name)
		switch values, problem := render.FirstValues(documents, problem); {
		case problem != nil:
			return l.fail(problem)
		case found:
			l.addDefaults(values)
		case !c.Spec.IgnoreMissingValuesFiles:
			return l.fail(yamldoc.Denialf(at, "the chart has no file %q; correct valuesFiles", name))
		}
	}
	return chart
}

func (l *chartLoader) fromFiles(ctx context.Context, c *helmChart, ref render.Ref, at yamldoc.Location) *helm.Chart {
	source, problem := l.source(l.env, ref, at)
	if problem != nil {
		return l.fail(problem)
	}
	defer source.qualify(l.out)
	folder, problem := source.find(c.Spec.Chart, at)
	if problem != nil {
		return l.fail(problem)
	}
	if folder.IsFolder() && !folder.Join("Chart.yaml").IsFile() {
		return l.fail(yamldoc.Denialf(at, "%s has no Chart.yaml; name the chart's folder", folder.Name))
	}
	l.out.Folders = source.origins(folder)
	l.out.Used = slices.Clone(l.out.Folders)
	for _, name := range c.valuesFiles() {
		file, problem := source.find(name, at)
		if problem != nil && c.Spec.IgnoreMissingValuesFiles {
			continue
		} else if problem != nil {
			return l.fail(problem)
		}
		values, problem := render.FirstValues(render.FileValues(file))
		if l.out.Used = append(l.out.Used, source.origins(file)...); problem != nil {
			return l.fail(problem)
		}
		l.addDefaults(values)
	}
	chart, problem := l.Charts.Load(ctx, folder)
	if problem != nil {
		return l.fail(problem)
	}
	return chart
}

// addDefaults adds one of valuesFiles, which together take the place of the chart's values.yaml.
func (l *chartLoader) addDefaults(values helm.Values) {
	l.release.Values, l.release.ReplaceDefaults = append(l.release.Values, values), true
}
