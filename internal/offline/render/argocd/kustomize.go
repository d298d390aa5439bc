package argocd

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/offline/render/kustomize"
)

type kustomizeOptions struct {
	NamePrefix string   `json:"namePrefix"`
	NameSuffix string   `json:"nameSuffix"`
	Namespace  string   `json:"namespace"`
	Images     []string `json:"images"`
	Replicas   []struct {
		Name  string             `json:"name"`
		Count intstr.IntOrString `json:"count"`
	} `json:"replicas"`
	CommonLabels              map[string]string `json:"commonLabels"`
	LabelWithoutSelector      bool              `json:"labelWithoutSelector"`
	LabelIncludeTemplates     bool              `json:"labelIncludeTemplates"`
	CommonAnnotations         map[string]string `json:"commonAnnotations"`
	CommonAnnotationsEnvsubst bool              `json:"commonAnnotationsEnvsubst"`
	Patches                   []types.Patch     `json:"patches"`
	Components                []string          `json:"components"`
	IgnoreMissingComponents   bool              `json:"ignoreMissingComponents"`
}

func (r *rendering) renderKustomization(ctx context.Context) *yamldoc.Problem {
	if !kustomize.HasKustomization(r.folder) {
		return yamldoc.Denialf(r.at("path"), "%s has no kustomization file; add one, or remove kustomize from the source", r.folder.Name)
	}
	in, used := r.builder(r.root).Build(ctx, r.folder, kustomize.Edits{
		Spec: r.edits(cmp.Or(r.Kustomize, &kustomizeOptions{})), Object: r.object, Field: r.field.Child("kustomize"), NamespaceKey: "namespace",
		Hint: "run `argocd app manifests " + r.object.Name + " --local " + r.folder.Name + "` for details",
	})
	r.out.Add(in)
	r.out.Used, r.out.Folders = append(r.out.Used, used...), append(r.out.Folders, r.folder)
	return nil
}

// edits returns what Argo CD's calls of `kustomize edit` write.
func (r *rendering) edits(o *kustomizeOptions) types.Kustomization {
	spec := types.Kustomization{NamePrefix: o.NamePrefix, NameSuffix: o.NameSuffix, Namespace: o.Namespace, Patches: o.Patches, CommonAnnotations: o.CommonAnnotations}
	spec.Components = slices.DeleteFunc(slices.Clone(o.Components), func(name string) bool { return o.IgnoreMissingComponents && !r.folder.Join(name).IsFolder() })
	for _, text := range o.Images {
		spec.Images = append(spec.Images, parseImage(r.expand(text)))
	}
	for _, replica := range o.Replicas {
		spec.Replicas = append(spec.Replicas, types.Replica{Name: replica.Name, Count: int64(replica.Count.IntValue())})
	}
	if o.CommonAnnotationsEnvsubst {
		spec.CommonAnnotations = r.expandAll(o.CommonAnnotations)
	}
	if labels := r.expandAll(o.CommonLabels); o.LabelWithoutSelector && len(labels) > 0 {
		spec.Labels = []types.Label{{Pairs: labels, IncludeTemplates: o.LabelIncludeTemplates}}
	} else {
		spec.CommonLabels = labels //nolint:staticcheck // It is what `kustomize edit add label` writes.
	}
	return spec
}

func (r *rendering) expandAll(entries map[string]string) map[string]string {
	expanded := map[string]string{}
	for key, value := range entries {
		expanded[key] = r.expand(value)
	}
	return expanded
}

// parseImage reads [NAME=]IMAGE[:TAG][@DIGEST].
func parseImage(text string) (image types.Image) {
	name, replacement, renames := strings.Cut(text, "=")
	if !renames {
		replacement = name
	}
	replacement, image.Digest, _ = strings.Cut(replacement, "@")
	if i := strings.LastIndexByte(replacement, ':'); i > strings.LastIndexByte(replacement, '/') {
		replacement, image.NewTag = replacement[:i], replacement[i+1:]
	}
	if image.Name = replacement; renames {
		image.Name, image.NewName = name, replacement
	}
	return image
}
