package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/offline/check"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/render"
	"github.com/usher-k8s/usher/internal/offline/render/argocd"
	"github.com/usher-k8s/usher/internal/offline/render/flux"
)

// parseSources reads the values of --source.
func parseSources(values []string) (map[string]string, error) {
	sources := map[string]string{}
	for _, value := range values {
		url, folder, _ := strings.Cut(value, "=")
		if url == "" || folder == "" {
			return nil, errors.New("--source takes URL=FOLDER, as in github.com/example/apps=../apps")
		} else if !manifest.Named(folder).IsFolder() {
			return nil, fmt.Errorf("--source names %s, which is no folder; check the repository out there", folder)
		}
		sources[url] = folder
	}
	return sources, nil
}

// readDeployed reads paths with all that Flux and Argo CD would deploy from them.
func (f *checkFlags) readDeployed(ctx context.Context, paths []string, o check.Options, s session) (_ *manifest.Input, err error) {
	read := render.Options{Options: s.read, Context: o.Context, DefaultNamespace: o.DefaultNamespace}
	if read.Sources, err = parseSources(f.sources); err != nil {
		return nil, err
	}
	if s.charts.Pull {
		read.Workers = 8 // They mostly wait for a repository.
	}
	var release apiserver.Release
	if o.Cluster != nil {
		release = o.Cluster.Release(ctx)
		read.Stored = func(ref render.Ref) (*manifest.Object, error) { return storedObject(ctx, o.Cluster, ref) }
	}
	fluxDeployer := &flux.Deployer{Charts: s.charts, Kubernetes: release}
	defer func() { err = errors.Join(err, fluxDeployer.Close()) }()
	read.Deployers = []render.Deployer{fluxDeployer, &argocd.Deployer{Charts: s.charts, Kubernetes: release}}
	return render.Read(ctx, paths, read)
}

// storedObject reads no Secret, since a pull request could have it substituted into anything that a report shows.
func storedObject(ctx context.Context, cluster view.View, ref render.Ref) (*manifest.Object, error) {
	if ref.Group == "" && ref.Kind == "Secret" {
		return nil, nil
	}
	var object unstructured.Unstructured
	mapping, err := cluster.RESTMapper().RESTMapping(ref.GroupKind)
	if err == nil {
		object.SetGroupVersionKind(mapping.GroupVersionKind)
		err = cluster.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, &object)
	}
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading %s from the cluster: %w", ref, err)
	}
	data, _ := object.MarshalJSON() // It was decoded from JSON.
	entry := manifest.Parse("cluster:"+ref.Name, data).Entries[0]
	if entry.Problem != nil {
		return nil, fmt.Errorf("%s in the cluster %s", ref, entry.Problem.Message)
	}
	return entry.Object, nil
}
