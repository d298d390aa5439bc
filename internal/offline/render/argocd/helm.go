package argocd

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/offline/render"
	"github.com/usher-k8s/usher/internal/offline/render/helm"
)

type helmOptions struct {
	ReleaseName             string          `json:"releaseName"`
	Namespace               string          `json:"namespace"`
	ValueFiles              []string        `json:"valueFiles"`
	IgnoreMissingValueFiles bool            `json:"ignoreMissingValueFiles"`
	Values                  string          `json:"values"`
	ValuesObject            json.RawMessage `json:"valuesObject,omitempty"`
	Parameters              []struct {
		Name        string `json:"name"`
		Value       string `json:"value"`
		ForceString bool   `json:"forceString"`
	} `json:"parameters"`
	FileParameters []struct {
		Name string `json:"name"`
		Path string `json:"path"`
	} `json:"fileParameters"`
	APIVersions          []string `json:"apiVersions"`
	SkipCRDs             bool     `json:"skipCrds"`
	SkipSchemaValidation bool     `json:"skipSchemaValidation"`
}

func (o *helmOptions) files() []string {
	names := slices.Clone(o.ValueFiles)
	for _, p := range o.FileParameters {
		names = append(names, p.Path)
	}
	return names
}

func (r *rendering) renderChart(ctx context.Context) *yamldoc.Problem {
	o := cmp.Or(r.Helm, &helmOptions{})
	release := helm.Release{
		Name: cmp.Or(o.ReleaseName, r.object.Name), Namespace: cmp.Or(o.Namespace, r.spec.Destination.Namespace), Kubernetes: r.Kubernetes,
		SkipCRDs: o.SkipCRDs, SkipSchemaValidation: o.SkipSchemaValidation, At: r.at("repoURL"),
		// Argo CD runs no test.
		SkipTests: true,
	}
	chart, problem := r.loadChart(ctx)
	if problem == nil {
		problem = r.addValues(o, chart, &release)
	}
	if problem == nil {
		problem = r.addParameters(o, &release)
	}
	if problem != nil {
		return problem
	}
	if release.APIVersions = o.APIVersions; len(o.APIVersions) == 0 {
		release.APIVersions = r.env.APIVersions(r.out.Destination, chart.AsksAbout)
	}
	r.out.Add(chart.Render(ctx, release))
	return nil
}

func (r *rendering) loadChart(ctx context.Context) (*helm.Chart, *yamldoc.Problem) {
	if r.root.Real != "" {
		if !r.folder.Join("Chart.yaml").IsFile() {
			return nil, yamldoc.Denialf(r.at("path"), "%s has no Chart.yaml; name the chart's folder, or remove helm from the source", r.folder.Name)
		}
		r.out.Used, r.out.Folders = append(r.out.Used, r.folder), append(r.out.Folders, r.folder)
		return r.Charts.Load(ctx, r.folder)
	}
	ref := helm.Reference{Repository: r.RepoURL, Name: r.Chart, Version: r.TargetRevision}
	switch {
	case !strings.Contains(r.RepoURL, "://"):
		ref.Repository = "oci://" + r.RepoURL
	case strings.HasPrefix(r.RepoURL, "oci://"):
		// With the scheme, the address is the chart's own.
		ref.Name = ""
	}
	if strings.HasPrefix(ref.Version, "sha256:") {
		ref.Version, ref.Digest = "", ref.Version
	}
	chart, err := r.Charts.Get(ctx, ref)
	if err != nil {
		return nil, yamldoc.Problemf(r.at("repoURL"), "%v", err)
	}
	return chart, nil
}

func (r *rendering) addValues(o *helmOptions, chart *helm.Chart, release *helm.Release) *yamldoc.Problem {
	for i, name := range o.ValueFiles {
		at := r.at(fmt.Sprintf("helm.valueFiles[%d]", i))
		values, problem := r.readValues(name, chart, at)
		switch {
		case problem != nil:
			return problem
		case len(values) == 0 && !o.IgnoreMissingValueFiles:
			return yamldoc.Denialf(at, "there is no file %q; correct the path, which starts at the chart's folder, or set ignoreMissingValueFiles", name)
		}
		release.Values = append(release.Values, values...)
	}
	if len(o.ValuesObject) > 0 && string(o.ValuesObject) != "null" {
		release.Values = append(release.Values, render.InlineValues(r.object, r.field.Child("helm").Child("valuesObject"), o.ValuesObject))
		return nil
	}
	values, problem := render.TextValues(r.object, r.field.Child("helm").Child("values"), o.Values)
	release.Values = append(release.Values, values...)
	return problem
}

func (r *rendering) readValues(name string, chart *helm.Chart, at yamldoc.Location) (all []helm.Values, _ *yamldoc.Problem) {
	root, pattern, problem := r.resolve(name, at)
	if problem != nil {
		return nil, problem
	}
	if root.Real == "" {
		values, problem, _ := chart.Values(pattern)
		return values, problem
	}
	names, _ := doublestar.Glob(os.DirFS(root.Real), pattern, doublestar.WithNoFollow()) // A bad pattern matches nothing.
	for _, name := range names {
		if file, ok := r.fileIn(root, name); ok {
			values, problem := render.FileValues(file)
			if problem != nil {
				return nil, problem
			}
			all = append(all, values...)
		}
	}
	return all, nil
}

// resolve returns the repository of a file that the source's options name, and its path there. There is none for a
// file in a chart from a repository.
func (r *rendering) resolve(name string, at yamldoc.Location) (root manifest.Path, inRoot string, _ *yamldoc.Problem) {
	url, inRoot, ok := r.spec.find(r.source, name)
	switch inRoot = path.Clean("/" + r.expand(inRoot))[1:]; {
	case !ok:
		return root, "", yamldoc.Denialf(at, "no source has the ref that the path starts with; correct one of the two")
	case strings.Contains(name, "://"):
		return root, "", yamldoc.Problemf(at, "refers to a remote file, and nothing is downloaded; keep the file in the repository")
	case url == r.RepoURL && !strings.HasPrefix(name, "$"):
		return r.root, inRoot, nil
	}
	root, problem := checkout(r.env, url, at)
	return root, inRoot, problem
}

func (r *rendering) addParameters(o *helmOptions, release *helm.Release) *yamldoc.Problem {
	for i, p := range o.Parameters {
		value := r.expand(p.Value)
		if !strings.HasPrefix(value, "{") || !strings.HasSuffix(value, "}") {
			// A comma is text, unless the value is a list.
			value = strings.NewReplacer(`\,`, `\,`, `,`, `\,`).Replace(value)
		}
		release.Set = append(release.Set, helm.Setting{Assignment: p.Name + "=" + value, AsString: p.ForceString, At: r.at(fmt.Sprintf("helm.parameters[%d]", i))})
	}
	for i, p := range o.FileParameters {
		at := r.at(fmt.Sprintf("helm.fileParameters[%d]", i))
		root, name, problem := r.resolve(p.Path, at)
		if problem != nil {
			return problem
		} else if root.Real == "" {
			return yamldoc.Problemf(at, "a file in a packaged chart is not read as a parameter; keep the file in the repository")
		}
		file, ok := r.fileIn(root, name)
		if !ok {
			message, _ := render.Missing(root, name)
			return yamldoc.Denialf(at, "%s", message)
		}
		content, err := file.Read()
		if err != nil {
			return manifest.Unreadable(file.Name, err)
		}
		release.Set = append(release.Set, helm.Setting{Assignment: p.Name + "=" + string(content), Literal: true, At: at})
	}
	return nil
}
