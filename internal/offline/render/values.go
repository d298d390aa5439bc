package render

import (
	"slices"
	"strings"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/offline/render/helm"
)

// maxValuesBytes is the limit of a chart's own values.yaml.
const maxValuesBytes = 8 << 20

// InlineValues returns the values that are a field of an object.
func InlineValues(o *manifest.Object, field fieldpath.Path, data []byte) helm.Values {
	values, _ := parseValues(o.File, data) // It is a part of valid JSON.
	values.Locate = func(path fieldpath.Path) (yamldoc.Location, string) { return o.Locate(slices.Concat(field, path)) }
	return values
}

// TextValues returns the values in a string that is a field of an object.
func TextValues(o *manifest.Object, field fieldpath.Path, text string) (helm.Values, *yamldoc.Problem) {
	values, problem := parseValues(o.File, []byte(text))
	// place maps a place in the text to the file, where the text is a block of lines or the whole of a file.
	place := func(inner yamldoc.Location, line string) (yamldoc.Location, string) {
		at, own := o.Locate(field)
		switch {
		case strings.Contains(own, ": |"):
			indent := at.Column + 1
			at.Line, at.Column, line = at.Line+inner.Line, inner.Column+indent, strings.Repeat(" ", indent)+line
		case own == "" && o.Kind == "ConfigMap" && at.Line == 1 && at.Column == 1:
			at.Line, at.Column = inner.Line, inner.Column
		default:
			line = own
		}
		if o.Encrypted {
			line = ""
		}
		return at, line
	}
	if problem != nil {
		at, _ := place(problem.Location, "")
		return values, yamldoc.Denialf(at, "the values cannot be read: %s", problem.Message)
	}
	values.Locate = func(path fieldpath.Path) (yamldoc.Location, string) { return place(values.Follow(path).Show()) }
	return values, nil
}

// FileValues returns the values in a file.
func FileValues(p manifest.Path) (helm.Values, *yamldoc.Problem) {
	data, err := p.Read()
	if err != nil {
		return helm.Values{}, manifest.Unreadable(p.Name, err)
	}
	values, problem := parseValues(p.Name, data)
	if problem == nil && values.Get("sops").Exists() {
		problem = yamldoc.Problemf(values.Location(), "SOPS has encrypted these values; decrypt the file for the check, or pass its release to --exclude")
	}
	return values, problem
}

// parseValues gives no node for a text that has no content.
func parseValues(name string, data []byte) (helm.Values, *yamldoc.Problem) {
	if len(data) > maxValuesBytes {
		return helm.Values{}, yamldoc.Problemf(yamldoc.Location{File: name, Line: 1, Column: 1}, "the values are larger than %d MiB; split them", maxValuesBytes>>20)
	}
	d := yamldoc.First(name, data)
	if d == nil {
		return helm.Values{}, nil
	}
	root, _, problem := d.Parse()
	if root.IsNull() {
		return helm.Values{}, nil
	}
	return helm.Values{Node: root}, problem
}
