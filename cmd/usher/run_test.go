package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/internal/offline/report"
)

// files maps paths to contents. The path "-" is standard input.
type files map[string]string

type outcome struct {
	stdout, stderr string
	status         int
}

// usher runs a command line in a folder that holds just the files.
func usher(t *testing.T, all files, commandLine string) outcome {
	t.Helper()
	t.Chdir(t.TempDir())
	for path, content := range all {
		if path == "-" {
			continue
		}
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return execute(t, all["-"], strings.Fields(commandLine)...)
}

func execute(t *testing.T, stdin string, args ...string) (o outcome) {
	t.Helper()
	var stdout, stderr strings.Builder
	root := newRootCommand()
	root.SetArgs(args)
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	err := root.ExecuteContext(t.Context())
	if status, ok := errors.AsType[exitError](err); ok {
		o.status = int(status)
	} else if err != nil {
		o.status = exitUndecided
		fmt.Fprintln(&stderr, err)
	}
	o.stdout, o.stderr = stdout.String(), stderr.String()
	return o
}

// expect requires an exit status, and each of parts on either stream.
func (o outcome) expect(t *testing.T, status int, parts ...string) {
	t.Helper()
	output := o.stdout + o.stderr
	if o.status != status {
		t.Errorf("exit status %d, want %d:\n%s", o.status, status, output)
	}
	for _, part := range parts {
		if !strings.Contains(output, part) {
			t.Errorf("want %q in:\n%s", part, output)
		}
	}
}

func (o outcome) json(t *testing.T) (document report.JSON) {
	t.Helper()
	if err := json.Unmarshal([]byte(o.stdout), &document); err != nil {
		t.Fatalf("%v in:\n%s%s", err, o.stdout, o.stderr)
	}
	return document
}

// checkCase is a run of usher check.
type checkCase struct {
	name  string
	files files
	// args default to the whole folder.
	args   string
	status int
	// want has a line for each result, as from digest, and says are parts of the text output.
	want, says []string
}

func runCheckCases(t *testing.T, cases []checkCase) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			if c.args == "" {
				c.args = "."
			}
			text := usher(t, c.files, "check "+c.args)
			text.expect(t, c.status, c.says...)
			if diff := cmp.Diff(c.want, digest(usher(t, c.files, "check -o json "+c.args).json(t))); diff != "" {
				t.Errorf("(-want +got):\n%s\n%s", diff, text.stdout)
			}
		})
	}
}

// digest gives "namespace/name: ok", or in place of ok each violation as "Action policy/rule@line"
// and whether the result is undecided.
func digest(document report.JSON) (lines []string) {
	for _, result := range document.Results {
		var parts []string
		if result.Allowed {
			parts = append(parts, "ok")
		}
		for _, v := range result.Violations {
			source := v.FieldPath
			if v.Policy != nil && *v.Policy != "" {
				source = strings.TrimSuffix(*v.Policy+"/"+v.Rule, "/")
			}
			parts = append(parts, fmt.Sprintf("%s %s@%s%d", v.Action, source, strings.TrimPrefix(v.File+":", ":"), v.Line))
		}
		if len(result.Undecided) > 0 {
			parts = append(parts, "undecided")
		}
		subject := strings.TrimPrefix(result.Namespace+"/"+result.Name, "/")
		if result.Kind == "" {
			subject = fmt.Sprintf("%s:%d", result.File, result.Line)
		}
		lines = append(lines, subject+": "+strings.Join(parts, ", "))
	}
	return lines
}

// policyFor is a Policy on resources of any group, with more lines of its spec.
func policyFor(name, resources string, spec ...string) string {
	return fmt.Sprintf(`---
apiVersion: usher.dev/v1alpha1
kind: Policy
metadata: {name: %s}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: [%s]}]
  %s
`, name, resources, strings.Join(spec, "\n  "))
}

func rule(expression string) string {
	return fmt.Sprintf("validations: [{name: rule, expression: %q}]", expression)
}

var replicasPolicy = policyFor("replicas", "deployments",
	"validations: [{name: few, expression: object.spec.replicas <= 3, message: is more than 3, fieldPath: spec.replicas}]")

// deployment has 11 lines, with the replicas on line 5.
func deployment(name string, replicas any) string {
	return fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata: {name: %s}
spec:
  replicas: %v
  selector: {matchLabels: {app: a}}
  template:
    metadata: {labels: {app: a}}
    spec:
      containers:
      - {name: main, image: app}
`, name, replicas)
}

// object has two lines, and is on the second.
func object(apiVersion, kind, metadata, rest string) string {
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {%s}, %s}\n", apiVersion, kind, metadata, rest)
}

func configMap(metadata, data string) string {
	return object("v1", "ConfigMap", metadata, "data: {"+data+"}")
}
