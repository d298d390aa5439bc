package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
)

// level is how serious a finding is. The most serious comes first.
type level int

const (
	levelDenied level = iota
	levelUndecided
	// levelLifted is a denial that only the base's rules give, and levelRules a change to those.
	levelLifted
	levelRules
	levelWarning
	levelAudit
	levelWaived
	levelNote
)

var actionLevels = map[review.Action]level{review.Deny: levelDenied, review.Warn: levelWarning, review.Audit: levelAudit}

// The rules of findings that come from no policy.
const (
	ruleBuiltIn      = "usher/built-in"
	ruleUndecided    = "usher/undecided"
	ruleWarning      = "usher/warning"
	ruleChanged      = "usher/rules-changed"
	ruleNote         = "usher/note"
	ruleBudgetPrefix = "budget/"
)

// listedTargets is how many of a finding's targets are named. JSON has them all.
const listedTargets = 10

// finding is the form that violations, warnings, waivers and undecided reasons share in most formats.
type finding struct {
	yamldoc.Location
	level level
	// rule identifies what found it.
	rule string
	// kind and subject are empty for a finding about the run or about unreadable input.
	kind, subject string
	// field and source are a violation's field path and the text of its line.
	field, source string
	message       string
	// remark says what the finding has to do with a change.
	remark string
	// targets has an entry for each target in which it was found, and none for a plain file.
	targets []occurrence
}

// occurrence is a target, and what the object is called there.
type occurrence struct{ target, subject string }

func (r *Result) findings() []finding {
	var all []finding
	for _, v := range r.Violations {
		rule := cmp.Or(ruleName(v.Policy, v.Rule), ruleBuiltIn)
		if v.Budget != "" {
			rule = ruleBudgetPrefix + v.Budget
		}
		all = append(all, finding{Location: v.Location, level: actionLevels[v.Action], rule: rule, field: v.FieldPath, source: v.Source, message: v.Violation.String()})
	}
	for _, reason := range r.Undecided {
		all = append(all, finding{Location: r.Location, level: levelUndecided, rule: ruleUndecided, message: reason})
	}
	for _, warning := range r.Warnings {
		all = append(all, finding{Location: r.Location, level: levelWarning, rule: ruleWarning, message: warning})
	}
	for _, w := range r.Waived {
		all = append(all, finding{Location: r.Location, level: levelWaived, rule: ruleName(w.Policy, w.Rule), message: w.String()})
	}
	for i := range all {
		all[i].kind, all[i].subject, all[i].remark = r.Kind, r.subject(), r.remark(all[i].level)
		if r.Target != "" {
			all[i].targets = []occurrence{{r.Target, all[i].subject}}
		}
	}
	return all
}

func ruleName(policy, rule string) string { return strings.TrimSuffix(policy+"/"+rule, "/") }

// String says what was waived, and by which exception.
func (w Waiver) String() string {
	if w.Rule == "" {
		return fmt.Sprintf("policy %s, by PolicyException %s", w.Policy, w.Exception)
	}
	return fmt.Sprintf("policy %s, rule %s, by PolicyException %s", w.Policy, w.Rule, w.Exception)
}

// findings are those of every result, folded, then those about the run.
func (r *Report) findings() []finding {
	var all []finding
	for i := range r.Results {
		all = append(all, r.Results[i].findings()...)
	}
	all = append(fold(all), r.Change.findings()...)
	for _, message := range r.Errors {
		all = append(all, finding{level: levelUndecided, rule: ruleUndecided, message: message})
	}
	for _, message := range r.Notes {
		all = append(all, finding{level: levelNote, rule: ruleNote, message: message})
	}
	return all
}

// fold makes one finding of those that say the same of one line in several targets, where an overlay
// may have renamed the object. Two objects that one target makes of that line stay apart.
func fold(all []finding) []finding {
	type sameness struct {
		yamldoc.Location
		level                       level
		rule, kind, message, remark string
	}
	type inTarget struct {
		sameness
		target string
	}
	var folded []finding
	// places maps a sameness to its findings in folded. A target's nth such finding joins the nth of them.
	places, seen := map[sameness][]int{}, map[inTarget]int{}
	for _, f := range all {
		if len(f.targets) == 0 {
			folded = append(folded, f)
			continue
		}
		same := sameness{f.Location, f.level, f.rule, f.kind, f.message, f.remark}
		key := inTarget{same, f.targets[0].target}
		if n := seen[key]; n < len(places[same]) {
			first := &folded[places[same][n]]
			first.targets = append(first.targets, f.targets...)
		} else {
			places[same] = append(places[same], len(folded))
			folded = append(folded, f)
		}
		seen[key]++
	}
	return folded
}

// bySeverity keeps the order within a level.
func bySeverity(all []finding) []finding {
	return slices.SortedStableFunc(slices.Values(all), func(a, b finding) int { return cmp.Compare(a.level, b.level) })
}

// text is the message with the object that it is about, and its targets.
func (f *finding) text() string {
	text := f.message
	if f.subject != "" {
		text = f.subject + ": " + text
	}
	if len(f.targets) > 0 {
		text += " [" + f.where() + "]"
	}
	if f.remark != "" {
		text += " [" + f.remark + "]"
	}
	return text
}

// where names the targets, and the object in each one that calls it otherwise.
func (f *finding) where() string {
	var names []string
	for _, o := range f.targets[:min(len(f.targets), listedTargets)] {
		if o.subject != f.subject {
			o.target += " as " + strings.TrimPrefix(o.subject, f.kind+" ")
		}
		names = append(names, o.target)
	}
	text := "in " + strings.Join(names, ", ")
	if more := len(f.targets) - len(names); more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}
