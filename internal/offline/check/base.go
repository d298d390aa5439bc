package check

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/report"
)

// Base is the revision that a change starts from.
type Base struct {
	// Ref is what the user named, and Commit the revision.
	Ref, Commit string
	// Input and Options are what a check of the base would have had.
	Input   *manifest.Input
	Options Options
	Files   Files
	// Configuration names the file that holds the flags, if the change alters them. Reread is then the
	// changed files, as the base's flags would have had them read.
	Configuration string
	Reread        *manifest.Input
}

// Files tells what a change touches, for the input that could not be rendered and so cannot be compared.
type Files interface {
	// Has reports whether the base has a file or a folder.
	Has(name string) bool
	// Differs is for a file, or for a folder with all that it refers to.
	Differs(name string) bool
	// DiffersBeyond is for every file that could go into a rendering, other than the named ones.
	DiffersBeyond(names sets.Set[string]) bool
}

// comparison is what a run knows of the base.
type comparison struct {
	*Base
	// earlier is the base's own run. In that run it is nil.
	earlier *run
	// successors maps each scope of the base to the one that takes its place.
	successors map[*checker]*checker
	// removed are the base's objects that the input lacks.
	removed []*item
	// changedRules are the rules that the change adds, alters or removes.
	changedRules []ruleChange
}

// RunChange is Run for the change from a base to input. An object that the base has in another form is judged as an
// update, and one that only the base has as a deletion. What was found at the base too is only counted.
func RunChange(ctx context.Context, input *manifest.Input, o Options, base *Base) (*report.Report, error) {
	r := newRun(ctx, input, o)
	before := base.Options
	before.Compiled, before.KeepObjects, before.Progress, before.Explain = r.compiled, false, nil, false

	// Objects are paired by their namespaces, so both sides need one default.
	paired := before
	paired.DefaultNamespace = o.DefaultNamespace
	earlier := newRun(ctx, base.Input, paired)
	earlier.comparison = &comparison{Base: base}
	earlier.judgeInput(ctx, base.Input)

	r.comparison = &comparison{Base: base, earlier: earlier}
	r.judgeInput(ctx, input)
	r.report.Change = &report.Change{Ref: base.Ref, Commit: base.Commit, Rules: r.describeChangedRules()}
	if len(r.report.Change.Rules) > 0 {
		r.report.Change.Lifted = r.findLifted(ctx, input, before)
	}
	r.noteUnreadBase()
	r.noteUndeployed(input)
	r.secrets.hide(r.report)
	r.hideSubstituted(r.report, input, base.Input)
	return r.report, ctx.Err()
}

// isChange is false for a run without a base, and for the base's own.
func (r *run) isChange() bool { return r.comparison != nil && r.comparison.earlier != nil }

const maxUnreadNotes = 10

// noteUnreadBase says where an update may have been taken for a create, since the base could not be read.
func (r *run) noteUnreadBase() {
	still := sets.New[string]()
	for i := range r.report.Results {
		if result := &r.report.Results[i]; result.Kind == "" {
			still.Insert(result.File)
		}
	}
	var notes []string
	for _, entry := range r.comparison.Input.Entries {
		if p := entry.Problem; p != nil && !still.Has(p.File) {
			notes = append(notes, fmt.Sprintf("%s could not be read at the base, so what comes from it counts as new", p.File))
		}
	}
	for _, c := range r.scopes {
		for _, it := range c.items {
			if it.earlier != nil && len(it.earlier.source.Problems) > 0 && len(it.source.Problems) == 0 {
				notes = append(notes, fmt.Sprintf("%s could not be rendered at the base, so what it deploys counts as new", it.id()))
			}
		}
	}
	notes = slices.Compact(notes)
	r.report.Notes = append(r.report.Notes, notes[:min(len(notes), maxUnreadNotes)]...)
}

// noteUndeployed points out a manifest that the change adds, and that nothing applies. It was most likely forgotten in a kustomization.
func (r *run) noteUndeployed(input *manifest.Input) {
	old := sets.New(r.comparison.Input.Skipped...)
	for _, entry := range r.comparison.Input.Entries {
		if entry.Object != nil {
			old.Insert(manifest.Skip{File: entry.Object.File})
		}
	}
	for _, skip := range input.Skipped {
		if skip.IsUnused && !old.Has(skip) && !old.Has(manifest.Skip{File: skip.File}) && r.comparison.Files.Differs(skip.File) {
			r.report.Notes = append(r.report.Notes, fmt.Sprintf("%s is new, and is not deployed: it %s", skip.File, skip.Reason))
		}
	}
}
