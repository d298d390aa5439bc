package manifest

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/usher-k8s/usher/internal/kube/parallel"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
)

// largeList is the size from which a List is read an item at a time. A parsed tree takes some
// twenty times the memory of its text, and `kubectl get` puts a whole cluster in one document.
const largeList = 1 << 20

// documentResult is what one document holds.
type documentResult struct {
	Input
	// notManifest says what the document is if it was never meant as a manifest. Entries then has
	// the problem to report if it should have been one.
	notManifest string
}

// parseFile reads a file's documents. Unless the user named the file, it is skipped when none
// of them is meant as a manifest.
func parseFile(ctx context.Context, name string, data []byte, named bool) *Input {
	if len(data) > maxFileBytes {
		return Failed(Unreadable(name, errTooLarge))
	}
	documents := yamldoc.Split(name, data)
	if name == stdinName {
		nameBySource(documents)
	}
	results := make([]documentResult, len(documents))
	parallel.ForEach(ctx, len(documents), func(i int) { results[i] = readDocument(ctx, documents[i]) })

	in := &Input{}
	notManifest, isManifest := "", named
	for _, r := range results {
		in.Add(&r.Input)
		isManifest = isManifest || r.notManifest == "" && len(r.Entries) > 0
		notManifest = cmp.Or(notManifest, r.notManifest)
	}
	switch {
	case len(in.Entries) == 0 && len(in.Skipped) == 0:
		return Skipped(name, "holds no objects")
	case !isManifest && notManifest != "":
		return Skipped(name, notManifest)
	}
	return in
}

// sourceComment is what `helm template` writes above each document.
var sourceComment = regexp.MustCompile(`\A# Source: (\w[\w.@+/-]{0,255})\r?\n`)

// nameBySource gives each document the name of its template. Lines then count from the comment.
func nameBySource(documents []*yamldoc.Document) {
	for _, d := range documents {
		if comment := sourceComment.FindSubmatch(d.Text); comment != nil && fs.ValidPath(string(comment[1])) {
			d.Start, d.Text = yamldoc.Location{File: string(comment[1]), Line: 1, Column: 1}, d.Text[len(comment[0]):]
		}
	}
}

func readDocument(ctx context.Context, d *yamldoc.Document) (r documentResult) {
	if len(d.Text) >= largeList {
		if entries, ok := readByItem(ctx, d); ok {
			return documentResult{Input: Input{Entries: entries}}
		}
	}
	root, surplus, problem := d.Parse()
	if problem != nil {
		r.Input = *Failed(problem)
		if !looksLikeManifest(d.Text) {
			r.notManifest = "does not parse, and does not look like a Kubernetes manifest"
		}
		return r
	}
	if surplus {
		r.Skipped = []Skip{{File: d.Start.File, Reason: fmt.Sprintf(
			"kubectl ignores the text after the end of the document that starts on line %d; put --- before it", d.Start.Line)}}
	}
	if !root.Exists() || root.IsNull() {
		return r
	}
	if what, fix := classify(root, d.Text); what != "" {
		r.notManifest, r.Entries = what, []Entry{{Problem: yamldoc.Problemf(root.Location(), "%s; %s", what, fix)}}
		return r
	}
	x := extractor{document: d}
	x.extract(root, inherited{})
	r.Entries = x.entries
	return r
}

// readByItem reads a List with each item as a document of its own. It gives up unless every
// item parses alone.
func readByItem(ctx context.Context, d *yamldoc.Document) (entries []Entry, ok bool) {
	list, items := d.CutItems()
	kind, isList := strings.CutSuffix(list.Get("kind").Text(), "List")
	in := inherited{apiVersion: list.Get("apiVersion").Text(), kind: kind, inList: true}
	if !isList || in.apiVersion == "" || list.Get("sops").Exists() {
		return nil, false
	}
	found := make([][]Entry, len(items))
	var broken atomic.Bool
	parallel.ForEach(ctx, len(items), func(i int) {
		if broken.Load() {
			return
		}
		root, surplus, _ := items[i].Parse()
		if !root.Exists() || surplus {
			broken.Store(true)
			return
		}
		x := extractor{document: items[i]}
		x.extract(root, in)
		found[i] = x.entries
	})
	return slices.Concat(found...), !broken.Load()
}

// toolGroups are the API groups of files that look like objects but configure a local tool.
var toolGroups = []string{
	// Clusters and their components.
	"eksctl.io", "k3d.io", "kind.x-k8s.io", "kubeadm.k8s.io", "k0sctl.k0sproject.io", "ctlptl.dev", "kubeone.k8c.io", "audit.k8s.io",
	"apiserver.config.k8s.io", "kubelet.config.k8s.io", "kubeproxy.config.k8s.io", "kubescheduler.config.k8s.io",
	// Builds, catalogues, linters and tests.
	"builtin", "skaffold", "kpt.dev", "garden.io", "vendir.k14s.io", "kbld.k14s.io", "kapp.k14s.io", "backstage.io",
	"cli.kyverno.io", "chainsaw.kyverno.io", "test.gatekeeper.sh", "kuttl.dev",
}

// isToolFile also knows other tools' files by their lack of metadata, which every object has: if they are
// hidden, have the kind Config, or have a bare number for apiVersion, as Grafana's do.
func isToolFile(root yamldoc.Node) bool {
	apiVersion, kind := root.Get("apiVersion"), root.Get("kind")
	group, _, _ := strings.Cut(apiVersion.Text(), "/")
	switch {
	case slices.Contains(toolGroups, group), apiVersion.Text() == "v1" && kind.Text() == "Config":
		return true
	case !apiVersion.Exists() || root.Get("metadata").Exists() || root.Get("items").Exists():
		return false
	}
	return strings.HasPrefix(path.Base(root.Location().File), ".") || kind.Text() == "Config" || kind.Text() == "Configuration" ||
		strings.Trim(apiVersion.Text(), "0123456789") == "" && !kind.Exists()
}

// classify says what a document is that is not meant as a manifest, and what to do about it.
func classify(root yamldoc.Node, text []byte) (what, fix string) {
	group, _, _ := strings.Cut(root.Get("apiVersion").Text(), "/")
	switch {
	case root.IsSequence():
		return "is a bare list, not a Kubernetes object", "put objects under the items of a List, or separate them with ---"
	case group == "kustomize.config.k8s.io":
		return "is a kustomization, which is built only from a file named kustomization.yaml", "name its folder instead"
	case isToolFile(root):
		return "configures a tool and is not for a cluster", "leave the file out"
	case root.Get("apiVersion").Exists(),
		root.Get("kind").Exists() && (root.Get("metadata").Exists() || root.Get("items").Exists()),
		root.KeyProblem() != nil && looksLikeManifest(text):
		return "", ""
	}
	return "is not a Kubernetes object: it has no apiVersion and kind", "add them, or leave the file out"
}

// A manifest's keys start a line, open the document, or are in a document that is one {…}.
// Deeper ones are common in values files and playbooks.
var apiVersionKey, kindKey, metadataKey = manifestKey("apiVersion"), manifestKey("kind"), manifestKey("metadata")

func manifestKey(name string) *regexp.Regexp {
	const opening = `\A(?:\s*#.*\n|---)*\s*(?:\{(?:[^{](?s:.*))?)?`
	return regexp.MustCompile(`(?:(?m:^)|` + opening + `)["']?` + name + `["']?\s*:`)
}

func looksLikeManifest(text []byte) bool {
	const enough = 1 << 20
	text = text[:min(len(text), enough)]
	return apiVersionKey.Match(text) || kindKey.Match(text) && metadataKey.Match(text)
}
