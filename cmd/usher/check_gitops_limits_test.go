package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestDeploymentsAreBounded(t *testing.T) {
	if testing.Short() {
		t.Skip("it works up to the limits, which takes seconds")
	}
	substituting := func(value, text string) files {
		return files{
			"ks.yaml":    fluxKustomization("a", "./app", "targetNamespace: a", fmt.Sprintf("postBuild: {substitute: {A: %s}}", value)),
			"app/a.yaml": configMap("name: a", fmt.Sprintf("a: '%s'", text)),
		}
	}
	// copying is a chart whose Application makes more of itself.
	copying := func(copies int) files {
		return files{
			"app.yaml":         application("a", "chart"),
			"chart/Chart.yaml": "{apiVersion: v2, name: a, version: 1.0.0}",
			"chart/templates/a.yaml": fmt.Sprintf("{{ range until %d }}\n---\n%s{{ end }}", copies,
				application(`"{{ $.Release.Name }}-{{ . }}"`, "chart")),
		}
	}
	elements := "{list: {elements: [" + strings.Repeat("{a: b}, ", 300) + "]}}"
	long := strings.Repeat("a", 100_000)
	for name, tt := range map[string]struct {
		files files
		says  string
	}{
		"a value that is repeated":     {substituting(long, strings.Repeat("${A}", 1000)), "may grow past 8 MiB"},
		"one that replaces itself":     {substituting(long, "${A//a/${A}}"), "may grow past 8 MiB"},
		"one that is trimmed":          {substituting(long, "${A##*b}"), "may grow past 8 MiB"},
		"variables without end":        {substituting("a", strings.Repeat("${A}", 100_001)), "more than 100000 variables"},
		"an Application that recurses": {copying(1), "deployed through more than 20 others"},
		"one that multiplies":          {copying(150), "more than 20000 deployments"},
		"a matrix":                     {files{"a/a.yaml": "", "set.yaml": applicationSet(true, "{matrix: {generators: ["+elements+", "+elements+"]}}", "a", "a", "a")}, "more than 50000 sets"},
	} {
		t.Run(name, func(t *testing.T) {
			o := usher(t, tt.files, "check .")
			if o.status != exitUndecided || !strings.Contains(o.stdout+o.stderr, tt.says) {
				t.Errorf("exit status %d, want %q in:\n%.2000s%s", o.status, tt.says, o.stdout, o.stderr)
			}
		})
	}
}
