package watch

import (
	"encoding/json"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/yaml"
)

func modified(t *testing.T, before, after string) *Event {
	t.Helper()
	read := func(document string) *summary {
		var object unstructured.Unstructured
		if err := yaml.Unmarshal([]byte(document), &object.Object); err != nil {
			t.Fatal(err)
		}
		return summarize(&object)
	}
	e := &Event{
		Time: time.Date(2026, 8, 3, 9, 12, 4, 0, time.UTC), Type: apiwatch.Modified, Seen: Live,
		APIVersion: "v1", Kind: "Pod", Namespace: "team", Name: "p", UID: "u",
	}
	e.compare(read(before), read(after))
	return e
}

func TestLine(t *testing.T) {
	for name, tc := range map[string]struct{ before, after, want string }{
		"a phase":        {"status: {phase: Pending}", "status: {phase: Running}", "  phase Pending → Running"},
		"other status":   {"status: {used: 1}", "status: {used: 2}", "  status.used changed"},
		"parts":          {"{spec: 1, data: a}", "{spec: 2, metadata: {labels: {a: b}}}", "  data, metadata.labels, spec changed"},
		"only a version": {"metadata: {resourceVersion: '1'}", "metadata: {resourceVersion: '2'}", ""},
		"a deletion":     {"{}", "metadata: {deletionTimestamp: now}", "  being deleted"},
		"good news": {
			"status: {conditions: [{type: Ready, status: 'False'}, {type: Same, status: 'True'}]}",
			"status: {conditions: [{type: Same, status: 'True'}, {type: Ready, status: 'True', reason: Up, message: all is well}]}",
			"  Ready False → True (Up)",
		},
		"bad news, explained once": {
			"{}", "status: {conditions: [{type: Failed, status: 'True', reason: Late, message: no room}, {type: Ready, status: 'False', reason: Late, message: no room}]}",
			"  Failed True (Late: no room); Ready False (Late)",
		},
		"a new message": {
			"status: {conditions: [{type: Ready, status: 'False', message: 1 of 3}]}", "status: {conditions: [{type: Ready, status: 'False', message: 2 of 3}]}",
			"  Ready False (2 of 3)",
		},
		"a condition that went": {"status: {conditions: [{type: Ready, status: 'True'}]}", "status: {}", "  Ready True → none"},
		"escapes":               {"{}", `status: {phase: "a\e[2J\nb"}`, "  phase a [2J b"},
		"odd shapes":            {"status: text", "status: {phase: 3, conditions: [7, {type: 1}, null]}", "  status, status.conditions, status.phase changed"},
	} {
		if got, want := modified(t, tc.before, tc.after).Line(false), "09:12:04 MODIFIED Pod v1 team/p"+tc.want; got != want {
			t.Errorf("%s:\n got %q\nwant %q", name, got, want)
		}
	}
}

// The document is spelt out, because programs depend on its names.
func TestJSON(t *testing.T) {
	got, err := json.Marshal(modified(t, "status: {phase: Pending}",
		"status: {phase: Running, conditions: [{type: Ready, status: 'True', reason: Up, message: fine}]}"))
	const want = `{"time":"2026-08-03T09:12:04Z","type":"MODIFIED","seen":"live","apiVersion":"v1","kind":"Pod","namespace":"team","name":"p","uid":"u",` +
		`"changed":["status.conditions","status.phase"],"phase":{"from":"Pending","to":"Running"},"conditions":[{"type":"Ready","from":"","to":"True","reason":"Up","message":"fine"}]}`
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}
}
