package manifest

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// extractor finds the objects in one document.
type extractor struct {
	document *document
	entries  []Entry
}

// enclosing is what a List hands down to its items.
type enclosing struct {
	route             fieldpath.Path
	apiVersion, kind  string
	inList, encrypted bool
}

// extract adds the object at n, or the items if it is a List.
func (x *extractor) extract(n *yaml.Node, in enclosing) {
	f := &flaw{n, "is not a Kubernetes object; an item of a List must be a mapping with apiVersion and kind"}
	if n.Kind == yaml.MappingNode {
		f = x.mapping(n, in)
	}
	if f != nil {
		x.entries = append(x.entries, Entry{Problem: x.document.report(f)})
		// What could not be read may be a Secret.
		x.document.confidential = append(x.document.confidential, in.route)
	}
}

func (x *extractor) mapping(n *yaml.Node, in enclosing) *flaw {
	fs, f := readFields(n)
	if f != nil {
		return f
	}
	if isSOPS(fs.get("sops")) {
		i := fs.find("sops")
		fs, in.encrypted = slices.Delete(fs, i, i+1), true
	}
	if in.kind != "" && fs.get("apiVersion") == nil && fs.get("kind") == nil {
		fs = append(fields{stringField("apiVersion", in.apiVersion), stringField("kind", in.kind)}, fs...)
	}
	o := &Object{
		Location:   x.document.place(firstKey(n)),
		APIVersion: stringOf(fs.get("apiVersion")),
		Kind:       stringOf(fs.get("kind")),
		Encrypted:  in.encrypted,
		source:     source{x.document, in.route},
	}
	if message := typeProblem(o); message != "" {
		return &flaw{firstKey(n), message}
	}
	// For kubectl a List is whatever has items, though it looks at an item's more closely.
	items := fs.get("items")
	if o.Kind == "List" || items != nil && (!in.inList || items.Kind == yaml.SequenceNode) {
		in.inList, in.apiVersion, in.kind = true, o.APIVersion, strings.TrimSuffix(o.Kind, "List")
		return x.list(n, items, in)
	}
	return x.object(o, fs)
}

func (x *extractor) list(n, items *yaml.Node, in enclosing) *flaw {
	if items == nil || items.Kind != yaml.SequenceNode && !isNull(items) {
		return &flaw{firstKey(n), "kubectl reads this as a List, but it has no list under items; put its objects there"}
	}
	route := in.route.Child("items")
	for i, item := range items.Content {
		in.route = route.At(i)
		x.extract(unalias(item), in)
	}
	return nil
}

func (x *extractor) object(o *Object, fs fields) (f *flaw) {
	if o.JSON, f = encodeFields(fs); f != nil {
		return f
	}
	metadata := fieldsOf(fs.get("metadata"))
	o.Namespace = stringOf(metadata.get("namespace"))
	o.Name = stringOf(metadata.get("name"))
	o.GenerateName = stringOf(metadata.get("generateName"))
	if o.confidential() {
		x.document.confidential = append(x.document.confidential, o.source.route)
	}
	x.entries = append(x.entries, Entry{Object: o})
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

func isSOPS(n *yaml.Node) bool {
	fs := fieldsOf(n)
	return fs.get("mac") != nil || fs.get("lastmodified") != nil || fs.get("version") != nil
}

func stringField(name, value string) field {
	return field{name: name, value: &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: value}}
}
