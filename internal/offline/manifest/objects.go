package manifest

import (
	"strings"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
)

// extractor finds the objects in one document.
type extractor struct {
	document *yamldoc.Document
	entries  []Entry
}

// inherited is what a List hands down to its items.
type inherited struct {
	path              fieldpath.Path
	apiVersion, kind  string
	inList, encrypted bool
}

// extract adds the object at n, or the items if it is a List.
func (x *extractor) extract(n yamldoc.Node, in inherited) {
	if problem := x.addObjectOrList(n.Definition(), in); problem != nil {
		x.entries = append(x.entries, Entry{Problem: problem})
		// What could not be read may be a Secret.
		x.document.Hide(in.path)
	}
}

func (x *extractor) addObjectOrList(n yamldoc.Node, in inherited) *yamldoc.Problem {
	if !n.IsMapping() {
		return yamldoc.Problemf(n.Location(), "is not a Kubernetes object; an item of a List must be a mapping with apiVersion and kind")
	}
	if problem := n.KeyProblem(); problem != nil {
		return problem
	}
	if sops := n.Get("sops"); sops.Get("mac").Exists() || sops.Get("lastmodified").Exists() || sops.Get("version").Exists() {
		n, in.encrypted = n.Without("sops"), true
	}
	if in.kind != "" && !n.Get("apiVersion").Exists() && !n.Get("kind").Exists() {
		n = n.With("kind", in.kind).With("apiVersion", in.apiVersion)
	}
	metadata := n.Get("metadata")
	o := &Object{
		Location:     n.Location(),
		APIVersion:   n.Get("apiVersion").Text(),
		Kind:         n.Get("kind").Text(),
		Namespace:    metadata.Get("namespace").Text(),
		Name:         metadata.Get("name").Text(),
		GenerateName: metadata.Get("generateName").Text(),
		Encrypted:    in.encrypted,
		Source:       Source{x.document, in.path},
	}
	if message := typeProblem(o); message != "" {
		return &yamldoc.Problem{Location: o.Location, Message: message}
	}
	// For kubectl a List is whatever has items, though it looks at an item's more closely.
	if items := n.Get("items"); o.Kind == "List" || items.Exists() && !in.inList || items.IsSequence() {
		return x.addItems(o, items)
	}
	var problem *yamldoc.Problem
	o.JSON, problem = n.JSON()
	if problem != nil {
		return problem
	}
	if o.confidential() {
		x.document.Hide(in.path)
	}
	x.entries = append(x.entries, Entry{Object: o})
	return nil
}

func (x *extractor) addItems(list *Object, items yamldoc.Node) *yamldoc.Problem {
	if !items.IsSequence() && !items.IsNull() {
		return yamldoc.Problemf(list.Location, "kubectl reads this as a List, but it has no list under items; put its objects there")
	}
	in := inherited{apiVersion: list.APIVersion, kind: strings.TrimSuffix(list.Kind, "List"), inList: true, encrypted: list.Encrypted}
	for i, item := range items.Elements() {
		in.path = list.Source.Path.Child("items").At(i)
		x.extract(item, in)
	}
	return nil
}

func typeProblem(o *Object) string {
	switch {
	case o.APIVersion == "" && o.Kind == "":
		return "has no apiVersion and no kind; add both, as strings"
	case o.Kind == "":
		return "has an apiVersion but no kind; add one, as a string, or pass the file to --exclude if it is not a manifest"
	case o.APIVersion == "":
		return "has a kind but no apiVersion; add one, as a string, or pass the file to --exclude if it is not a manifest"
	case strings.HasPrefix(o.Kind, "ENC[") || strings.HasPrefix(o.APIVersion, "ENC["):
		return "SOPS encrypted even its kind; encrypt with --encrypted-regex '^(data|stringData)$', or pass the file to --exclude"
	}
	return ""
}
