package report

import (
	"fmt"
	"strings"

	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/text/terminal"
)

// ObjectChange is what a change does to an object.
type ObjectChange string

// The things that a change can do.
const (
	Added     ObjectChange = "added"
	Changed   ObjectChange = "changed"
	Removed   ObjectChange = "removed"
	Unchanged ObjectChange = "unchanged"
)

// Change is what a run against a base revision has to say beside its results.
type Change struct {
	// Ref is what the user named, and Commit the merge base.
	Ref, Commit string
	Rules       []RuleChange
	// Lifted has the denials that the base's rules would give, and that the changed ones do not.
	Lifted []Result
}

// RuleChange is a change to something that says what is allowed. Kind is empty for the configuration file.
type RuleChange struct {
	yamldoc.Location
	Kind, Namespace, Name string
	Change                ObjectChange
}

func (c *RuleChange) String() string {
	verb := map[ObjectChange]string{Added: "adds", Changed: "alters", Removed: "removes"}[c.Change]
	switch subject := (&Result{Kind: c.Kind, Namespace: c.Namespace, Name: c.Name}).subject(); c.Kind {
	case "":
		return "this change alters the flags of the check"
	case "Namespace":
		return "this change alters the labels of " + subject + ", by which rules select it"
	default:
		return "this change " + verb + " " + subject
	}
}

func (c *Change) findings() (all []finding) {
	if c == nil {
		return nil
	}
	for i := range c.Rules {
		all = append(all, finding{Location: c.Rules[i].Location, level: levelRules, rule: ruleChanged, message: c.Rules[i].String()})
	}
	var lifted []finding
	for i := range c.Lifted {
		for _, f := range c.Lifted[i].findings() {
			f.level, f.remark = levelLifted, "the base's rules deny this, and the change lifts them"
			lifted = append(lifted, f)
		}
	}
	return append(all, fold(lifted)...)
}

const newlyRefusedRemark = "unchanged, and newly refused"

// remark says why a finding is shown for an object that the change does not write.
func (r *Result) remark(l level) string {
	switch {
	case r.Change == Removed:
		return "when it is deleted"
	case r.Change != Unchanged || l == levelWaived:
		return ""
	case l == levelDenied:
		return newlyRefusedRemark
	}
	return "unchanged"
}

// changeTotals is nil without a base.
func (r *Report) changeTotals() *JSONChange {
	if r.Change == nil {
		return nil
	}
	totals := &JSONChange{Ref: r.Change.Ref, Commit: r.Change.Commit}
	counts := map[ObjectChange]*int{Added: &totals.Added, Changed: &totals.Changed, Removed: &totals.Removed, Unchanged: &totals.Unchanged}
	for i := range r.Results {
		result := &r.Results[i]
		totals.OldFindings += result.Old
		if count := counts[result.Change]; count != nil && result.Kind != "" {
			*count++
		}
	}
	return totals
}

const shortCommit = 10

// changeSummary is the change in one line. It has nothing that a pull request could have written.
func (r *Report) changeSummary() string {
	totals := r.changeTotals()
	parts := []string{fmt.Sprintf("since %.*s: %d added, %d changed, %d removed, %d unchanged",
		shortCommit, totals.Commit, totals.Added, totals.Changed, totals.Removed, totals.Unchanged)}
	if totals.OldFindings > 0 {
		parts = append(parts, terminal.Count(totals.OldFindings, "old finding")+" not shown")
	}
	if rules := len(r.Change.Rules); rules > 0 {
		parts = append(parts, terminal.Count(rules, "rule")+" changed")
	}
	if lifted := len(r.Change.Lifted); lifted > 0 {
		parts = append(parts, "the base's rules would deny "+terminal.Count(lifted, "more object"))
	}
	return strings.Join(parts, "; ")
}

// JSONChange is a Change, with the number of objects of each sort.
type JSONChange struct {
	Ref         string           `json:"ref"`
	Commit      string           `json:"commit"`
	Added       int              `json:"added"`
	Changed     int              `json:"changed"`
	Removed     int              `json:"removed"`
	Unchanged   int              `json:"unchanged"`
	OldFindings int              `json:"oldFindings"`
	Rules       []JSONRuleChange `json:"rules"`
	Lifted      []JSONResult     `json:"lifted"`
}

// JSONRuleChange is a RuleChange.
type JSONRuleChange struct {
	File      string       `json:"file"`
	Line      int          `json:"line"`
	Kind      string       `json:"kind"`
	Namespace string       `json:"namespace"`
	Name      string       `json:"name"`
	Change    ObjectChange `json:"change"`
}

func (r *Report) jsonChange() *JSONChange {
	change := r.changeTotals()
	if change == nil {
		return nil
	}
	change.Rules, change.Lifted = []JSONRuleChange{}, []JSONResult{}
	for _, c := range r.Change.Rules {
		change.Rules = append(change.Rules, JSONRuleChange{c.File, c.Line, c.Kind, c.Namespace, c.Name, c.Change})
	}
	for i := range r.Change.Lifted {
		change.Lifted = append(change.Lifted, new(Report).jsonResult(&r.Change.Lifted[i]))
	}
	return change
}
