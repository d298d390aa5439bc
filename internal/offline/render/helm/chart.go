package helm

import (
	"fmt"
	"path"
	"slices"
	"sync"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/offline/render/helm/store"
)

// Chart is the files of a chart and its subcharts. It can be rendered many times, also concurrently.
type Chart struct {
	folder string
	files  []*archive.BufferedFile
	// names has what messages call each file, by the address of its content. Helm renames files and
	// charts, but does not copy them.
	names map[*byte]string
	// packed has the names of the files that are in an archive, where no editor shows them. The
	// location, if there is one, is that of the dependency that brought the archive in.
	packed map[string]yamldoc.Location

	// parsed is Helm's form of the chart. A rendering changes that, and so works on a copy.
	parsed func() (*chartv2.Chart, error)
	// schemas are by the address of their text.
	schemas store.Once[*byte, *meteredSchema, error]
	program program
	// mentioned keeps the results of mentions.
	mentioned sync.Map
}

func newChart(folder string) *Chart {
	c := &Chart{folder: path.Clean(folder), names: map[*byte]string{}, packed: map[string]yamldoc.Location{}}
	c.program.templates = map[templateKey]instrumented{}
	c.parsed = sync.OnceValues(func() (*chartv2.Chart, error) { return loader.LoadFiles(c.files) })
	return c
}

// Values returns a file of values in the chart as ParseValues does, and whether there is one.
func (c *Chart) Values(name string) ([]Values, *yamldoc.Problem, bool) {
	name = path.Clean("/" + name)[1:]
	if !slices.ContainsFunc(c.files, func(f *archive.BufferedFile) bool { return f.Name == name }) {
		return nil, nil, false
	}
	shown, data := path.Join(c.folder, name), c.file(name)
	if problem := checkSettings(shown, data); problem != nil {
		return nil, problem, true
	}
	values, problem := ParseValues(shown, data)
	return values, problem, true
}

// file returns the content of the file that Helm calls name, or nil.
func (c *Chart) file(name string) []byte {
	for _, f := range c.files {
		if f.Name == name {
			return f.Data
		}
	}
	return nil
}

// parse returns the root of one of the chart's files.
func (c *Chart) parse(data []byte) yamldoc.Node {
	if d := yamldoc.First(c.nameOf(data), data); d != nil {
		return d.Root()
	}
	return yamldoc.Node{}
}

func (c *Chart) isLibrary() bool { return c.metadata(chartFile).Type == "library" }

// nameOf returns what messages call the file that has this content.
func (c *Chart) nameOf(data []byte) string {
	if len(data) == 0 {
		return c.folder
	}
	return c.names[&data[0]]
}

// problemf returns a problem of the chart as a whole.
func (c *Chart) problemf(format string, args ...any) *yamldoc.Problem {
	return problemIn(path.Join(c.folder, chartFile), format, args...)
}

func problemIn(file, format string, args ...any) *yamldoc.Problem {
	return yamldoc.Problemf(yamldoc.Location{File: file, Line: 1, Column: 1}, format, args...)
}

func (c *Chart) excludeHint() string {
	return fmt.Sprintf("pass the chart to --exclude, and check it with its values: `helm template %s -f FILE | usher check -`", c.folder)
}

// copyOf copies what Helm changes in a chart when it enables subcharts and imports their values.
func copyOf(chart *chartv2.Chart) *chartv2.Chart {
	copied := new(*chart)
	copied.Metadata = new(*chart.Metadata)
	copied.Metadata.Dependencies = slices.Clone(chart.Metadata.Dependencies)
	for i, d := range copied.Metadata.Dependencies {
		copied.Metadata.Dependencies[i] = new(*d)
	}
	copied.SetDependencies()
	for _, sub := range chart.Dependencies() {
		copied.AddDependency(copyOf(sub))
	}
	return copied
}
