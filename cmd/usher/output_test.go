package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/internal/offline/report"
)

var oneOfEach = files{"p.yaml": replicasPolicy, "app/a.yaml": deployment("a", 4), "app/b.yaml": deployment("b", 1), "app/values.yaml": "n: 1"}

func TestTextOutput(t *testing.T) {
	o := usher(t, oneOfEach, "check -p p.yaml app/a.yaml app/b.yaml")
	want := outcome{status: 1, stdout: `app/a.yaml:5:3: denied: Deployment default/a: spec.replicas: is more than 3 (policy replicas, rule few)
     5 |   replicas: 4

2 objects: 1 admitted, 1 denied, 0 undecided; 1 policy ran
`}
	if diff := cmp.Diff(want, o, cmp.AllowUnexported(outcome{})); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// The document is spelt out, because programs depend on its names and on lists never being null.
func TestJSONOutput(t *testing.T) {
	o := usher(t, oneOfEach, "check -o json -p p.yaml app")
	expected := fmt.Sprintf(`{"version": 1, "results": [
		{"file": "app/a.yaml", "line": 1, "apiVersion": "apps/v1", "kind": "Deployment", "namespace": "default", "name": "a",
		 "allowed": false, "warnings": [], "undecided": [],
		 "violations": [{"policy": "replicas", "rule": "few", "action": "Deny", "message": "is more than 3", "fieldPath": "spec.replicas", "line": 5}],
		 "target": "", "waived": []},
		{"file": "app/b.yaml", "line": 1, "apiVersion": "apps/v1", "kind": "Deployment", "namespace": "default", "name": "b",
		 "allowed": true, "warnings": [], "undecided": [], "violations": [], "target": "", "waived": []}],
		"summary": {"objects": 2, "admitted": 1, "denied": 1, "undecided": 0, "warnings": 0, "waivers": 0, "readErrors": 0, "skipped": 1,
		 "targets": 0, "policies": 1},
		"skipped": [{"file": "app/values.yaml", "reason": %q}]}`, o.json(t).Skipped[0].Reason)
	var want, got any
	if err := json.Unmarshal([]byte(expected), &want); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal([]byte(o.stdout), &got); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestYAMLOutput(t *testing.T) {
	all := files{"p.yaml": policyFor("p", "configmaps", "defaults: [{path: data.zone, value: north}]", rule("false")), "-": configMap("name: a", "")}
	o := usher(t, all, "check -o yaml -p p.yaml -")
	want := "---\napiVersion: v1\ndata:\n  zone: north\nkind: ConfigMap\nmetadata:\n  name: a\n  namespace: default\n"
	if diff := cmp.Diff(want, o.stdout); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	o.expect(t, 1, "denied: ConfigMap default/a")
}

func TestSameInputGivesSameBytes(t *testing.T) {
	all := files{"p.yaml": replicasPolicy + native("Validating", "pods", "validations: [{expression: 'false'}]", "") + policyFor("keys", "configmaps",
		`validations: [{expression: "false", messageExpression: "object.metadata.name + object.metadata.uid + object.data.map(k, k).join()"}]`)}
	for i := range 12 {
		all[fmt.Sprintf("%d.yaml", i)] = deployment("a", i) + configMap("generateName: a-", "a: x, b: x, c: x, d: x") + configMap("name: b, one: 1, two: 2, three: 3", "")
	}
	for _, format := range report.FormatNames() {
		t.Run(format, func(t *testing.T) {
			first := usher(t, all, "check . -o "+format)
			first.expect(t, 1)
			for range 4 {
				again := usher(t, all, "check . -o "+format)
				if diff := cmp.Diff(strings.Split(first.stdout, "\n"), strings.Split(again.stdout, "\n")); diff != "" {
					t.Fatalf("(-first +later):\n%s", diff)
				}
			}
		})
	}
}

func TestReportFiles(t *testing.T) {
	usher(t, oneOfEach, "check -p p.yaml app --report sarif=a=b --report markdown=comment").expect(t, 1, "denied: Deployment default/a")
	for format, path := range map[string]string{"sarif": "a=b", "markdown": "comment"} {
		got, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(execute(t, "", "check", "-p", "p.yaml", "app", "-o", format).stdout, string(got)); diff != "" {
			t.Errorf("%s (-output +file):\n%s", format, diff)
		}
	}
	for value, want := range map[string]string{
		"sarif": "give a format and a file", "html=a": "unknown output format", "yaml=a": "use --output", "json=gone/a": "writing --report json",
	} {
		usher(t, oneOfEach, "check app --report "+value).expect(t, 2, want)
	}
}
