package helm

import (
	"maps"
	"slices"
	"text/template/parse"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

const maxReferences = 8

// bindings maps "." and each variable to the values that it may stand for, as paths below .Values.
// They are guesses, which a trace confirms by content.
type bindings map[string][]fieldpath.Path

// references returns the values that a part of a pipeline reads.
func (b bindings) references(node parse.Node) (found []fieldpath.Path) {
	switch node := node.(type) {
	case *parse.DotNode:
		return b["."]
	case *parse.FieldNode:
		return extend(b["."], node.Ident)
	case *parse.VariableNode:
		return extend(b[node.Ident[0]], node.Ident[1:])
	case *parse.ChainNode:
		return extend(b.references(node.Node), node.Field)
	case *parse.PipeNode:
		for _, command := range node.Cmds {
			for _, argument := range command.Args {
				found = append(found, b.references(argument)...)
			}
		}
	}
	return found[:min(len(found), maxReferences)]
}

// extend follows fields from each base. A field named Values starts anew, wherever the context was passed.
func extend(bases []fieldpath.Path, fields []string) (found []fieldpath.Path) {
	if i := slices.Index(fields, "Values"); i >= 0 {
		bases, fields = []fieldpath.Path{nil}, fields[i+1:]
	}
	for _, path := range bases {
		for _, field := range fields {
			path = path.Child(field)
		}
		found = append(found, path)
	}
	return found
}

// within returns the bindings in the body of an if, a with or a range over the references.
func (b bindings) within(keyword string, pipe *parse.PipeNode, references []fieldpath.Path) bindings {
	inner := maps.Clone(b)
	if keyword == "range" {
		references = slices.Clone(references)
		for i := range references {
			references[i] = references[i].Each()
		}
	}
	if keyword != "if" {
		inner["."] = references
	}
	if n := len(pipe.Decl); n > 0 {
		inner[pipe.Decl[n-1].Ident[0]] = references
	}
	return inner
}
