package manifest

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/usher-k8s/usher/internal/offline/parallel"
)

// reading is what one document holds.
type reading struct {
	Input
	// foreign says what the document is if it was never meant as a manifest. Entries then has
	// the problem to report if it should have been one.
	foreign string
}

// parseFile reads a file's documents. Unless the user named the file, it is skipped when none
// of them is meant as a manifest.
func parseFile(ctx context.Context, name string, data []byte, named bool) *Input {
	if len(data) > maxFileBytes {
		return failed(unreadable(name, errTooLarge))
	}
	documents := split(name, data)
	readings := make([]reading, len(documents))
	parallel.ForEach(ctx, len(documents), func(i int) { readings[i] = documents[i].read(ctx) })

	in := &Input{}
	foreign, meant := "", named
	for i := range readings {
		r := &readings[i]
		in.add(&r.Input)
		meant = meant || r.foreign == "" && len(r.Entries) > 0
		if foreign == "" {
			foreign = r.foreign
		}
	}
	switch {
	case len(in.Entries) == 0 && len(in.Skipped) == 0:
		return skipped(name, "holds no objects")
	case !meant && foreign != "":
		return skipped(name, foreign)
	}
	return in
}

func (d *document) read(ctx context.Context) reading {
	if len(d.text) >= largeList && d.problem == nil {
		if entries, ok := d.readByItem(ctx); ok {
			return reading{Input: Input{Entries: entries}}
		}
	}
	return d.readWhole()
}

func (d *document) readWhole() (r reading) {
	root, surplus, problem := d.parse()
	if problem != nil {
		r.Input = *failed(problem)
		if !looksLikeManifest(d.text) {
			r.foreign = "does not parse, and does not look like a Kubernetes manifest"
		}
		return r
	}
	if surplus {
		r.Skipped = []Skip{{d.start.File, fmt.Sprintf(
			"kubectl ignores the text after the end of the document that starts on line %d; put --- before it", d.start.Line)}}
	}
	if root == nil || isNull(root) {
		return r
	}
	var fix string
	if r.foreign, fix = d.classify(root); r.foreign != "" {
		r.Entries = []Entry{{Problem: problemf(d.place(firstKey(root)), "%s; %s", r.foreign, fix)}}
		return r
	}
	x := extractor{document: d}
	x.extract(root, enclosing{})
	r.Entries = x.entries
	return r
}

// toolGroups are the API groups of files that look like objects but configure a local tool.
var toolGroups = []string{"builtin", "k3d.io", "kind.x-k8s.io", "kubeadm.k8s.io", "skaffold"}

// classify says what a document is that is not meant as a manifest, and what to do about it.
func (d *document) classify(root *yaml.Node) (foreign, fix string) {
	if root.Kind == yaml.SequenceNode {
		return "is a bare list, not a Kubernetes object", "put objects under the items of a List, or separate them with ---"
	}
	const unknown, leaveOut = "is not a Kubernetes object: it has no apiVersion and kind", "add them, or leave the file out"
	if root.Kind != yaml.MappingNode {
		return unknown, leaveOut
	}
	fs, f := readFields(root)
	apiVersion, kind := stringOf(fs.get("apiVersion")), stringOf(fs.get("kind"))
	group, _, _ := strings.Cut(apiVersion, "/")
	switch {
	case group == "kustomize.config.k8s.io":
		return "is a kustomization, which is built only from a file named kustomization.yaml", "name its folder instead"
	case slices.Contains(toolGroups, group) || apiVersion == "v1" && kind == "Config":
		return "configures a tool and is not for a cluster", "leave the file out"
	case fs.get("apiVersion") != nil,
		fs.get("kind") != nil && (fs.get("metadata") != nil || fs.get("items") != nil),
		f != nil && looksLikeManifest(d.text):
		return "", ""
	}
	return unknown, leaveOut
}

// A manifest's keys start a line, open the document, or are in a document that is one {…}.
// Deeper ones are common in values files and playbooks.
var apiVersionKey, kindKey, metadataKey = manifestKey("apiVersion"), manifestKey("kind"), manifestKey("metadata")

func manifestKey(name string) *regexp.Regexp {
	const opening = `\A(?:\s*#.*\n|---)*\s*(?:\{(?:[^{](?s:.*))?)?`
	return regexp.MustCompile(`(?:(?m:^)|` + opening + `)["']?` + name + `["']?\s*:`)
}

func looksLikeManifest(text []byte) bool {
	const enough = mebibyte
	text = text[:min(len(text), enough)]
	return apiVersionKey.Match(text) || kindKey.Match(text) && metadataKey.Match(text)
}
