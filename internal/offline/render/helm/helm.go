// Package helm renders charts as `helm template` does, with Helm's engine, but with no network, no
// randomness and bounded work. It traces each field of the result to a template or a value.
//
// A Cache loads a Chart, and Chart.Render gives the objects of one Release. Renderer does both for the
// chart folders that package manifest finds.
package helm

import (
	"context"
	"path"

	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/offline/manifest"
)

const (
	chartFile  = "Chart.yaml"
	valuesFile = "values.yaml"
	schemaFile = "values.schema.json"
	// defaultRelease is the name that `helm template` gives a release.
	defaultRelease = "release-name"
)

// Renderer renders the folders that have a Chart.yaml, with their default values.
type Renderer struct {
	// Namespace is that of each release.
	Namespace string
	// Kubernetes is the release that the charts are rendered for.
	Kubernetes apiserver.Release
	// Cache has the dependencies that a chart lacks.
	Cache *Cache
}

// Recognizes reports whether a file of this name makes its folder a chart.
func (Renderer) Recognizes(fileName string) bool { return fileName == chartFile }

// Plan has nothing to decide: a walk does not enter a chart's subcharts, so every folder is rendered.
func (r Renderer) Plan(context.Context, []manifest.Path) manifest.Plan { return plan(r) }

type plan Renderer

func (p plan) Render(ctx context.Context, folder manifest.Path) *manifest.Input {
	chart, problem := p.Cache.Load(ctx, folder)
	if problem != nil {
		return manifest.Failed(problem)
	}
	name := path.Clean(folder.Name)
	if chart.isLibrary() {
		return manifest.Skipped(name, "is a library chart, which deploys nothing; check a chart that uses it")
	}
	in := chart.Render(ctx, Release{Name: defaultRelease, Namespace: p.Namespace, Kubernetes: p.Kubernetes})
	if len(in.Entries) == 0 {
		// Its objects wait for values that are kept elsewhere, so nothing of it has been judged.
		return manifest.Failed(chart.problemf("renders no objects with its default values; %s", chart.excludeHint()))
	}
	return in
}

func (plan) Uses(manifest.Path) bool { return false }

func (plan) UnusedReason() string {
	return "is in the folder of a chart, and is judged only if a template includes it; name the file to judge it alone"
}
