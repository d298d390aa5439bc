package flux

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/offline/render"
	"github.com/usher-k8s/usher/internal/offline/render/kustomize"
)

// kustomization has the fields of Flux's Kustomization that bear on what it applies.
type kustomization struct {
	Spec struct {
		SourceRef               reference       `json:"sourceRef"`
		Path                    string          `json:"path"`
		TargetNamespace         string          `json:"targetNamespace"`
		NamePrefix              string          `json:"namePrefix"`
		NameSuffix              string          `json:"nameSuffix"`
		Components              []string        `json:"components"`
		IgnoreMissingComponents bool            `json:"ignoreMissingComponents"`
		BuildMetadata           []string        `json:"buildMetadata"`
		CommonMetadata          render.Metadata `json:"commonMetadata"`
		PostBuild               *postBuild      `json:"postBuild"`
		Force                   bool            `json:"force"`
		Prune                   bool            `json:"prune"`
		Decryption              *struct{}       `json:"decryption"`
		KubeConfig              kubeConfig      `json:"kubeConfig"`
		patches                 `json:",inline"`
	} `json:"spec"`
}

// patches is what a Kustomization and a post-renderer have in common.
type patches struct {
	Patches []types.Patch `json:"patches"`
	Images  []types.Image `json:"images"`
	// Flux's beta versions have these too.
	StrategicMerge []json.RawMessage `json:"patchesStrategicMerge"`
	JSON6902       []struct {
		Patch  json.RawMessage `json:"patch"`
		Target *types.Selector `json:"target"`
	} `json:"patchesJson6902"`
}

func (p patches) spec() types.Kustomization {
	spec := types.Kustomization{Images: p.Images}
	for _, patch := range p.Patches {
		spec.Patches = append(spec.Patches, types.Patch{Patch: patch.Patch, Target: patch.Target})
	}
	for _, patch := range p.StrategicMerge {
		spec.Patches = append(spec.Patches, types.Patch{Patch: string(patch)})
	}
	for _, patch := range p.JSON6902 {
		spec.Patches = append(spec.Patches, types.Patch{Patch: string(patch.Patch), Target: patch.Target})
	}
	return spec
}

func (d *Deployer) deployKustomization(ctx context.Context, o *manifest.Object, env *render.Environment) *render.Deployment {
	var k kustomization
	out := &render.Deployment{}
	if problem := render.Decode(o, &k); problem != nil {
		return out.Fail(problem)
	}
	out.Destination, out.Force, out.NoPrune = k.Spec.KubeConfig.destination(env.Namespace()), k.Spec.Force, !k.Spec.Prune
	source, problem := d.source(env, k.Spec.SourceRef.in(sourceGroup, env.Namespace()), render.At(o, "spec.sourceRef"))
	if problem != nil {
		return out.Fail(problem)
	}
	defer source.qualify(out)
	folder, problem := source.folder(k.Spec.Path, render.At(o, "spec.path"))
	if problem != nil {
		return out.Fail(problem)
	}

	edits := k.edits(o, folder)
	if !kustomize.HasKustomization(folder) {
		var err error
		if edits.Spec.Resources, err = source.scan(folder); err != nil {
			return out.Fail(manifest.Unreadable(folder.Name, err))
		}
	}
	in, used := source.builder.Build(ctx, folder, edits)
	out.Input, out.Used, out.Folders = *in, source.origins(used...), source.origins(folder)
	for _, name := range edits.Spec.Resources {
		out.Folders = append(out.Folders, source.origins(folder.Join(name))...)
	}
	if i := slices.IndexFunc(used, source.leavesOut); i >= 0 {
		out.Fail(yamldoc.Denialf(render.At(o, "spec.path"), "needs %s, which .sourceignore or the source's ignore leaves out; change the pattern", used[i].Name))
	}
	if len(out.Entries) == 0 {
		out.Warnings = append(out.Warnings, "deploys no objects; check its path")
	}
	if k.Spec.Decryption == nil {
		checkDecryption(o, env, out)
	}
	if k.Spec.PostBuild != nil {
		k.Spec.PostBuild.substitute(o, env, out)
	}
	owned := owner(kustomizationKind.Group, env.Namespace(), o.Name)
	out.Edit(func(o *manifest.Object) *manifest.Object { return render.WithMetadata(o, k.Spec.CommonMetadata, owned) })
	return out
}

func (k *kustomization) edits(o *manifest.Object, folder manifest.Path) kustomize.Edits {
	e := kustomize.Edits{
		Spec: k.Spec.spec(), MergeImages: true, Object: o, Field: fieldpath.MustParse("spec"), NamespaceKey: "targetNamespace",
		Hint: fmt.Sprintf("run `flux build kustomization %s --path %s --kustomization-file %s --dry-run` for details", o.Name, folder.Name, o.File),
	}
	e.Spec.Namespace, e.Spec.NamePrefix, e.Spec.NameSuffix = k.Spec.TargetNamespace, k.Spec.NamePrefix, k.Spec.NameSuffix
	e.Spec.BuildMetadata = k.Spec.BuildMetadata
	e.Spec.Components = slices.DeleteFunc(k.Spec.Components, func(name string) bool { return k.Spec.IgnoreMissingComponents && !folder.Join(name).IsFolder() })
	return e
}
