package render

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/kube/parallel"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/offline/render/helm"
)

const (
	maxDeployments   = 20000
	maxDeployedBytes = 256 << 20
	maxDepth         = 20
	// maxAttempts bounds how often an object is deployed anew because what it reads has changed.
	maxAttempts = 8
)

// Options adjust Read.
type Options struct {
	manifest.Options
	Deployers []Deployer
	// Workers is how many objects are deployed at once, if that is more than there are cores.
	Workers int
	// Sources maps the URLs of repositories to the folders that have their files.
	Sources map[string]string
	// Context has objects that a deployer may read, and that are not deployed themselves.
	Context []manifest.Entry
	// Stored, if set, returns a cluster's object, or nil.
	Stored func(Ref) (*manifest.Object, error)
	// DefaultNamespace is for the objects that name none, and that no deployer gives one.
	DefaultNamespace string
}

// reading is one call of Read.
type reading struct {
	Options
	reader   *manifest.Reader
	excludes manifest.Excludes
	hints    *hints
	context  map[Ref][]member

	// roots has an entry for each part that has been read.
	roots map[*manifest.Part]*root
	// survey is where things stand. It does not change while objects are deployed.
	survey *survey

	deployedBytes atomic.Int64
	// served maps each CRD to the kinds that it serves.
	served sync.Map
	// server knows the built-in kinds, and clusterScoped keeps what it has said of them.
	server        func() *apiserver.Server
	clusterScoped sync.Map
}

// Read is manifest.Read with what the objects deploy.
//
// It works in rounds. Each does the first of these that is still to do, so that as little as possible is read
// by itself which then turns out to be a part of some deployment.
func Read(ctx context.Context, paths []string, o Options) (*manifest.Input, error) {
	reader, err := manifest.NewReader(ctx, paths, o.Options)
	if err != nil {
		return nil, err
	}
	r := &reading{Options: o, reader: reader, roots: map[*manifest.Part]*root{}}
	r.excludes, _ = manifest.NewExcludes(o.Exclude) // NewReader has checked them.
	r.server = sync.OnceValue(func() *apiserver.Server { return apiserver.New(apiserver.Options{}) })
	r.hints = r.findHints(ctx)
	for ctx.Err() == nil {
		r.survey = r.takeSurvey()
		switch {
		case r.survey.count() > maxDeployments || r.deployedBytes.Load() > maxDeployedBytes:
			return nil, fmt.Errorf("the input has more than %d deployments, or %d MiB of their objects; look for one that makes copies of itself, or check one cluster at a time",
				maxDeployments, maxDeployedBytes>>20)
		case r.deploy(ctx, Application):
		case r.readParts(ctx, r.hints.isStart):
		case r.readParts(ctx, func(p *manifest.Part) bool { return !isChart(p) }):
		case r.deploy(ctx, Release):
		case r.readParts(ctx, isChart):
		default:
			return r.collect(), nil
		}
	}
	return nil, ctx.Err()
}

func isChart(p *manifest.Part) bool {
	_, ok := p.Renderer().(helm.Renderer)
	return ok
}

// readParts reads the wanted parts that no deployment uses. It reports whether there were any.
func (r *reading) readParts(ctx context.Context, wanted func(*manifest.Part) bool) bool {
	parts := slices.DeleteFunc(slices.Clone(r.reader.Parts), func(p *manifest.Part) bool {
		return r.roots[p] != nil || !wanted(p) || r.survey.covers(p) || r.survey.leftOutBy(p) != nil
	})
	if r.reader.Read(ctx, parts); ctx.Err() != nil {
		return true
	}
	for _, part := range parts {
		top := &root{part: part}
		top.nodes = r.nodesOf(part.Input(), top, nil)
		r.roots[part] = top
	}
	return len(parts) > 0
}

