package helm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/offline/render/helm/store"
	"github.com/usher-k8s/usher/internal/text/clip"
)

const (
	requirementsFile = "requirements.yaml"
	localScheme      = "file://"
)

// dependency is one that charts/ lacks.
type dependency struct {
	Reference
	at yamldoc.Location
	// archive and err are the answer of the store, for one that is in a repository.
	archive store.Archive
	err     error
}

// addDependencies adds what `helm dependency build` would. Like it, it leaves out the dependencies of a dependency.
func (c *Cache) addDependencies(ctx context.Context, r *reader, folder manifest.Path) *yamldoc.Problem {
	missing := r.chart.dependenciesToAdd()
	var finding errgroup.Group
	for _, d := range missing {
		if strings.Contains(d.Repository, "://") && !strings.HasPrefix(d.Repository, localScheme) {
			finding.Go(func() error {
				d.archive, d.err = c.find(ctx, d.Reference)
				return nil
			})
		}
	}
	_ = finding.Wait() // Each has its own error.
	for i, d := range missing {
		if problem := r.addDependency(folder, d, fmt.Sprintf("charts/%d.dependency", i)); problem != nil {
			return problem
		}
	}
	return nil
}

func (r *reader) addDependency(folder manifest.Path, d *dependency, inChart string) *yamldoc.Problem {
	name := clip.To(100, d.Name)
	switch relative, isLocal := strings.CutPrefix(d.Repository, localScheme); {
	case d.err != nil:
		return yamldoc.Problemf(d.at, "a dependency is missing: %v", d.err)
	case d.archive.Path != "":
		return r.addPackage(manifest.Path{Name: d.archive.Name, Real: d.archive.Path}, inChart, d.at)
	case !isLocal:
		return yamldoc.Problemf(d.at, "depends on %s, which charts/ lacks, and gives no URL for its repository; add one, or run `helm dependency build %s`", name, folder.Name)
	case folder.Join(relative).Join(chartFile).IsFile():
		return r.addChart(folder.Join(relative), inChart)
	default:
		return yamldoc.Problemf(d.at, "depends on %s, but %s has no %s; correct the repository", name, folder.Join(relative).Name, chartFile)
	}
}

// dependenciesToAdd returns none for a chart that Helm refuses, which rendering it reports.
func (c *Chart) dependenciesToAdd() (missing []*dependency) {
	list := chartFile
	if c.file(requirementsFile) != nil {
		list = requirementsFile
	}
	wanted := c.metadata(list).Dependencies
	if len(wanted) == 0 || len(wanted) > maxCharts {
		return nil
	}
	present := map[string]bool{}
	for _, f := range c.files {
		if parts := strings.Split(f.Name, "/"); len(parts) == 3 && parts[0] == "charts" && parts[2] == chartFile && strings.IndexAny(parts[1], "_.") != 0 {
			present[c.metadata(f.Name).Name] = true
		}
	}
	locked := slices.Concat(c.metadata("Chart.lock").Dependencies, c.metadata("requirements.lock").Dependencies)
	entries := c.parse(c.file(list)).Get("dependencies").Elements()
	for i, w := range wanted {
		if w == nil || present[w.Name] {
			continue
		}
		d := &dependency{Reference: Reference{Repository: w.Repository, Name: w.Name, Version: lockedVersion(w, locked)}, at: c.problemf("").Location}
		if i < len(entries) {
			d.at = entries[i].Location()
		}
		if !slices.ContainsFunc(missing, func(other *dependency) bool { return other.Reference == d.Reference }) {
			missing = append(missing, d)
		}
	}
	return missing
}

// lockedVersion returns the version in the lock file, unless the dependency has since moved away from it.
func lockedVersion(wanted *chartv2.Dependency, locked []*chartv2.Dependency) string {
	for _, l := range locked {
		if l != nil && l.Name == wanted.Name && l.Repository == wanted.Repository && chartutil.IsCompatibleRange(cmp.Or(wanted.Version, "*"), l.Version) {
			return l.Version
		}
	}
	return wanted.Version
}

// metadata reads a file that has the fields of Chart.yaml, or some of them.
func (c *Chart) metadata(name string) (metadata chartv2.Metadata) {
	_ = kubeyaml.Unmarshal(c.file(name), &metadata) // Helm reports it when the chart is rendered.
	return metadata
}
