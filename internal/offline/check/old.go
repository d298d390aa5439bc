package check

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/report"
)

// findingSet has the findings of a result, by what stays the same when files and lines move.
type findingSet sets.Set[review.Violation]

var (
	positions = regexp.MustCompile(`\S+:\d+:\d+`)
	numbers   = regexp.MustCompile(`\d+`)
)

func findingsOf(result *report.Result) findingSet {
	found := sets.New[review.Violation]()
	for _, v := range result.Violations {
		found.Insert(keysOf(v.Violation)...)
	}
	for _, text := range slices.Concat(result.Warnings, result.Undecided) {
		found.Insert(textKey(text))
	}
	return findingSet(found)
}

// keysOf knows a violation by its message, and also by its rule if that has a name: a policy's author may
// reword the one or move the other. A budget's message has the sums, which other objects change.
func keysOf(v review.Violation) []review.Violation {
	key := review.Violation{Policy: v.Policy, Budget: v.Budget, Action: v.Action, FieldPath: v.FieldPath, Failed: v.Failed}
	byMessage, byRule := key, key
	byMessage.Message, byRule.Rule = positions.ReplaceAllString(v.Message, ""), v.Rule
	if v.Budget != "" {
		byMessage.Message = numbers.ReplaceAllString(v.Message, "")
	}
	if v.Rule == "" || strings.HasSuffix(v.Rule, "]") {
		return []review.Violation{byMessage}
	}
	return []review.Violation{byMessage, byRule}
}

func textKey(text string) review.Violation {
	return review.Violation{Message: positions.ReplaceAllString(text, "")}
}

func (f findingSet) hasViolation(v review.Violation) bool {
	return sets.Set[review.Violation](f).HasAny(keysOf(v)...)
}

func (f findingSet) hasText(text string) bool {
	return sets.Set[review.Violation](f).Has(textKey(text))
}

// setOldAside takes out of each result what was found at the base too, and counts it. A changed object keeps
// all that fails it, since the cluster would refuse that change, or it cannot be told that it would not.
func (r *run) setOldAside() {
	if !r.isChange() {
		return
	}
	r.eachScope(func(c *checker) {
		for _, it := range c.items {
			if result := it.result; it.earlier != nil && len(result.Violations)+len(result.Warnings)+len(result.Undecided) > 0 {
				r.setAside(result, findingsOf(it.earlier.result))
			}
		}
	})
}

func (r *run) setAside(result *report.Result, old findingSet) {
	count := func() int { return len(result.Violations) + len(result.Warnings) + len(result.Undecided) }
	before, isUnchanged := count(), result.Change == report.Unchanged
	result.Violations = slices.DeleteFunc(result.Violations, func(v report.Violation) bool {
		return (isUnchanged || v.Action != review.Deny && v.Budget == "") && old.hasViolation(v.Violation)
	})
	result.Warnings = slices.DeleteFunc(result.Warnings, old.hasText)
	result.Undecided = slices.DeleteFunc(result.Undecided, func(reason string) bool {
		return isUnchanged && old.hasText(reason) && !r.isOfChangedPolicy(reason)
	})
	result.Old += before - count()
}

// isOfChangedPolicy reports whether a reason for being undecided is about a policy that the change alters.
func (r *run) isOfChangedPolicy(reason string) bool {
	return slices.ContainsFunc(r.comparison.changedRules, func(change ruleChange) bool {
		rest, ok := strings.CutPrefix(reason, "policy "+change.item.key.Name)
		return ok && isPolicySource(change.item.gvk.GroupKind()) && strings.IndexAny(rest, ":,") == 0
	})
}

// pairProblems sets aside the input that could not be read at the base either, if the change leaves it alone.
func (r *run) pairProblems(entries []manifest.Entry) {
	if !r.isChange() {
		return
	}
	type problemKey struct{ target, file, message string }
	keyOf := func(e manifest.Entry) problemKey {
		return problemKey{e.Target.Name, e.Problem.File, positions.ReplaceAllString(e.Problem.Message, "")}
	}
	old, manifests := sets.New[problemKey](), sets.New[string]()
	for _, entry := range r.comparison.Input.Entries {
		if entry.Problem != nil {
			old.Insert(keyOf(entry))
		}
	}
	for _, entry := range slices.Concat(entries, r.comparison.Input.Entries, r.Context, r.comparison.Options.Context) {
		if entry.Object != nil {
			manifests.Insert(entry.Object.File)
		}
	}
	for i, entry := range entries {
		switch result := &r.report.Results[i]; {
		case entry.Problem == nil:
		case !old.Has(keyOf(entry)):
			result.Change = report.Added
		case r.mayRestOnChange(entry, manifests):
			result.Change = report.Changed
		default:
			result.Change, result.Old, result.Violations, result.Undecided = report.Unchanged, 1, nil, nil
		}
	}
}

// mayRestOnChange reports whether the change may touch what an entry would have held, had it been read.
func (r *run) mayRestOnChange(entry manifest.Entry, manifests sets.Set[string]) bool {
	files := r.comparison.Files
	switch {
	case files.Differs(entry.Problem.File):
		return true
	case entry.Target.Name == "":
		return false
	case files.Has(entry.Target.Name):
		return files.Differs(entry.Target.Name)
	}
	// A deployment's name does not say which folders it builds.
	return files.DiffersBeyond(manifests)
}
