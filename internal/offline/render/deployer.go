// Package render reads a repository as its deployers would apply it. An object that asks for a deployment,
// such as a Flux Kustomization or an Application, is followed to the objects that it brings, and those in turn.
// A file or an overlay that a deployment uses is judged there, and not by itself as well.
//
// The packages below it do the rendering: kustomize and helm of folders, flux and argocd of such objects.
package render

import (
	"context"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
)

// Deployer does in process what a controller in the cluster would. Its methods are called concurrently.
type Deployer interface {
	// Domain ends the name of each API group that it reads. A file that lacks this text is not searched for hints.
	Domain() string
	// Hints tells what an object seems to deploy, as it is written and before any patch.
	Hints(o *manifest.Object) []Hint
	// Role says whether an object asks it for a deployment.
	Role(o *manifest.Object) Role
	// Deploy is called again if what it has read from env changes.
	Deploy(ctx context.Context, o *manifest.Object, env *Environment) *Deployment
}

// Role is what an object asks of a Deployer.
type Role int

const (
	// Plain is an object that deploys nothing.
	Plain Role = iota
	// Application deploys folders. If nothing deploys it in turn, it is taken for the start of a cluster.
	Application
	// Release installs a chart. It is rendered last, since it reads what the others deploy.
	Release
)

// Hint is a reference to a repository. Hints tell which repository the files are in, and where to start reading.
type Hint struct {
	// Source is what objects call the repository, and URL is its address. Either may be empty.
	Source, URL string
	// Path is a folder in it, or is empty.
	Path string
}

// Deployment is what one object deploys.
type Deployment struct {
	manifest.Input
	// Destination names the cluster, if that is not the one which has the object.
	Destination string
	// Namespace is for the objects that name none. If it is empty, they are refused.
	Namespace string
	// CreatesNamespace, Force and NoPrune are as for a manifest.Target.
	CreatesNamespace, Force, NoPrune bool
	// Folders are those that it deploys as a whole, and Used are all the files and folders that went into it.
	Folders, Used []manifest.Path
	// MayRead are the files and folders that it might use if it had no Problems.
	MayRead []manifest.Path
	// Meant is the folder that a misspelt path was probably meant to be. It is not judged by itself either.
	Meant []manifest.Path
	// Problems and Warnings are about the object itself.
	Problems []*yamldoc.Problem
	Warnings []string
}

// Undecide leaves undecided what would be denied. It is for where the deployer has more to go on than Usher.
func (d *Deployment) Undecide() {
	for i, problem := range d.Problems {
		d.Problems[i] = problem.Undecided()
	}
	d.Input.Undecide()
}

// Edit replaces each object by what edit makes of it.
func (d *Deployment) Edit(edit func(*manifest.Object) *manifest.Object) {
	for i, entry := range d.Entries {
		if entry.Object != nil {
			d.Entries[i].Object = edit(entry.Object)
		}
	}
}

// Fail notes a problem of the object itself, and returns d.
func (d *Deployment) Fail(problem *yamldoc.Problem) *Deployment {
	d.Problems = append(d.Problems, problem)
	return d
}
