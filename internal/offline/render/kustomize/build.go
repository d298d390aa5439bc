package kustomize

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
)

func (k *kustomization) build(ctx context.Context) *manifest.Input {
	tree := k.tree()
	if problems := problemsOf(tree); len(problems) > 0 {
		return manifest.Failed(problems...)
	}
	objects, err := k.buildWithOrigins(ctx, tree)
	switch {
	case err != nil:
		return manifest.Failed(k.explain(tree, err)...)
	case len(objects) == 0:
		return manifest.Skipped(k.file.Name, "builds no objects")
	}
	return k.entries(tree, objects)
}

func problemsOf(tree []*kustomization) (problems []*yamldoc.Problem) {
	for _, below := range tree {
		problems = append(problems, below.problems...)
	}
	return problems
}

func (k *kustomization) entries(tree []*kustomization, objects []builtObject) *manifest.Input {
	in := &manifest.Input{}
	for _, p := range objects {
		for _, entry := range manifest.Parse("", p.JSON).Entries {
			in.Entries = append(in.Entries, k.addTrace(tree, entry, p.Origin))
		}
	}
	return in
}

// buildWithOrigins builds with kustomize's origin annotations, and again without them if they may have
// changed the result, as when a replacement copies an object's annotations.
func (k *kustomization) buildWithOrigins(ctx context.Context, tree []*kustomization) ([]builtObject, error) {
	if err := checkRepetition(tree); err != nil {
		return nil, err
	}
	if k.spec.CheckEmpty() != nil || slices.Contains(k.spec.BuildMetadata, types.OriginAnnotations) {
		return k.run(ctx, tree, false)
	}
	traced, err := k.run(ctx, tree, true)
	if _, isLimit := errors.AsType[limitError](err); isLimit || err == nil && !slices.ContainsFunc(traced, mentionsOrigin) {
		return traced, err
	}
	plain, err := k.run(ctx, tree, false)
	if len(plain) == len(traced) {
		for i := range plain {
			plain[i].Origin = traced[i].Origin
		}
	}
	return plain, err
}

func mentionsOrigin(p builtObject) bool {
	marks := []string{"config.kubernetes.io/origin", "config.kubernetes.io/transformations", types.OriginAnnotations}
	return slices.ContainsFunc(marks, func(mark string) bool { return bytes.Contains(p.JSON, []byte(mark)) })
}

func (k *kustomization) run(ctx context.Context, tree []*kustomization, trace bool) (objects []builtObject, err error) {
	files := newCheckedFiles(tree)
	if trace {
		files.content[k.file.Real], err = k.withOrigins()
		if err != nil {
			return nil, err
		}
	}
	customSchema := slices.ContainsFunc(tree, func(k *kustomization) bool { return len(k.spec.OpenAPI) > 0 })
	return sharedBuilder.build(ctx, files, buildRequest{Dir: k.dir.Real, DropOrigins: trace, CustomSchema: customSchema, AsDeployer: k.edits != nil})
}

// withOrigins returns the kustomization file with origin annotations turned on.
func (k *kustomization) withOrigins() ([]byte, error) {
	encoded, err := kubeyaml.YAMLToJSON(k.file.data)
	if err != nil {
		return nil, err
	}
	spec := map[string]json.RawMessage{}
	if err := json.Unmarshal(encoded, &spec); err != nil {
		return nil, err
	}
	spec["buildMetadata"], _ = json.Marshal(append(slices.Clip(k.spec.BuildMetadata), types.OriginAnnotations)) // Strings cannot fail.
	return json.Marshal(spec)
}

// recoverAs turns a panic into an error. Kustomize panics on some malformed input.
func recoverAs(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("kustomize: %v", cause)
	}
}

// checkedFiles gives kustomize only the bytes that were checked.
type checkedFiles struct {
	filesys.FileSystem
	content map[string][]byte
}

func newCheckedFiles(tree []*kustomization) checkedFiles {
	files := checkedFiles{filesys.MakeFsOnDisk(), map[string][]byte{}}
	for _, k := range tree {
		for _, f := range k.inputs {
			files.content[f.Real] = f.data
		}
	}
	return files
}

func (v checkedFiles) ReadFile(path string) ([]byte, error) {
	if data, ok := v.content[path]; ok {
		return data, nil
	}
	return nil, &fs.PathError{Op: "read", Path: path, Err: fs.ErrNotExist}
}

// buildFailures translates kustomize's errors, which cannot be shown: they quote patches and
// literals, those of Secrets included.
var buildFailures = []struct{ text, cause string }{
	{"already registered id", "two resources have the same kind, namespace and name; remove or rename one"},
	{"failed to find unique target", "a patch matches no resource, or several; correct its kind, name or namespace"},
	{"unable to parse SM or JSON patch", "a patch is neither an object nor a list of operations; correct it"},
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

// resourceID is the object that a duplicate or a patch names, which can be shown.
var resourceID = regexp.MustCompile(`(?:already registered id:|unique target for patch) (\w{1,63})\.[\w.\[\]-]*/([\w.:-]{1,253})\.[\w\[\]-]+`)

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
	if limit, ok := errors.AsType[limitError](err); ok {
		return append(problems, yamldoc.Problemf(k.start(), "cannot be built: %s", limit))
	}
	for _, below := range tree {
		for _, f := range below.resources {
			for _, entry := range f.parsed().Entries {
				if entry.Problem != nil {
					problems = append(problems, yamldoc.Denialf(entry.Problem.Location, "%s", entry.Problem.Message))
				}
			}
		}
		for _, p := range below.patches {
			if problem := p.problem(); problem != nil {
				problems = append(problems, yamldoc.Denialf(problem.Location, "%s", problem.Message))
			}
		}
	}
	if len(problems) > 0 {
		return problems
	}
	if _, cause := parseError(err); cause != "" {
		if id := resourceID.FindStringSubmatch(err.Error()); id != nil {
			cause = id[1] + " " + id[2] + ": " + cause
		}
		return append(problems, yamldoc.Denialf(k.start(), "cannot be built: %s (%s)", cause, k.detailsHint()))
	}
	return append(problems, yamldoc.Denialf(k.start(), "cannot be built; %s", k.detailsHint()))
}
