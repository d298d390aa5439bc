package helm

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"regexp"
	"strings"
	"sync"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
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

// silenceHelm drops Helm's warnings, which go to the default loggers and quote values.
var silenceHelm = sync.OnceFunc(discardLogs)

func discardLogs() { slog.SetDefault(slog.New(slog.DiscardHandler)) }

// Chart is the files of a chart and its subcharts. It can be rendered many times, also concurrently.
type Chart struct {
	folder string
	files  []*archive.BufferedFile
	// names has what messages call each file, by the address of its content. Helm renames files and
	// charts, but does not copy them.
	names map[*byte]string
}

// Load reads a chart's folder, without what .helmignore leaves out. It unpacks the subcharts that are
// archives, which Helm would do with no bound on their sum.
func Load(folder manifest.Path) (*Chart, *yamldoc.Problem) {
	silenceHelm()
	r := reader{chart: &Chart{folder: path.Clean(folder.Name), names: map[*byte]string{}}, rules: ignore.Empty(), left: maxChartBytes}
	ignoreFile := folder.Join(ignore.HelmIgnore)
	if data, err := ignoreFile.Read(); err == nil {
		if r.rules, err = ignore.Parse(bytes.NewReader(data)); err != nil {
			return nil, problemIn(ignoreFile.Name, "has a pattern that Helm refuses, such as one with **; correct it")
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, manifest.Unreadable(ignoreFile.Name, err)
	}
	r.rules.AddDefaults()
	if problem := r.addFolder(folder, ""); problem != nil {
		return nil, problem
	}
	return r.chart, nil
}

type reader struct {
	chart *Chart
	rules *ignore.Rules
	left  int64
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
		if name == ".git" || r.rules.Ignore(name, info) {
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
		return r.addArchive(shown, name, data)
	case part[1] == chartFile || part[1] == valuesFile || part[1] == schemaFile || part[1] == "requirements.yaml":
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
	broken := problemIn(shown, "is not a chart archive; run `helm dependency build %s`", r.chart.folder)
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
		// The suffix keeps Helm from taking the folder for an archive.
		if problem := r.addFile(path.Join(shown, f.Name), path.Join(name+".d", f.Name), f.Data); problem != nil {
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
	if problem := yamldoc.CheckLimits(name, data); problem != nil {
		return problem
	}
	if d := yamldoc.First(name, data); d != nil {
		if _, _, problem := d.Parse(); problem != nil && kubeyaml.Unmarshal(data, new(any)) != nil {
			return problem
		}
	}
	return nil
}

func (c *Chart) isLibrary() bool {
	for _, f := range c.files {
		if f.Name == chartFile {
			var metadata chartv2.Metadata
			return kubeyaml.Unmarshal(f.Data, &metadata) == nil && metadata.Type == "library"
		}
	}
	return false
}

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

func (c *Chart) valuesHint() string {
	return fmt.Sprintf("pass the chart to --exclude, and check it with its values: `helm template %s -f FILE | usher check -`", c.folder)
}

func (c *Chart) detailsHint() string {
	return fmt.Sprintf("`helm template %s` prints the details", c.folder)
}
