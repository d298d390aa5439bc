package store

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
)

const (
	maxIndexBytes = 100 << 20
	// maxParsedBytes bounds the YAML that is parsed at once, into many times its size.
	maxParsedBytes = 16 << 20
)

var errNotAnIndex = failuref("its index.yaml is not the index of a chart repository; check the URL")

// entry is one version of a chart.
type entry struct {
	Version string   `json:"version" yaml:"version"`
	Digest  string   `json:"digest"  yaml:"digest"`
	URLs    []string `json:"urls"    yaml:"urls"`
}

type entriesByChart map[string][]entry

// index is a repository's index.yaml. One may have tens of megabytes, of which a run needs a few charts,
// so only their parts are parsed if it is laid out as Helm writes it.
type index struct {
	parts  map[string][]byte
	whole  func() (entriesByChart, error)
	charts Once[string, []entry, error]
}

func newIndex(data []byte) *index {
	return &index{parts: cutIndex(data), whole: sync.OnceValues(func() (entriesByChart, error) { return parseIndex(data) })}
}

// entries returns the versions of a chart that can be downloaded.
func (x *index) entries(chart string) ([]entry, error) {
	return x.charts.Do(chart, func() ([]entry, error) {
		var found entriesByChart
		// A part does not parse alone if it uses an anchor of another.
		if part := x.parts[chart]; len(x.parts) == 0 || len(part) > maxParsedBytes || yaml.Unmarshal(part, &found) != nil {
			var err error
			if found, err = x.whole(); err != nil {
				return nil, err
			}
		}
		return slices.DeleteFunc(slices.Clone(found[chart]), func(e entry) bool { return len(e.URLs) == 0 }), nil
	})
}

func parseIndex(data []byte) (entriesByChart, error) {
	var parsed struct {
		Entries entriesByChart `json:"entries" yaml:"entries"`
	}
	switch {
	case json.Unmarshal(data, &parsed) == nil:
	case len(data) > maxParsedBytes:
		return nil, tooLarge("one chart's part of the index, or an index that `helm repo index` did not write,", maxParsedBytes)
	case yaml.Unmarshal(data, &parsed) != nil:
		return nil, errNotAnIndex
	}
	if parsed.Entries == nil {
		return nil, errNotAnIndex
	}
	return parsed.Entries, nil
}

// cutIndex returns the lines of each chart below the key entries. It returns none for any other layout.
func cutIndex(data []byte) map[string][]byte {
	parts := map[string][]byte{}
	var inEntries bool
	var chart string
	var offset, start, depth int
	for line := range bytes.Lines(data) {
		text := bytes.TrimLeft(line, " ")
		indent := len(line) - len(text)
		switch text = bytes.TrimSpace(text); {
		case len(text) == 0 || text[0] == '#':
		case indent == 0:
			inEntries, chart = string(text) == "entries:", ""
		case inEntries && (depth == 0 || indent == depth) && text[0] != '-':
			name, _, isKey := strings.Cut(string(text), ":")
			if !isKey || len(parts) > 1<<18 {
				return nil
			}
			chart, start, depth = strings.Trim(name, `"' `), offset, indent
		}
		offset += len(line)
		if chart != "" {
			parts[chart] = data[start:offset]
		}
	}
	return parts
}
