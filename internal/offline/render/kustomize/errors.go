package kustomize

import (
	"regexp"
	"strings"

	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
)

// buildFailures translates kustomize's errors, which cannot be shown: they quote patches and
// literals, those of Secrets included.
var buildFailures = []struct{ text, cause string }{
	{"already registered id", "two resources have the same kind, namespace and name; remove or rename one"},
	{"failed to find unique target", "a patch matches no resource, or several; correct its kind, name or namespace"},
	{"operation does not apply", "a JSON patch names a path that its target lacks; correct the path"},
	{"cannot merge or replace", "a generator merges into or replaces an object that does not exist; correct its name or behavior"},
	{"behavior must be merge or replace", "a generator makes an object that exists already; set its behavior to merge or replace"},
	{"invalid literal source", "a generator has a literal that is not key=value; correct it"},
	{"security; file", "it uses a file outside its folder; move the file in, or make a base of it"},
	{"cycle detected", "it uses a folder that contains it; move the base beside the overlay"},
	{"expected kind", "a Component is under resources, or a base under components; move the entry"},
	{"kustomization.yaml is empty", "a kustomization is empty; list its resources"},
	{"missing metadata.name", "a resource or patch has no name; kustomize needs one, even with generateName"},
}

var unknownField = regexp.MustCompile(`unknown field "([\w./-]{1,63})"`)

// parseError is the one place that reads the text of kustomize's errors, which have no types. It
// returns the field that a kustomization may not have, or the cause of a failed build, if it knows.
func parseError(err error) (field, cause string) {
	if match := unknownField.FindStringSubmatch(err.Error()); match != nil {
		field = match[1]
	}
	for _, failure := range buildFailures {
		if strings.Contains(err.Error(), failure.text) {
			return field, failure.cause
		}
	}
	return field, ""
}

// explain says why a build failed. It prefers the mistakes in the files themselves, which come with a line.
func (k *kustomization) explain(tree []*kustomization, err error) (problems []*yamldoc.Problem) {
	for _, below := range tree {
		for _, f := range below.resources {
			for _, entry := range f.parsed().Entries {
				if entry.Problem != nil {
					problems = append(problems, entry.Problem)
				}
			}
		}
		for _, p := range below.patches {
			if problem := p.problem(); problem != nil {
				problems = append(problems, problem)
			}
		}
	}
	if len(problems) > 0 {
		return problems
	}
	if _, cause := parseError(err); cause != "" {
		return append(problems, yamldoc.Problemf(k.start(), "cannot be built: %s (%s)", cause, k.detailsHint()))
	}
	return append(problems, yamldoc.Problemf(k.start(), "cannot be built; %s", k.detailsHint()))
}
