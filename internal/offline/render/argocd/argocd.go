// Package argocd renders Applications and ApplicationSets as Argo CD does.
package argocd

import (
	"context"
	"path"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/offline/render"
	"github.com/usher-k8s/usher/internal/offline/render/helm"
	"github.com/usher-k8s/usher/internal/offline/render/kustomize"
)

const group = "argoproj.io"

var (
	applicationKind    = schema.GroupKind{Group: group, Kind: "Application"}
	applicationSetKind = schema.GroupKind{Group: group, Kind: "ApplicationSet"}
)

// Deployer is a render.Deployer.
type Deployer struct {
	// Charts has the charts, and Kubernetes is the release that they are rendered for.
	Charts     *helm.Cache
	Kubernetes apiserver.Release

	// builders maps the root of each repository to its *kustomize.Repository.
	builders sync.Map
}

// Domain implements render.Deployer.
func (*Deployer) Domain() string { return group }

// Role implements render.Deployer.
func (*Deployer) Role(o *manifest.Object) render.Role {
	if kind := o.GroupKind(); kind == applicationKind || kind == applicationSetKind {
		return render.Application
	}
	return render.Plain
}

// Hints implements render.Deployer.
func (*Deployer) Hints(o *manifest.Object) (hints []render.Hint) {
	var spec applicationSpec
	switch o.GroupKind() {
	case applicationKind:
		var app application
		_ = render.Decode(o, &app) // A hint may be empty.
		spec = app.Spec
	case applicationSetKind:
		var set applicationSet
		var template application
		if render.Decode(o, &set) == nil && convert(set.Spec.Template, &template) == nil {
			spec, hints = template.Spec, generatorHints(set.Spec.Generators)
		}
	default:
		return nil
	}
	for _, s := range spec.sources() {
		if s.Chart == "" {
			hints = append(hints, render.Hint{URL: s.RepoURL, Path: fixedPart(s.Path)})
		}
	}
	return append(hints, render.Hint{})
}

// fixedPart returns the folders of a path that come before any pattern or parameter.
func fixedPart(name string) string {
	if i := strings.IndexAny(name, "*?[{"); i >= 0 {
		name, _ = path.Split(name[:i])
	}
	return name
}

// Deploy implements render.Deployer.
func (d *Deployer) Deploy(ctx context.Context, o *manifest.Object, env *render.Environment) *render.Deployment {
	if o.GroupKind() == applicationSetKind {
		return deploySet(ctx, o, env)
	}
	return d.deployApplication(ctx, o, env)
}

func (d *Deployer) builder(root manifest.Path) *kustomize.Repository {
	builder, _ := d.builders.LoadOrStore(root.Real, kustomize.NewRepository(root, nil))
	return builder.(*kustomize.Repository)
}

func checkout(env *render.Environment, url string, at yamldoc.Location) (manifest.Path, *yamldoc.Problem) {
	root, ok := env.Checkout("", url)
	if !ok {
		return root, yamldoc.Problemf(at, "%s", render.NotCheckedOut(url))
	}
	return root, nil
}
