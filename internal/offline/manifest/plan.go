package manifest

import "context"

// planBuilds decides which of the kustomizations among the targets are built. What another one
// uses, be it a kustomization or a file, is judged only as a part of that build.
func planBuilds(ctx context.Context, targets []*target) map[*target]*kustomization {
	l := loader{map[string]*kustomization{}, map[string]*inputFile{}}
	found := map[*target]*kustomization{}
	for _, t := range targets {
		if t.kind == kustomizeFolder && t.result == nil && ctx.Err() == nil {
			found[t] = l.load(t.diskPath)
		}
	}
	included := map[*kustomization]bool{}
	for _, k := range l.kustomizations {
		for _, child := range k.children {
			included[child] = true
		}
	}
	built := map[*kustomization]bool{}
	for _, k := range found {
		if !included[k] && !k.isComponent() {
			k.visit(built, func(*kustomization) {})
		}
	}
	for _, t := range targets {
		switch k := found[t]; {
		case k == nil:
			if t.kind == regularFile && t.result == nil && l.files[t.real] != nil {
				t.result = &Input{}
			}
		case !built[k] && !included[k]:
			t.result = skipped(k.file.name, "is a Component that no kustomization here uses; check an overlay that does")
		case !built[k]:
			t.result = skipped(k.dir.name, "is used only by a Component that no kustomization here uses; check it alone")
		case included[k]:
			t.result = &Input{}
		}
	}
	return found
}
