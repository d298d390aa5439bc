// Package kustomize builds kustomizations as kubectl does, but with no download and no program run,
// and traces each field of the result to the file or the patch that set it.
package kustomize

import (
	"context"
	"slices"

	"sigs.k8s.io/kustomize/api/konfig"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
)

// Renderer builds the folders that have a kustomization file.
type Renderer struct{}

// Recognizes reports whether kustomize would take a file of this name for a kustomization.
func (Renderer) Recognizes(fileName string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), fileName)
}

// Plan decides which of the kustomizations are built. What another one uses, be it a kustomization
// or a file, is judged only as a part of that build, unless the user named it.
func (Renderer) Plan(ctx context.Context, folders []manifest.Path) manifest.Plan {
	p := &plan{newLoader(), map[*kustomization]bool{}, map[*kustomization]bool{}, map[*inputFile]bool{}}
	for _, folder := range folders {
		if ctx.Err() == nil {
			p.load(folder)
		}
	}
	for _, k := range p.kustomizations {
		for _, child := range k.children {
			p.included[child] = true
		}
		for _, file := range k.resources {
			p.resources[file] = true
		}
	}
	for _, k := range p.kustomizations {
		if !p.included[k] && !k.isComponent() {
			k.visit(p.built, func(*kustomization) {})
		}
	}
	return p
}

type plan struct {
	loader
	// included are the kustomizations that another one refers to, and built are those that a build reaches.
	included, built map[*kustomization]bool
	// resources are the files that hold whole objects.
	resources map[*inputFile]bool
}

func (p *plan) Render(ctx context.Context, folder manifest.Path) *manifest.Input {
	k := p.kustomizations[folder.Real]
	switch {
	case folder.Named && !k.isComponent():
	case folder.Named && !p.built[k]:
		return manifest.Failed(yamldoc.Problemf(k.start(), "is a Component, which cannot be judged alone; name an overlay that uses it too"))
	case !p.built[k] && !p.included[k]:
		return manifest.Skipped(k.file.Name, "is a Component that no kustomization here uses; check an overlay that does")
	case !p.built[k]:
		return manifest.Skipped(k.dir.Name, "is used only by a Component that no kustomization here uses; check it alone")
	case p.included[k]:
		return &manifest.Input{}
	}
	in := k.build(ctx)
	in.Undecide() // With no deployer in view, it is not known how the folder is built.
	return in
}

// Uses is false for a resource that the user named. A patch means nothing alone, named or not.
func (p *plan) Uses(file manifest.Path) bool {
	f := p.files[file.Real]
	return f != nil && (!file.Named || !p.resources[f])
}

func (*plan) UnusedReason() string {
	return "is in the folder of a kustomization, but none uses it; list it under resources, or name the file"
}
