package render

import (
	"slices"
	"strings"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/offline/render/helm"
)

// InlineValues returns the values that are a field of an object.
func InlineValues(o *manifest.Object, field fieldpath.Path, data []byte) helm.Values {
	values, _ := FirstValues(helm.ParseValues(o.File, data)) // It is a part of valid JSON.
	values.Locate = func(path fieldpath.Path) (yamldoc.Location, string) { return o.Locate(slices.Concat(field, path)) }
	return values
}

// TextValues returns the values in a string that is a field of an object, as helm.ParseValues does.
func TextValues(o *manifest.Object, field fieldpath.Path, text string) ([]helm.Values, *yamldoc.Problem) {
	all, problem := helm.ParseValues(o.File, []byte(text))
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
		problem = yamldoc.Denialf(at, "the values cannot be read: %s", problem.Message)
	}
	for i, values := range all {
		all[i].Locate = func(path fieldpath.Path) (yamldoc.Location, string) { return place(values.Follow(path).Show()) }
	}
	return all, problem
}

// FileValues returns the values in a file, as helm.ParseValues does.
func FileValues(p manifest.Path) ([]helm.Values, *yamldoc.Problem) {
	data, err := p.Read()
	if err != nil {
		return nil, manifest.Unreadable(p.Name, err)
	}
	all, problem := helm.ParseValues(p.Name, data)
	for _, values := range all {
		if values.Get("sops").Exists() {
			return nil, yamldoc.Problemf(values.Location(), "SOPS has encrypted these values; decrypt the file for the check, or pass its release to --exclude")
		}
	}
	return all, problem
}

// FirstValues is for a tool that, unlike Helm, reads only the first document.
func FirstValues(all []helm.Values, problem *yamldoc.Problem) (helm.Values, *yamldoc.Problem) {
	if len(all) == 0 {
		return helm.Values{}, problem
	}
	return all[0], nil
}
