package flux

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/render"
	"github.com/usher-k8s/usher/internal/offline/render/helm"
	"github.com/usher-k8s/usher/internal/offline/render/kustomize"
)

// helmRelease has the fields of a HelmRelease that bear on what it installs.
type helmRelease struct {
	Spec struct {
		Chart           *helmChart        `json:"chart"`
		ChartRef        *reference        `json:"chartRef"`
		ReleaseName     string            `json:"releaseName"`
		TargetNamespace string            `json:"targetNamespace"`
		Values          json.RawMessage   `json:"values"`
		ValuesFrom      []valuesReference `json:"valuesFrom"`
		PostRenderers   []struct {
			Kustomize patches `json:"kustomize"`
		} `json:"postRenderers"`
		PostRenderStrategy string          `json:"postRenderStrategy"`
		CommonMetadata     render.Metadata `json:"commonMetadata"`
		KubeConfig         kubeConfig      `json:"kubeConfig"`
		Install            action          `json:"install"`
		Upgrade            action          `json:"upgrade"`
		Test               struct {
			Enable bool `json:"enable"`
		} `json:"test"`
	} `json:"spec"`
}

// action has the options of an installation or an upgrade.
type action struct {
	CRDs                    string `json:"crds"`
	SkipCRDs                bool   `json:"skipCRDs"`
	CreateNamespace         bool   `json:"createNamespace"`
	DisableHooks            bool   `json:"disableHooks"`
	DisableSchemaValidation bool   `json:"disableSchemaValidation"`
}

// name returns the release's. Flux shortens one that Helm would refuse.
func (r *helmRelease) name(o *manifest.Object) string {
	const longest, digits = 53, 12
	name := cmp.Or(r.Spec.ReleaseName, strings.TrimPrefix(r.Spec.TargetNamespace+"-"+o.Name, "-"))
	if len(name) > longest {
		name = fmt.Sprintf("%s-%.*x", name[:longest-digits-1], digits/2, sha256.Sum256([]byte(name)))
	}
	return name
}

func (d *Deployer) deployRelease(ctx context.Context, o *manifest.Object, env *render.Environment) *render.Deployment {
	var r helmRelease
	out := &render.Deployment{}
	if problem := render.Decode(o, &r); problem != nil {
		return out.Fail(problem)
	}
	spec := &r.Spec
	out.Namespace, out.Destination = cmp.Or(spec.TargetNamespace, env.Namespace()), spec.KubeConfig.destination(env.Namespace())
	out.CreatesNamespace = spec.Install.CreateNamespace
	release := helm.Release{
		Name: r.name(o), Namespace: out.Namespace, Kubernetes: d.Kubernetes, At: o.Location,
		SkipCRDs:  (spec.Install.SkipCRDs || spec.Install.CRDs == "Skip") && cmp.Or(spec.Upgrade.CRDs, "Skip") == "Skip",
		SkipHooks: spec.Install.DisableHooks && spec.Upgrade.DisableHooks, SkipTests: !spec.Test.Enable,
		SkipSchemaValidation: spec.Install.DisableSchemaValidation,
	}
	chart := (&chartLoader{d, o, env, out, &release}).load(ctx, &r)
	unresolved := r.addValues(o, env, out, &release)
	if chart == nil || len(out.Problems) > 0 {
		return out
	}
	// A value that is yet to be substituted may be of any type.
	release.SkipSchemaValidation = release.SkipSchemaValidation || len(unresolved) > 0 || o.Encrypted
	release.APIVersions = env.APIVersions(out.Destination, chart.AsksAbout)
	out.Add(chart.Render(ctx, release))
	r.postRender(ctx, o, out)
	if len(unresolved) > 0 || o.Encrypted || hasVariable(string(spec.Values)) && o.Target.Destination == "" {
		out.Undecide()
	}

	owned := owner(helmReleaseKind.Group, env.Namespace(), o.Name)
	managed := render.Metadata{
		Labels:      map[string]string{"app.kubernetes.io/managed-by": "Helm"},
		Annotations: map[string]string{"meta.helm.sh/release-name": release.Name, "meta.helm.sh/release-namespace": release.Namespace},
	}
	out.Edit(func(rendered *manifest.Object) *manifest.Object {
		rendered.Unresolved, rendered.Encrypted = unresolved, rendered.Encrypted || o.Encrypted
		if isHook(rendered) {
			return render.WithMetadata(rendered, spec.CommonMetadata, owned)
		}
		return render.WithMetadata(rendered, spec.CommonMetadata, owned, managed)
	})
	return out
}

func isHook(o *manifest.Object) bool { return render.MetadataOf(o).Annotations["helm.sh/hook"] != "" }

// postRender patches all but the files of crds/, which Flux applies by themselves.
func (r *helmRelease) postRender(ctx context.Context, o *manifest.Object, out *render.Deployment) {
	for i, renderer := range r.Spec.PostRenderers {
		if slices.ContainsFunc(out.Entries, func(e manifest.Entry) bool { return e.Problem != nil }) {
			return
		}
		var objects []*manifest.Object
		out.Entries = slices.DeleteFunc(out.Entries, func(e manifest.Entry) bool {
			if e.Object.InCRDsFolder || r.Spec.PostRenderStrategy == "nohooks" && isHook(e.Object) {
				return false
			}
			objects = append(objects, e.Object)
			return true
		})
		out.Add(kustomize.Patch(ctx, objects, kustomize.Edits{
			Spec: renderer.Kustomize.spec(), Object: o, Field: fieldpath.MustParse("spec.postRenderers").At(i).Child("kustomize"),
			Hint: "apply the patches to the output of `helm template` for details",
		}))
	}
}
