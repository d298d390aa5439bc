// Package flux renders Kustomizations and HelmReleases as Flux's controllers do.
package flux

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/render"
	"github.com/usher-k8s/usher/internal/offline/render/helm"
)

const sourceGroup = "source.toolkit.fluxcd.io"

var (
	kustomizationKind = schema.GroupKind{Group: "kustomize.toolkit.fluxcd.io", Kind: "Kustomization"}
	helmReleaseKind   = schema.GroupKind{Group: "helm.toolkit.fluxcd.io", Kind: "HelmRelease"}
	generatorKind     = schema.GroupKind{Group: "source.extensions.fluxcd.io", Kind: "ArtifactGenerator"}
	gitRepositoryKind = schema.GroupKind{Group: sourceGroup, Kind: "GitRepository"}
)

// Deployer is a render.Deployer. Close it when all is read.
type Deployer struct {
	// Charts has the charts, and Kubernetes is the release that they are rendered for.
	Charts     *helm.Cache
	Kubernetes apiserver.Release

	// sources maps a key to a function that returns the *source.
	sources sync.Map

	mu sync.Mutex
	// temporary are the folders of the artifacts that were put together.
	temporary []string
}

// Close removes the temporary folders.
func (d *Deployer) Close() (err error) {
	for _, folder := range d.temporary {
		err = errors.Join(err, os.RemoveAll(folder))
	}
	return err
}

// Domain implements render.Deployer.
func (*Deployer) Domain() string { return "fluxcd.io" }

// Role implements render.Deployer.
func (*Deployer) Role(o *manifest.Object) render.Role {
	switch o.GroupKind() {
	case kustomizationKind:
		return render.Application
	case helmReleaseKind:
		return render.Release
	}
	return render.Plain
}

// Hints implements render.Deployer.
func (*Deployer) Hints(o *manifest.Object) (hints []render.Hint) {
	switch o.GroupKind() {
	case kustomizationKind:
		var k kustomization
		if render.Decode(o, &k) != nil || k.Spec.SourceRef.Kind == externalArtifact {
			return []render.Hint{{}}
		}
		return []render.Hint{{Source: k.Spec.SourceRef.Name, Path: k.Spec.Path}}
	case gitRepositoryKind:
		var r repository
		_ = render.Decode(o, &r) // A hint may be empty.
		return []render.Hint{{Source: o.Name, URL: r.Spec.URL}}
	case generatorKind:
		var g generator
		_ = render.Decode(o, &g) // A hint may be empty.
		return g.hints()
	case helmReleaseKind:
		var r helmRelease
		if render.Decode(o, &r) == nil && r.Spec.Chart != nil && r.Spec.Chart.Spec.SourceRef.Kind == gitRepositoryKind.Kind {
			return []render.Hint{{Source: r.Spec.Chart.Spec.SourceRef.Name, Path: r.Spec.Chart.Spec.Chart}}
		}
	}
	return nil
}

// Deploy implements render.Deployer.
func (d *Deployer) Deploy(ctx context.Context, o *manifest.Object, env *render.Environment) *render.Deployment {
	deploy := d.deployRelease
	if o.GroupKind() == kustomizationKind {
		deploy = d.deployKustomization
	}
	out := deploy(ctx, o, env)
	checkDependencies(o, env, out)
	return out
}

// reference names another object. Its namespace is by default that of the object which has it.
type reference struct {
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
}

func (r reference) in(group, namespace string) render.Ref {
	return render.Ref{GroupKind: schema.GroupKind{Group: group, Kind: r.Kind}, Namespace: cmp.Or(r.Namespace, namespace), Name: r.Name}
}

// kubeConfig sends a deployment to another cluster.
type kubeConfig struct {
	SecretRef    reference `json:"secretRef"`
	ConfigMapRef reference `json:"configMapRef"`
}

func (k kubeConfig) destination(namespace string) string {
	if name := cmp.Or(k.SecretRef.Name, k.ConfigMapRef.Name); name != "" {
		return "kubeconfig " + namespace + "/" + name
	}
	return ""
}

// owner returns the labels by which a controller marks what an object of its group has deployed.
func owner(group, namespace, name string) render.Metadata {
	return render.Metadata{Labels: map[string]string{group + "/name": name, group + "/namespace": namespace}}
}

func hasVariable(text string) bool { return strings.Contains(text, "${") }
