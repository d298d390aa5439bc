package kustomize

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
)

// Edits are what a deployer writes into a kustomization before it builds it.
type Edits struct {
	// Spec has the edits. Its Resources are used only where the folder has no kustomization.
	Spec types.Kustomization
	// MergeImages keeps what an entry of Spec.Images leaves out of the kustomization's entry for that image.
	// Otherwise only a * does.
	MergeImages bool

	// Object asks for the edits. It has them at Field, by the names that a kustomization gives them.
	Object *manifest.Object
	Field  fieldpath.Path
	// NamespaceKey is its name for the namespace.
	NamespaceKey string
	// Hint says how to see the deployer's own error.
	Hint string
}

func (e *Edits) locate(entry fieldpath.Path) (yamldoc.Location, string) {
	if entry.String() == "namespace" {
		entry = fieldpath.Path{}.Child(e.NamespaceKey)
	}
	return e.Object.Locate(slices.Concat(e.Field, entry))
}

func (e *Edits) at(key string, index int) yamldoc.Location {
	at, _ := e.locate(fieldpath.Path{}.Child(key).At(index))
	return at
}

// appliedTo returns spec with the edits.
func (e *Edits) appliedTo(spec types.Kustomization) types.Kustomization {
	spec.Namespace = cmp.Or(e.Spec.Namespace, spec.Namespace)
	spec.NamePrefix, spec.NameSuffix = cmp.Or(e.Spec.NamePrefix, spec.NamePrefix), cmp.Or(e.Spec.NameSuffix, spec.NameSuffix)
	spec.Patches, spec.Components = slices.Concat(spec.Patches, e.Spec.Patches), slices.Concat(spec.Components, e.Spec.Components)
	spec.Labels = slices.Concat(spec.Labels, e.Spec.Labels)
	spec.CommonLabels = joined(spec.CommonLabels, e.Spec.CommonLabels) //nolint:staticcheck // Argo CD writes it.
	spec.CommonAnnotations = joined(spec.CommonAnnotations, e.Spec.CommonAnnotations)
	if len(e.Spec.BuildMetadata) > 0 {
		spec.BuildMetadata = e.Spec.BuildMetadata
	}
	spec.Replicas = append(slices.DeleteFunc(slices.Clone(spec.Replicas), func(old types.Replica) bool {
		return slices.ContainsFunc(e.Spec.Replicas, func(r types.Replica) bool { return r.Name == old.Name })
	}), e.Spec.Replicas...)
	spec.Images = slices.Clone(spec.Images)
	for _, image := range e.Spec.Images {
		i := slices.IndexFunc(spec.Images, func(old types.Image) bool { return old.Name == image.Name })
		if i < 0 {
			i, spec.Images = len(spec.Images), append(spec.Images, types.Image{})
		}
		spec.Images[i] = e.image(spec.Images[i], image)
	}
	return spec
}

func (e *Edits) image(old, image types.Image) types.Image {
	const keep = "*"
	if image.NewName == keep || e.MergeImages && image.NewName == "" {
		image.NewName = old.NewName
	}
	if e.MergeImages && image.NewTag == "" && image.Digest == "" {
		image.NewTag, image.Digest = keep, keep
	}
	if image.NewTag == keep {
		image.NewTag = old.NewTag
	}
	if image.Digest == keep {
		image.Digest = old.Digest
	}
	return image
}

func joined(a, b map[string]string) map[string]string {
	if len(b) == 0 {
		return a
	}
	all := map[string]string{}
	for _, entries := range []map[string]string{a, b} {
		maps.Copy(all, entries)
	}
	return all
}

// edit returns a copy of k with the edits. It reads what they refer to.
func (l *loader) edit(k kustomization, e *Edits) *kustomization {
	k.edits, k.spec = e, e.appliedTo(k.spec)
	data, _ := json.Marshal(k.spec) // It has only strings, numbers and lists of them.
	k.file = &inputFile{Path: k.file.Path, data: data, parsed: k.file.parsed}
	k.inputs = slices.Concat([]*inputFile{k.file}, k.inputs[1:])
	k.children, k.resources, k.patches, k.problems = slices.Clip(k.children), slices.Clip(k.resources), slices.Clip(k.patches), slices.Clip(k.problems)
	for i, name := range e.Spec.Components {
		(&references{l, &k, func(string) yamldoc.Location { return e.at("components", i) }}).fileOrFolder(name)
	}
	for i, p := range e.Spec.Patches {
		at, _ := e.locate(fieldpath.Path{}.Child("patches").At(i).Child("patch"))
		r := &references{l, &k, func(string) yamldoc.Location { return at }}
		if r.patch(p.Path, "", p.Target); p.Patch != "" && r.withinLimits(p.Patch) {
			k.patches = append(k.patches, e.patches(at, p)...)
		}
	}
	return &k
}

// patches traces a patch line by line if it is written at the place that its object gives for it, and was not generated.
func (e *Edits) patches(at yamldoc.Location, p types.Patch) (patches []patch) {
	host := e.Object.Source.Document
	if n := host.Root().Search(p.Patch); n.Exists() && n.Location().File == at.File && n.Location().Line == at.Line {
		return inlinePatches(host, p.Patch, p.Target)
	}
	for _, d := range yamldoc.Split("", []byte(p.Patch)) {
		patches = append(patches, patch{d, p.Target, at})
	}
	return patches
}