// deploy deploys the objects of a role that have not been, or whose inputs have changed. It reports whether there were any.
func (r *reading) deploy(ctx context.Context, role Role) bool {
	due := slices.DeleteFunc(slices.Clone(r.survey.due), func(n *node) bool { return n.role != role })
	parallel.WithWorkers(ctx, max(r.Workers, runtime.GOMAXPROCS(0)), len(due), func(i int) {
		if r.deployedBytes.Load() > maxDeployedBytes {
			return
		}
		n := due[i]
		n.attempts, n.outdated = n.attempts+1, false
		n.env = &Environment{reading: r, node: n}
		n.deployment = r.deploymentOf(ctx, n)
		n.children = r.nodesOf(&n.deployment.Input, n.root, n)
		for _, entry := range n.deployment.Entries {
			if entry.Object != nil {
				r.deployedBytes.Add(int64(len(entry.Object.JSON)))
			}
		}
	})
	return len(due) > 0
}

func (r *reading) deploymentOf(ctx context.Context, n *node) *Deployment {
	refuse := func(format string, args ...any) *Deployment {
		return new(Deployment).Fail(yamldoc.Problemf(n.object.Location, format, args...))
	}
	skip := func(name string) manifest.Input {
		return *manifest.Skipped(name, fmt.Sprintf("matches --exclude, so what %s deploys is not judged", n.ref))
	}
	switch {
	case r.excludes.Match(n.object.File):
		return &Deployment{Input: skip(n.object.File)}
	case n.attempts > maxAttempts:
		return refuse("keeps changing the objects that it reads; move those to a deployment of their own")
	case n.depth() > maxDepth:
		return refuse("is deployed through more than %d others; look for one that makes new copies of itself", maxDepth)
	}
	d := n.deployer.Deploy(ctx, n.object, n.env)
	if len(d.Folders) > 0 && !slices.ContainsFunc(d.Folders, func(p manifest.Path) bool { return !r.excludes.Match(p.Name) }) {
		return &Deployment{Input: skip(d.Folders[0].Name), Used: d.Used}
	}
	d.takeProblems(n.object)
	// The folder that has the object itself was not meant, and a path that may exist elsewhere is no misspelling.
	d.Meant = slices.DeleteFunc(d.Meant, func(p manifest.Path) bool {
		return p.Contains(n.root.part.Path) || !slices.ContainsFunc(d.Problems, func(p *yamldoc.Problem) bool { return p.Denied })
	})
	return d
}

// nodesOf returns a node for each object that asks for a deployment.
func (r *reading) nodesOf(in *manifest.Input, top *root, parent *node) (nodes []*node) {
	for _, entry := range in.Entries {
		for _, deployer := range r.Deployers {
			if o := entry.Object; o != nil && deployer.Role(o) != Plain {
				nodes = append(nodes, &node{object: o, shown: o, deployer: deployer, role: deployer.Role(o), root: top, parent: parent})
			}
		}
	}
	return nodes
}

// collect lists each part that no deployment uses, followed by what it deploys.
func (r *reading) collect() *manifest.Input {
	r.survey.separateConflicts()
	var inputs []*manifest.Input
	for _, part := range r.reader.Parts {
		top, covered := r.roots[part], r.survey.covers(part)
		if by := r.survey.leftOutBy(part); by != nil && !covered {
			inputs = append(inputs, manifest.Skipped(part.Name, fmt.Sprintf("is for %s, which nothing deploys; list that in its kustomization, or name this path", by.file.Name)))
			continue
		}
		if top == nil || !top.accepted {
			continue
		}
		if !covered {
			inputs = append(inputs, part.Input())
		}
		for _, n := range top.tree {
			if d := n.deployment; n.parent == nil && covered && !n.deploysItself {
				// Its own deployment was to bring the object, and has failed.
				inputs = append(inputs, manifest.Failed(d.Problems...))
			} else {
				n.shown.Problems, n.shown.Warnings = slices.Concat(n.shown.Problems, d.Problems), slices.Concat(n.shown.Warnings, d.Warnings)
			}
			n.shown.UnrenderedInputs = n.unrenderedInputs()
			inputs = append(inputs, &n.deployment.Input)
		}
	}
	return manifest.Join(inputs...)
}
