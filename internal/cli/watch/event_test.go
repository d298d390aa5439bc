package watch

import (
	"encoding/json"
	"strings"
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
		"a phase":                    {"status: {phase: Pending}", "status: {phase: Running}", "  phase Pending → Running"},
		"other status":               {"status: {podIP: 10.0.0.1}", "status: {podIP: 10.0.0.2}", "  status.podIP changed"},
		"numbers":                    {"status: {total: 8, free: 8, gone: 1}", "status: {total: 8, free: 4, new: 1}", "  free 8 → 4; gone 1 → none; new 1"},
		"quantities":                 {"status: {used: {a.com/gpu: '1', memory: 1Gi}}", "status: {used: {a.com/gpu: '2', memory: 1536Mi}}", "  used.memory 1Gi → 1536Mi; used['a.com/gpu'] 1 → 2"},
		"a generation":               {"status: {observedGeneration: 1}", "status: {observedGeneration: 2}", "  status.observedGeneration changed"},
		"numbers outside the status": {"{data: {pin: '1234'}, spec: {limits: {a: 1}}}", "{data: {pin: '4321'}, spec: {limits: {a: 2}}}", "  data, spec changed"},
		"parts":                      {"{spec: 1, data: a}", "{spec: 2, metadata: {labels: {a: b}}}", "  data, metadata.labels, spec changed"},
		"only a version":             {"metadata: {resourceVersion: '1'}", "metadata: {resourceVersion: '2'}", ""},
		"a deletion":                 {"{}", "metadata: {deletionTimestamp: now}", "  being deleted"},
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
		"odd shapes":            {"status: text", "status: {phase: true, conditions: [7, {type: 1}, null]}", "  status, status.conditions, status.phase changed"},
	} {
		if got, want := modified(t, tc.before, tc.after).Line(false), "09:12:04 MODIFIED Pod v1 team/p"+tc.want; got != want {
			t.Errorf("%s:\n got %q\nwant %q", name, got, want)
		}
	}
}

func TestOnlyALedgerWriteIsQuiet(t *testing.T) {
	const before = "spec: {limits: {cpu: 4}}, status: {used: {cpu: '1'}, countedVersions: {pods: '7'}}"
	for after, want := range map[string]string{
		"spec: {limits: {cpu: 4}}, status: {used: {cpu: '1'}, countedVersions: {pods: '9'}, reservations: [{id: a}]}": "",
		"spec: {limits: {cpu: 4}}, status: {used: {cpu: '2'}, countedVersions: {pods: '9'}, summary: cpu 2/4}":        "used.cpu 1 → 2",
		"spec: {limits: {cpu: 8}}, status: {used: {cpu: '1'}, countedVersions: {pods: '7'}}":                          "spec changed; spec.limits.cpu 4 → 8",
		"spec: {limits: {cpu: 4}}, status: {used: {cpu: '1'}, hours: {used: {cpu: 500m}}}":                            "",
		"spec: {limits: {cpu: 4}, hours: {limits: {cpu: 9}}}, status: {used: {cpu: '1'}}":                             "spec changed; spec.hours.limits.cpu 9",
		before + ", metadata: {labels: {a: b}}":                                                                       "metadata.labels changed",
	} {
		const kind = "{apiVersion: usher.dev/v1alpha1, kind: Budget, "
		e := modified(t, kind+before+"}", kind+after+"}")
		e.APIVersion, e.Kind = "usher.dev/v1alpha1", "Budget"
		if quiet, got := e.isLedgerWrite(), strings.Join(e.details(), "; "); quiet != (want == "") || !quiet && got != want {
			t.Errorf("%s: got %q and quiet %t, want %q", after, got, quiet, want)
		}
	}
	if modified(t, "status: {reservations: [a]}", "status: {reservations: [b]}").isLedgerWrite() {
		t.Error("another kind's status is taken for a ledger")
	}
}

// The document is spelt out, because programs depend on its names.
func TestJSON(t *testing.T) {
	got, err := json.Marshal(modified(t, "status: {phase: Pending, free: 2}",
		"status: {phase: Running, free: 1, conditions: [{type: Ready, status: 'True', reason: Up, message: fine}]}"))
	const want = `{"time":"2026-08-03T09:12:04Z","type":"MODIFIED","seen":"live","apiVersion":"v1","kind":"Pod","namespace":"team","name":"p","uid":"u",` +
		`"changed":["status.conditions","status.free","status.phase"],"phase":{"from":"Pending","to":"Running"},"conditions":[{"type":"Ready","from":"","to":"True","reason":"Up","message":"fine"}],` +
		`"numbers":[{"field":"status.free","from":"2","to":"1"}]}`
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}
}
