package helm

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	"helm.sh/helm/v4/pkg/ignore"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
)

const (
	// maxChartBytes is Helm's limit for one archive. Here it holds for a chart with all its subcharts.
	maxChartBytes = 100 << 20
	// entryBytes is what a file or folder counts beside its content, as in an archive.
	entryBytes = 512
	// maxSettingsBytes bounds the files that are parsed whole, into many times their size.
	maxSettingsBytes = 8 << 20
	maxPathDepth     = 64
)

// chartPart matches a path in a chart, and gives the rest of it within the innermost subchart.
var chartPart = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?:charts/[^/_.][^/]*/)*(.*)$`) })

// reader makes a Chart. It unpacks the subcharts that are archives, which Helm would do with no bound on their sum.
type reader struct {
	chart *Chart
	left  int64
	// rules are those of the folder that is being read, whose path in the chart is root.
	rules *ignore.Rules
	root  string
}

func newReader(folder string) *reader {
	return &reader{chart: newChart(folder), left: maxChartBytes}
}

// addChart reads a chart's folder, without what its .helmignore leaves out.
func (r *reader) addChart(folder manifest.Path, inChart string) *yamldoc.Problem {
	r.rules, r.root = ignore.Empty(), inChart
	ignoreFile := folder.Join(ignore.HelmIgnore)
	if data, err := ignoreFile.Read(); err == nil {
		if r.rules, err = ignore.Parse(bytes.NewReader(data)); err != nil {
			return problemIn(ignoreFile.Name, "has a pattern that Helm refuses, such as one with **; correct it")
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return manifest.Unreadable(ignoreFile.Name, err)
	}
	r.rules.AddDefaults()
	return r.addFolder(folder, inChart)
}

// addPackage reads a chart's archive. dependency is the place that brought it in, if it is not the chart itself.
func (r *reader) addPackage(file manifest.Path, inChart string, dependency yamldoc.Location) *yamldoc.Problem {
	data, err := file.Read()
	if err != nil {
		return manifest.Unreadable(file.Name, err)
	}
	first := len(r.chart.files)
	problem := r.addArchive(path.Clean(file.Name), inChart, data)
	if problem != nil && dependency.File != "" {
		return yamldoc.Problemf(dependency, "%s: %s", problem.File, problem.Message)
	}
	for _, f := range r.chart.files[first:] {
		if len(f.Data) > 0 {
			r.chart.packed[r.chart.nameOf(f.Data)] = dependency
		}
	}
	return problem
}

// addFolder reads a folder whose path in the chart is inChart.
func (r *reader) addFolder(folder manifest.Path, inChart string) *yamldoc.Problem {
	entries, err := os.ReadDir(folder.Real)
	if err != nil {
		return manifest.Unreadable(folder.Name, err)
	}
	for _, entry := range entries {
		p, name := folder.Join(entry.Name()), path.Join(inChart, entry.Name())
		info, err := os.Stat(p.Real)
		if err != nil {
			return manifest.Unreadable(p.Name, err)
		}
		if own := strings.TrimPrefix(name, r.root+"/"); own == ".git" || r.rules.Ignore(own, info) {
			continue
		}
		if problem := r.addEntry(p, name, info); problem != nil {
			return problem
		}
	}
	return nil
}

func (r *reader) addEntry(p manifest.Path, name string, info fs.FileInfo) *yamldoc.Problem {
	if info.IsDir() {
		if problem := r.reserve(name, entryBytes); problem != nil {
			return problem
		}
		return r.addFolder(p, name)
	}
	if problem := r.reserve(name, entryBytes+info.Size()); problem != nil {
		return problem
	}
	data, err := p.Read()
	if err != nil {
		return manifest.Unreadable(p.Name, err)
	}
	return r.addFile(p.Name, name, bytes.TrimPrefix(data, []byte("\uFEFF")))
}

func (r *reader) reserve(name string, size int64) *yamldoc.Problem {
	if strings.Count(name, "/") > maxPathDepth {
		return problemIn(r.chart.folder, "nests folders more than %d deep; look for a link that leads to its own parent", maxPathDepth)
	}
	r.left -= size
	if r.left < 0 {
		return problemIn(r.chart.folder, "is larger than %d MiB with its subcharts unpacked; list what it does not need in .helmignore", maxChartBytes>>20)
	}
	return nil
}

// addFile adds a file that messages call shown, and Helm calls name.
func (r *reader) addFile(shown, name string, data []byte) *yamldoc.Problem {
	switch part := chartPart().FindStringSubmatch(name); {
	case part == nil:
	case isSubchartArchive(part[1]):
		// The suffix keeps Helm from taking the folder for an archive.
		return r.addArchive(shown, name+".d", data)
	case slices.Contains([]string{chartFile, valuesFile, schemaFile, requirementsFile, "Chart.lock", "requirements.lock"}, part[1]):
		if problem := checkSettings(shown, data); problem != nil {
			return problem
		}
	}
	if len(data) > 0 {
		r.chart.names[&data[0]] = shown
	}
	r.chart.files = append(r.chart.files, &archive.BufferedFile{Name: name, Data: data})
	return nil
}

func isSubchartArchive(name string) bool {
	folder, base := path.Split(name)
	return folder == "charts/" && path.Ext(base) == ".tgz" && base[0] != '_' && base[0] != '.'
}

func (r *reader) addArchive(shown, name string, data []byte) *yamldoc.Problem {
	broken := problemIn(shown, "is not a chart archive; fetch or package it again")
	unzipped, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return broken
	}
	size, _ := io.CopyN(io.Discard, unzipped, r.left+1) // Helm's reader reports a broken stream.
	if problem := r.reserve(name, size); problem != nil {
		return problem
	}
	files, err := archive.LoadArchiveFiles(bytes.NewReader(data))
	if err != nil {
		return broken
	}
	for _, f := range files {
		r.chart.packed[path.Join(shown, f.Name)] = yamldoc.Location{}
		if problem := r.addFile(path.Join(shown, f.Name), path.Join(name, f.Name), f.Data); problem != nil {
			return problem
		}
	}
	return nil
}

// checkSettings refuses a file that Helm could not parse, or not within bounds. Helm's own error has
// no reliable line, and may quote a value.
func checkSettings(name string, data []byte) *yamldoc.Problem {
	if len(data) > maxSettingsBytes {
		return problemIn(name, "is larger than %d MiB; move what is large into files of the chart", maxSettingsBytes>>20)
	}
	if path.Base(name) == schemaFile {
		return nil
	}
	if yamlNodes(string(data)) > maxYAMLNodes {
		return problemIn(name, "has more than %d lines and elements; move what is large into files of the chart", maxYAMLNodes)
	}
	var mistake *yamldoc.Problem
	if d := yamldoc.First(name, data); d != nil {
		var surplus bool
		// Parsing checks the limits too, so a file of one sound document needs no second parse.
		if _, surplus, mistake = d.Parse(); mistake == nil && !surplus && len(d.Text) == len(data) {
			return nil
		}
	}
	if problem := yamldoc.CheckLimits(name, data); problem != nil {
		return problem
	}
	if mistake != nil && kubeyaml.Unmarshal(data, new(any)) != nil {
		return mistake
	}
	return nil
}
