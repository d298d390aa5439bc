package report

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/usher-k8s/usher/internal/text/clip"
	"github.com/usher-k8s/usher/internal/text/terminal"
)

const (
	// markdownLimit is in bytes. A GitHub comment holds 65,536 characters, and a pipeline may add its own.
	markdownLimit = 60_000
	// markdownFrame is the room kept for the verdict, the headings, and the counts of what is left out.
	markdownFrame = 2_000
	// markdownText is the most that is shown of one name or message.
	markdownText = 1_000
)

var markdownVerdicts = map[Outcome]string{Admitted: "✅ Usher: admitted", Denied: "❌ Usher: denied", Undecided: "⚠️ Usher: undecided"}

// section is a list or a table of a Markdown report.
type section struct {
	title string
	// header comes before the items of a table.
	header string
	// collapsed sections open on a click.
	collapsed bool
	items     []string
	// shown is how many of the items fit.
	shown int
}

// writeMarkdown writes a comment for a pull request.
func writeMarkdown(w io.Writer, r *Report, _ Options) error {
	sections := markdownSections(r)
	// Each section first gets an equal share, so that a flood of denials hides no waiver.
	room := markdownLimit - markdownFrame
	share := room / max(len(sections), 1)
	for _, s := range sections {
		room -= s.fill(share)
	}
	var out strings.Builder
	fmt.Fprintf(&out, "## %s\n\n%s\n", markdownVerdict(r), r.summary())
	for _, s := range sections {
		room -= s.fill(room)
		s.write(&out)
	}
	_, err := io.WriteString(w, out.String())
	return err
}

func markdownVerdict(r *Report) string {
	switch outcome := r.Outcome(); {
	case r.Change == nil || len(r.Change.Rules) == 0:
		return markdownVerdicts[outcome]
	case outcome == Admitted && len(r.Change.Lifted) > 0:
		return "⚠️ Usher: admitted only because this change alters the rules"
	default:
		return markdownVerdicts[outcome] + ", and this change alters the rules"
	}
}

func markdownSections(r *Report) []*section {
	byLevel := map[level][]string{}
	var newlyRefused []string
	for _, f := range r.findings() {
		if f.remark == newlyRefusedRemark {
			f.remark = ""
			newlyRefused = append(newlyRefused, markdownFinding(&f))
		} else {
			byLevel[f.level] = append(byLevel[f.level], markdownFinding(&f))
		}
	}
	var budgets, skipped []string
	for _, b := range r.Budgets {
		budgets = append(budgets, markdownBudget(&b))
	}
	for _, skip := range r.Skipped {
		skipped = append(skipped, "- "+code(skip.File)+" "+code(skip.Reason)+"\n")
	}
	return slices.DeleteFunc([]*section{
		{title: "Denied by the base's rules, which this change lifts", items: byLevel[levelLifted]},
		{title: "Changes to the rules", items: byLevel[levelRules]},
		{title: "Denied", items: byLevel[levelDenied]},
		{title: "Unchanged, and newly refused", items: newlyRefused},
		{title: "Undecided", items: byLevel[levelUndecided]},
		{title: "Waived", items: byLevel[levelWaived]},
		{title: "Budgets", items: budgets, header: "| Budget | Resource | Use | Before | After | Limit | Refused |\n|---|---|---|--:|--:|--:|--:|\n"},
		{title: "Warnings", items: byLevel[levelWarning]},
		{title: "Notes", items: byLevel[levelNote]},
		{title: "Audit", items: byLevel[levelAudit], collapsed: true},
		{title: "Skipped", items: skipped, collapsed: true},
	}, func(s *section) bool { return len(s.items) == 0 })
}

// fill shows as many more items as fit in room, and returns the bytes that they take.
func (s *section) fill(room int) (used int) {
	for ; s.shown < len(s.items) && used+len(s.items[s.shown]) <= room; s.shown++ {
		used += len(s.items[s.shown])
	}
	return used
}

func (s *section) write(out *strings.Builder) {
	if s.collapsed {
		fmt.Fprintf(out, "\n<details><summary>%s (%d)</summary>\n\n", s.title, len(s.items))
	} else {
		fmt.Fprintf(out, "\n### %s (%d)\n\n", s.title, len(s.items))
	}
	out.WriteString(s.header + strings.Join(s.items[:s.shown], ""))
	if more := len(s.items) - s.shown; more > 0 {
		fmt.Fprintf(out, "\n%d more did not fit. `usher check` prints them all.\n", more)
	}
	if s.collapsed {
		out.WriteString("\n</details>\n")
	}
}

func markdownFinding(f *finding) string {
	var heading []string
	if f.subject != "" {
		heading = append(heading, "**"+code(f.subject)+"**")
	}
	if f.File != "" {
		heading = append(heading, code(Position(f.Location)))
	}
	if len(f.targets) > 0 {
		heading = append(heading, "in "+code(strings.TrimPrefix(f.where(), "in ")))
	}
	if f.remark != "" && f.level != levelLifted {
		heading = append(heading, "("+f.remark+")")
	}
	if len(heading) == 0 {
		return "- " + code(f.message) + "\n"
	}
	return "- " + strings.Join(heading, " ") + "<br>" + code(f.message) + "\n"
}

func markdownBudget(b *Budget) string {
	name := code(b.Budget)
	if b.Target != "" {
		name += " in " + code(b.Target)
	}
	after, refused := b.After.String(), b.Refused.String()
	if b.Period != "" { // Refused hours are not added up.
		refused = "-"
	}
	if b.overspends() {
		after += overspendsRemark
	}
	if !b.PerHour.IsZero() {
		after += ", and " + b.PerHour.String() + " an hour"
	}
	cells := []string{name, code(b.subject()), code(b.bar(false)), b.Before.String(), after, b.Limit.String(), refused}
	for i, cell := range cells {
		// A table is cut into cells before its code spans are read.
		cells[i] = strings.ReplaceAll(cell, "|", `\|`)
	}
	return "| " + strings.Join(cells, " | ") + " |\n"
}

var backticks = regexp.MustCompile("`+")

// code makes a code span of users' text. Escaping would not do: GitHub finds mentions, issue numbers,
// emoji and links in the text after it has read the escapes.
func code(text string) string {
	text = clip.Middle(markdownText, terminal.Printable(text))
	runs, fence := backticks.FindAllString(text, -1), "`"
	for slices.Contains(runs, fence) {
		fence += "`"
	}
	if len(runs) > 0 || text == "" {
		text = " " + text + " "
	}
	return fence + text + fence
}
