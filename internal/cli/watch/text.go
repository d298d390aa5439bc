package watch

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	apiwatch "k8s.io/apimachinery/pkg/watch"

	"github.com/usher-k8s/usher/internal/text/terminal"
)

var colors = map[apiwatch.EventType]terminal.Color{
	apiwatch.Added: terminal.Green, apiwatch.Modified: terminal.Yellow, apiwatch.Deleted: terminal.Red,
}

// Line is the event for people, on one line.
func (e *Event) Line(paint terminal.Painter) string {
	line := fmt.Sprintf("%s %s %s %s %s",
		paint.In(terminal.Faint, e.Time.Format(time.TimeOnly)), paint.In(colors[e.Type], fmt.Sprintf("%-8s", e.Type)),
		terminal.Printable(e.Kind), paint.In(terminal.Faint, terminal.Printable(e.APIVersion)),
		paint.In(terminal.Bold, terminal.Printable(path.Join(e.Namespace, e.Name))))
	if e.Seen == InGap {
		line += " (in the gap)"
	}
	if details := e.details(); len(details) > 0 {
		line += "  " + terminal.Printable(strings.Join(details, "; "))
	}
	return line
}

func (e *Event) details() (details []string) {
	parts := slices.DeleteFunc(slices.Clone(e.Changed), func(part string) bool {
		if part == "metadata.deletionTimestamp" {
			details = append(details, "being deleted")
			return true
		}
		return strings.HasPrefix(part, "status.") && (e.Phase != nil || len(e.Conditions) > 0)
	})
	if len(parts) > 0 {
		details = append(details, strings.Join(parts, ", ")+" changed")
	}
	if e.Phase != nil {
		details = append(details, "phase "+e.Phase.text())
	}
	// Conditions often share their reason and message, and a good one needs no explaining.
	var explained []string
	for _, c := range e.Conditions {
		why := c.Reason
		if c.Message != "" && (c.To != "True" || !slices.Contains(goodWhenTrue, c.Type)) && !slices.Contains(explained, c.Message) {
			why, explained = strings.TrimPrefix(why+": "+c.Message, ": "), append(explained, c.Message)
		}
		text := c.Type + " " + c.text()
		if why != "" {
			text += " (" + why + ")"
		}
		details = append(details, text)
	}
	return details
}

var goodWhenTrue = []string{"Ready", "Accepted", "Provisioned", "Healthy", "Applied", "Available"}

func (c Change) text() string {
	if c.From == "" || c.From == c.To {
		return c.To
	}
	return c.From + " → " + cmp.Or(c.To, "none")
}
