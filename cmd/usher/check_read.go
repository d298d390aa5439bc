package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/usher-k8s/usher/internal/offline/check"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/offline/render/helm"
	"github.com/usher-k8s/usher/internal/offline/render/kustomize"
)

// session is what the readings of one command share.
type session struct {
	// options have no context yet.
	options check.Options
	read    manifest.Options
	charts  *helm.Cache
	// inputs has what each path of --policies and --schemas holds, since a pipe can be read only once.
	inputs map[string]*manifest.Input
}

// pathReader reads one path of --policies or --schemas. It returns nil for one that is to be passed over.
type pathReader func(ctx context.Context, path string, o manifest.Options) (*manifest.Input, error)

func readPath(ctx context.Context, path string, o manifest.Options) (*manifest.Input, error) {
	return manifest.Read(ctx, []string{path}, o)
}

func (s session) workTree(ctx context.Context, path string, o manifest.Options) (_ *manifest.Input, err error) {
	if s.inputs[path] == nil {
		s.inputs[path], err = readPath(ctx, path, o)
	}
	return s.inputs[path], err
}

// withContext returns the session's options with what --policies and --schemas name.
func (f *checkFlags) withContext(ctx context.Context, s session, read pathReader) (o check.Options, err error) {
	o = s.options
	s.read.Exclude, s.read.Renderers = f.exclude, renderers(ctx, o, s.charts)
	if o.Context, err = readContext(ctx, f.policies, s.read, read); err != nil {
		return o, err
	}
	o.Schemas, err = readSchemas(ctx, f.schemas, s.read, read)
	return o, err
}

// readInput reads and renders the objects to judge. With --base it runs for each side, in that side's working directory.
func (f *checkFlags) readInput(ctx context.Context, paths []string, o check.Options, s session) (*manifest.Input, error) {
	s.read.Exclude, s.read.Renderers = f.exclude, renderers(ctx, o, s.charts)
	return f.readDeployed(ctx, paths, o, s)
}

// renderers build the folders whose files are not applied as they are.
func renderers(ctx context.Context, o check.Options, cache *helm.Cache) []manifest.Renderer {
	charts := helm.Renderer{Namespace: o.DefaultNamespace, Cache: cache}
	if o.Cluster != nil {
		charts.Kubernetes = o.Cluster.Release(ctx)
	}
	return []manifest.Renderer{kustomize.Renderer{}, charts}
}

// readSchemas refuses a path that has no CRD, which would otherwise leave every schema unchecked.
func readSchemas(ctx context.Context, paths []string, o manifest.Options, read pathReader) (entries []manifest.Entry, _ error) {
	for _, path := range paths {
		input, err := read(ctx, path, o)
		if err != nil {
			return nil, err
		} else if input == nil {
			continue
		}
		if !slices.ContainsFunc(input.Entries, func(e manifest.Entry) bool { return e.Problem != nil || e.Object.Kind == "CustomResourceDefinition" }) {
			return nil, fmt.Errorf("--schemas %s has no CustomResourceDefinition; kubectl get crds -o yaml prints a cluster's", path)
		}
		entries = append(entries, input.Entries...)
	}
	return entries, nil
}

// readContext refuses a path that has nothing in it, which would otherwise admit everything.
func readContext(ctx context.Context, paths []string, o manifest.Options, read pathReader) ([]manifest.Entry, error) {
	var entries []manifest.Entry
	for _, path := range paths {
		input, err := read(ctx, path, o)
		if err != nil {
			return nil, err
		} else if input == nil {
			continue
		}
		if len(input.Entries) == 0 {
			problem := &yamldoc.Problem{Location: yamldoc.Location{File: path}, Message: "--policies names it, but it has no Kubernetes objects"}
			if len(input.Skipped) > 0 {
				problem.Message += fmt.Sprintf("; %s was skipped: %s", input.Skipped[0].File, input.Skipped[0].Reason)
			}
			input.Entries = []manifest.Entry{{Problem: problem}}
		}
		entries = append(entries, input.Entries...)
	}
	return entries, nil
}
