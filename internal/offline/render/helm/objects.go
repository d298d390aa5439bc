package helm

import (
	"cmp"
	"maps"
	"slices"
	"sort"
	"strings"

	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
)

// definitions returns what is in the crds folders. Those files are not templates.
func (r *rendering) definitions(root *chartv2.Chart) (entries []manifest.Entry) {
	seen := map[string]bool{}
	for _, crd := range root.CRDObjects() {
		if name := r.nameOf(crd.File.Data); !seen[name] {
			seen[name] = true
			entries = append(entries, manifest.Parse(name, crd.File.Data).Entries...)
		}
	}
	for _, entry := range entries {
		if object := entry.Object; object != nil {
			object.InCRDsFolder = true
			object.Trace = func(path fieldpath.Path) (yamldoc.Location, string) {
				return r.show(object.Source.Node().Follow(path).Show())
			}
		}
	}
	return entries
}

// objectsOf reads the outputs. The objects are in Helm's order: by kind, with hooks and tests last.
func (r *rendering) objectsOf(outputs []*output) []manifest.Entry {
	var plain, hooks []manifest.Entry
	for _, o := range outputs {
		documents := releaseutil.SplitManifests(o.text)
		keys := slices.Collect(maps.Keys(documents))
		sort.Sort(releaseutil.BySplitManifestsOrder(keys))
		offset, line := 0, 0
		for _, key := range keys {
			text := documents[key]
			skipped := strings.Index(o.text[offset:], text)
			line += strings.Count(o.text[offset:offset+skipped], "\n")
			entries := (&trace{o, line}).read(text)
			switch isHook, events := hookOf(text, entries); {
			case !isHook:
				plain = append(plain, entries...)
			case len(events) > 0 && !r.SkipHooks && (!r.SkipTests || !slices.Contains(events, releasev1.HookTest)):
				hooks = append(hooks, entries...)
			}
			offset, line = offset+skipped+len(text), line+strings.Count(text, "\n")
		}
	}
	slices.SortStableFunc(plain, compareKinds)
	slices.SortStableFunc(hooks, compareKinds)
	return append(plain, hooks...)
}

// hookOf reports whether a document is a hook, and gives its events. There are none if Helm does not know one, and drops it.
func hookOf(text string, entries []manifest.Entry) (isHook bool, events []releasev1.HookEvent) {
	if !strings.Contains(text, releasev1.HookAnnotation) || slices.ContainsFunc(entries, func(e manifest.Entry) bool { return e.Problem != nil }) {
		return false, nil
	}
	hooks, plain, err := releaseutil.SortManifests(map[string]string{"document": text}, nil, nil)
	if len(hooks) > 0 {
		events = hooks[0].Events
	}
	return err == nil && len(plain) == 0, events
}

func compareKinds(a, b manifest.Entry) int {
	rank := func(e manifest.Entry) (int, string) {
		if e.Object == nil {
			return -1, ""
		}
		if i := slices.Index(releaseutil.InstallOrder, e.Object.Kind); i >= 0 {
			return i, ""
		}
		return len(releaseutil.InstallOrder), e.Object.Kind
	}
	rankA, kindA := rank(a)
	rankB, kindB := rank(b)
	return cmp.Or(cmp.Compare(rankA, rankB), cmp.Compare(kindA, kindB))
}

// read returns the objects of one rendered document, located in what people wrote.
func (t *trace) read(text string) []manifest.Entry {
	entries := parseDocument(t.source.file, []byte(text))
	for _, entry := range entries {
		if problem := entry.Problem; problem != nil {
			problem.Location = t.origin(problem.Line).location()
			problem.Message = "as rendered: " + problem.Message
			continue
		}
		object := entry.Object
		object.Location = t.origin(object.Line).location()
		object.Trace = func(path fieldpath.Path) (yamldoc.Location, string) { return t.locate(object.Source.Node(), path) }
	}
	return entries
}

// parseDocument reads a document as kubectl would, except that the last of two equal keys wins, as it
// does for Helm. Charts that join lists of labels rely on that.
func parseDocument(file string, text []byte) []manifest.Entry {
	entries := manifest.Parse(file, text).Entries
	if len(entries) != 1 || entries[0].Problem == nil {
		return entries
	}
	document := yamldoc.First(file, text)
	if document == nil {
		return entries
	}
	if _, _, problem := document.Parse(); problem != nil {
		return entries
	}
	encoded, err := kubeyaml.YAMLToJSON(text)
	if err != nil {
		return entries
	}
	lenient := manifest.Parse(file, encoded).Entries
	if len(lenient) != 1 || lenient[0].Object == nil {
		return entries
	}
	object := lenient[0].Object
	object.Source = manifest.Source{Document: document}
	object.Location = object.Source.Node().Location()
	return lenient
}
