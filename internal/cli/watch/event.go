package watch

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	apiwatch "k8s.io/apimachinery/pkg/watch"

	"github.com/usher-k8s/usher/internal/text/terminal"
)

// Event is one change to one object. Programs read its JSON, which may gain fields but never
// changes one. Of an object's content it holds only the phase, the conditions and the numbers that changed.
type Event struct {
	// Time is when the change was noticed.
	Time       time.Time          `json:"time"`
	Type       apiwatch.EventType `json:"type"`
	Seen       Seen               `json:"seen"`
	APIVersion string             `json:"apiVersion"`
	Kind       string             `json:"kind"`
	Namespace  string             `json:"namespace"`
	Name       string             `json:"name"`
	UID        types.UID          `json:"uid"`
	// Changed names the parts of a modified object that differ, such as spec, status.used or metadata.labels.
	Changed    []string          `json:"changed,omitempty"`
	Phase      *Change           `json:"phase,omitempty"`
	Conditions []ConditionChange `json:"conditions,omitempty"`
	Numbers    []NumberChange    `json:"numbers,omitempty"`
}

// Seen is how a change was noticed.
type Seen string

// The values of Seen.
const (
	// AtStart is an object that existed when the watch began.
	AtStart Seen = "start"
	// Live is a change that the API server reported by itself, at once or on a new connection.
	Live Seen = "live"
	// InGap is the net change over a time whose history the API server no longer has.
	InGap Seen = "gap"
)

// Change is a value before and after. Either is empty if there was none.
type Change struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// ConditionChange is a condition whose status, reason or message changed.
type ConditionChange struct {
	Type string `json:"type"`
	Change
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// summary is all that is remembered of an object.
type summary struct {
	key        types.NamespacedName
	uid        types.UID
	version    string
	phase      string
	conditions []condition
	numbers    numbers
	// parts has a hash of each part that Event.Changed can name.
	parts map[string]uint64
}

type condition struct{ kind, status, reason, message string }

var seed = maphash.MakeSeed()

func summarize(object *unstructured.Unstructured) *summary {
	s := &summary{
		key: types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()},
		uid: object.GetUID(), version: object.GetResourceVersion(), numbers: numbersOf(object), parts: map[string]uint64{},
	}
	hash := func(part string, value any) {
		if value != nil {
			encoded, _ := json.Marshal(value) // It was decoded from JSON.
			s.parts[part] = maphash.Bytes(seed, encoded)
		}
	}
	// A custom kind's status can have any shape, and a part of an unexpected shape is ignored.
	status, hasFields := object.Object["status"].(map[string]any)
	for name, value := range object.Object {
		if name != "metadata" && name != "apiVersion" && name != "kind" && (name != "status" || !hasFields) {
			hash(name, value)
		}
	}
	for name, value := range status {
		hash("status."+name, value)
	}
	metadata, _ := object.Object["metadata"].(map[string]any)
	for _, name := range []string{"labels", "annotations", "finalizers", "ownerReferences", "deletionTimestamp"} {
		hash("metadata."+name, metadata[name])
	}

	s.phase, _ = status["phase"].(string)
	list, _ := status["conditions"].([]any)
	for _, item := range list {
		fields, _ := item.(map[string]any)
		text := func(name string) string { value, _ := fields[name].(string); return value }
		if kind := text("type"); kind != "" && s.condition(kind).kind == "" {
			s.conditions = append(s.conditions, condition{kind, text("status"), text("reason"), text("message")})
		}
	}
	return s
}

func (s *summary) condition(kind string) condition {
	if i := slices.IndexFunc(s.conditions, func(c condition) bool { return c.kind == kind }); i >= 0 {
		return s.conditions[i]
	}
	return condition{}
}

// compare fills in how after differs from before.
func (e *Event) compare(before, after *summary) {
	if before.phase != after.phase {
		e.Phase = &Change{before.phase, after.phase}
	}
	for _, c := range after.conditions {
		if old := before.condition(c.kind); old != c {
			e.Conditions = append(e.Conditions, ConditionChange{c.kind, Change{old.status, c.status}, c.reason, c.message})
		}
	}
	for _, old := range before.conditions {
		if after.condition(old.kind).kind == "" {
			e.Conditions = append(e.Conditions, ConditionChange{Type: old.kind, Change: Change{From: old.status}})
		}
	}
	if e.Type != apiwatch.Modified {
		return
	}
	e.Numbers = before.numbers.changesTo(after.numbers)
	all := maps.Clone(before.parts)
	maps.Copy(all, after.parts)
	e.Changed = slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(part string) bool { return before.parts[part] == after.parts[part] })
}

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
		return strings.HasPrefix(part, "status.") && (e.Phase != nil || len(e.Conditions)+len(e.Numbers) > 0)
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
	for _, n := range e.Numbers {
		details = append(details, strings.TrimPrefix(n.Field, "status.")+" "+n.text())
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
